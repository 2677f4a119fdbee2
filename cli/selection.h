/* What `diff`, `apply` and `undo` share: the operands RUN [PATH...], and showing the agent's paths.
 */
#pragma once

#include <jansson.h>

#include "overlay/changes/run_files.h"

struct selection {
	struct run run;
	struct changes changes;
	bool *chosen;  /* of each change */
	bool *ignored; /* likewise, after selection_find_ignored() */
	size_t n_ignored;
};
#define SELECTION_INIT                                                                             \
	{                                                                                          \
		.run = RUN_INIT, .changes = CHANGES_INIT                                           \
	}

/*
 * All but the first lock the run. Apply and undo each refuse the kind of run that is the other's.
 * Trust is like apply, but takes a run with files.live too, of whose changes it chooses none.
 */
enum selection_use {
	SELECTION_FOR_DIFF,
	SELECTION_FOR_APPLY,
	SELECTION_FOR_TRUST,
	SELECTION_FOR_UNDO
};

/* No operand means the last run, and no PATH means all. A PATH that matches nothing is an error. */
MUST_CHECK int selection_open(struct selection *selection, char **operands, enum selection_use use,
			      struct error *err);

/* Finds the chosen changes that git would ignore in `folder`. With `skip`, they are not chosen. */
void selection_find_ignored(struct selection *selection, const char *folder, bool skip);

void selection_close(struct selection *selection);
#define AUTO_SELECTION __attribute__((cleanup(selection_close)))

/* One line: the word, the path made safe for a terminal, and the remark unless it is NULL. */
void selection_print(const char *word, const struct change *change, const char *remark);

/* A new object of {path, change, type, old_mode, new_mode}. */
json_t *selection_describe(const struct change *change);

bool selection_is_branch(const struct change *change);
bool selection_has_setid(const struct change *change);
