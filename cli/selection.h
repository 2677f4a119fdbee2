/* What `diff` and `apply` share: the operands RUN [PATH...], and showing the agent's paths. */
#pragma once

#include <jansson.h>

#include "overlay/changes/run_files.h"

struct selection {
	char run[RUN_ID_LEN + 1];
	struct changes changes;
	bool *chosen; /* of each change */
};
#define SELECTION_INIT                                                                             \
	{                                                                                          \
		.changes = CHANGES_INIT                                                            \
	}

/* No operand means the last run, and no PATH means all. A PATH that matches nothing is an error. */
MUST_CHECK int selection_open(struct selection *selection, char **operands, struct error *err);
void selection_close(struct selection *selection);
#define AUTO_SELECTION __attribute__((cleanup(selection_close)))

/* One line: the word, the path made safe for a terminal, and the remark unless it is NULL. */
void selection_print(const char *word, const struct change *change, const char *remark);

/* A new object of {path, change, type, old_mode, new_mode}. */
json_t *selection_describe(const struct change *change);

bool selection_has_setid(const struct change *change);
