/* Finds the folders of a git repository as git does, from the files alone. */
#pragma once

#include <stdbool.h>

/* All are real paths. */
struct git_place {
	char *work_tree;  /* NULL if it has none, or that is gone */
	char *git_dir;	  /* holds HEAD and the index */
	char *common_dir; /* holds objects, refs and settings; it differs in a linked worktree */
};

/* The repository whose .git, a folder or a file, is in `folder`. */
bool git_place_at(struct git_place *place, const char *folder);

/* The same for `folder` or the nearest folder above it that has one. */
bool git_place_around(struct git_place *place, const char *folder);

/* From a git folder, with the work tree that it names itself. */
bool git_place_of(struct git_place *place, const char *git_dir);

/* Whether that work tree names the git folder in turn. Anyone can make a folder that names one. */
bool git_place_is_mutual(const struct git_place *place);

void git_place_free(struct git_place *place);
#define AUTO_GIT_PLACE __attribute__((cleanup(git_place_free)))

/* What follows `prefix` on the first line of a small file, to be freed; or NULL. */
char *git_read_line(const char *folder, const char *name, const char *prefix);
