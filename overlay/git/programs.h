/* The files in a folder that the host's git would run, or read as settings. */
#pragma once

#include "base/strv.h"

struct git_programs {
	struct strv paths;	/* from the folder, sorted; they need not exist */
	struct strv work_trees; /* the real paths of those in the folder */
};

/*
 * Looks at the repositories that are around or anywhere in `folder`, a real path, with all their
 * linked worktrees and submodules. To find those that are only `nested`, it lists each folder once.
 */
void git_programs_find(struct git_programs *found, const char *folder, bool nested);

/* Whether a setting with this key names a program, or a folder of them. */
bool git_setting_names_program(const char *key);

void git_programs_free(struct git_programs *found);
#define AUTO_GIT_PROGRAMS __attribute__((cleanup(git_programs_free)))
