/* Shared by the walker and the code that reports for it. */
#pragma once

#include "gateway/model/grammar.h"

/* One step of the path to the value being judged. They live on the stack. */
struct step {
	const struct step *parent;
	const struct jnode *key; /* NULL in a list */
	size_t index;
};

/* Notes a change that is made whatever `on_violation` says. */
void check_note(struct check *c, const char *reason, const char *message);

/* As check_object(), for a violation that cannot be stripped. */
bool check_refuse(struct check *c, const char *reason, const char *format, ...) PRINTF_LIKE(3, 4);
