/*
 * What a sandbox with no root of its own gets of the host's /etc and /var. A bind for each entry
 * would be a large part of a launch, so the small ones are copied into one tree, which runs share
 * until the host's files change. Private to this folder.
 */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

struct root;

/* All paths are absolute, and the same inside as on the host. */
struct system_files {
	struct strv bound;    /* folders outside /etc, or too large to check at each launch */
	struct strv copied;   /* files, links and folders of /etc; empty if `tree` was reused */
	struct strv watched;  /* the lists above hold for as long as these stay unchanged */
	struct strv packaged; /* "PATH MD5", of each file of /etc that a package shipped */
	char *tree;	      /* the finished /etc in the state directory, or NULL */
	int pin;	      /* a lock that keeps the tree from being removed; or -1 */
	int idmapped;	      /* an index into root.idmapped, or -1 */
};

/* system_survey.c: fills in the lists, from the installed paths.list and the host. */
MUST_CHECK int system_survey(struct system_files *files, struct error *err);

/* system_packages.c: fills in `packaged` from dpkg or pacman, but for what `never` matches. */
void system_survey_packages(struct system_files *files, const struct strv *never);

/* Whether a file's text is what the package shipped, and holds nothing like a credential. */
bool system_package_text_is_public(const char *md5, const struct buf *text);

#define SYSTEM_MD5_HEX 32

/* system_cache.c: sets `tree`; or only the lists, if the state directory cannot take one. */
MUST_CHECK int system_files_plan(struct root *root, struct error *err);
void system_files_free(struct system_files *files);

/* system_tree.c: makes the sandbox's /etc in the empty folder `dir`, with a umask of 0. */
MUST_CHECK int system_tree_write(const struct root *root, int dir);

/* Binds those of `bound` that are in /etc, or the others, into the attached folder `dir`. */
MUST_CHECK int system_tree_bind(const struct root *root, bool etc, int dir, struct error *err);

/* Whether a path is one of `bound` or in one, or is in the tree. */
bool system_files_show(const struct system_files *files, const char *path);
