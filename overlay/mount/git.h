/* Makes git inside act as it does outside, and says where it cannot. */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

struct mount;
struct root;

/* A file that the builder writes. */
struct git_file {
	char *path;
	struct buf bytes;
	struct timespec changed;
};

struct git_setup {
	struct git_file *in_home; /* by their names in ~/.config/git */
	struct git_file *indexes; /* by the real paths of those that they stand in for */
	size_t n_in_home, n_indexes;
	struct strv warnings;
};

/* Once the mounts are planned. */
void git_setup_plan(struct root *root);
void git_setup_free(struct git_setup *setup);

/* In the builder: writes the user's settings into the empty home folder `dir`. */
MUST_CHECK int git_setup_write_home(const struct root *root, int dir);

/* The path of an index within the mount, if it lies in it and the mount is private; or NULL. */
const char *git_setup_index_in(const struct git_file *index, const struct mount *m);

/* Writes it at that path in `dir`, a copy or the skeleton of an overlay. */
MUST_CHECK int git_setup_write_index(const struct git_file *index, int dir, const char *path);

/* What the user should hear before the agent starts. */
const struct strv *git_setup_warnings(const struct root *root);

/*
 * The host's path of a `write` mount in or over the workspace, whose changes nobody counts; or
 * NULL. *whole tells that it has taken the workspace's place.
 */
const char *root_written_workspace(const struct root *root, bool *whole);

/* For git_home.c and git_hidden.c, which are the parts of git_setup_plan(). */
struct git_place;
void git_setup_plan_home(struct root *root, struct git_place *place);
void git_setup_plan_hidden(struct root *root, const char *workspace);
