/* The part of an apply that lies in git folders. */
#pragma once

#include "overlay/changes/plan.h"

struct git_apply;

/*
 * Called once every chosen change has a ruling by file, which it may overrule. It writes nothing.
 * --force and --merge leave the conflicts in a .git to it. *out stays NULL if git_apply_write()
 * has nothing to do.
 */
MUST_CHECK int git_apply_plan(struct plan *plan, struct git_apply **out, struct error *err);

/*
 * Called once all files are written and on disk; what it writes is synced afterwards. It must be
 * safe to kill at any point, and to repeat.
 */
MUST_CHECK int git_apply_write(struct git_apply *git, struct plan *plan, struct error *err);

void git_apply_free(struct git_apply *git);
