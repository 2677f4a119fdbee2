/*
 * What the host's repositories know of a workspace's files: which are ignored, and what they held.
 * It only reads, and never from the run's own copy of a repository.
 */
#pragma once

#include "overlay/changes/changes.h"

struct host_git {
	const struct changes *changes;
	char *top;
	bool started;
	struct host_repository *repositories;
	size_t n;
	const char *unreadable; /* the first repository that libgit2 could not read, or NULL */
	/* The folder of the last path, and what was found for it. */
	char *folder;
	struct host_repository *repository;
	bool folder_ignored;
};

/* `top` is the real path of the tree on the host. */
void host_git_open(struct host_git *git, const struct changes *changes, const char *top);
void host_git_close(struct host_git *git);
#define AUTO_HOST_GIT __attribute__((cleanup(host_git_close)))

/* Needed before any other use of libgit2. It is slow, so it is put off until then. */
void host_git_start_library(struct host_git *git);

/* Whether the host's git ignores the path: a rule covers it, and it is not tracked. */
bool host_git_ignores(struct host_git *git, const struct change *change);

/* Like change_find_old(), but also finds a file that git had unchanged when the run started. */
MUST_CHECK int host_git_find_old(struct host_git *git, const struct change *change,
				 struct node *entry);
