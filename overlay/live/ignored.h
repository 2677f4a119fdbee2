/* Which entries of a folder git ignores, for a walk from the top of a live workspace. */
#pragma once

#include "base/strv.h"
#include "overlay/git/ignore.h"
#include "overlay/live/inventory.h"

struct ignored {
	const struct inventory_request *request;
	struct git_ignore rules;
	struct ignored *repository; /* the top of the one that it is in; maybe itself */
	bool all;		    /* a rule covers the folder itself */
	bool in_git;		    /* it is a git folder or in one, where no rule counts */
	bool changed;		    /* the rules may differ from those of request->previous */
	bool index_read;	    /* these two are set only at the top of a repository */
	struct strv tracked;
};

/*
 * `above` is NULL for the top. `names` are the folder's, sorted. During a run the rules come from
 * the copies that were made at its start, or the agent could hide its work.
 */
void ignored_enter(struct ignored *folder, struct ignored *above,
		   const struct inventory_request *request, const char *path,
		   const struct strv *names);
void ignored_leave(struct ignored *folder);

/* Whether a rule covers this entry, and git tracks nothing at or beneath it. For any thread. */
bool ignored_has(struct ignored *folder, const char *path, bool is_folder);
