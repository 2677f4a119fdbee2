/*
 * What each path of a live workspace needs. These are the paths that apply holds back, but git must
 * be able to work: so in a git folder only what git would run or obey is held, and a small file
 * that is known to be harmless may stay.
 */
#pragma once

#include "overlay/changes/held_back.h"

enum rule {
	RULE_FREE,
	RULE_HELD,
	RULE_HIDDEN,
	RULE_COVERED, /* by another mount of the policy's */
	/* The rest may be new, for as long as rules_tolerate() agrees. */
	RULE_SETTINGS,	  /* a repository's */
	RULE_POINTER,	  /* a .git file or a commondir */
	RULE_SEARCH_PATH, /* a .pth file */
	RULE_INDEX,	  /* git's, whose paths a restore writes wherever they lead */
	RULE_REBASE,	  /* the steps of one, which matter once the agent has left them */
	RULE_DRAFT,	  /* an editor's, which it must be able to rename; no tool reads it */
};

struct rules {
	const struct layers *layers;
	const struct layer *layer;
	int top; /* on the host */
	struct held_back held_back;
};

MUST_CHECK int rules_open(struct rules *rules, const struct layers *layers,
			  const struct layer *layer, struct error *err);

/* For an entry whose folder is not held. `type` is the S_IFMT part of its mode. */
enum rule live_rules_find(const struct rules *rules, const char *path, mode_t type, bool at_start);

bool rules_is_draft(const char *path, mode_t type);

/* Whether it is an editor's draft, backup or swap file of a hidden file beside it. */
bool rules_is_copy_of_hidden(const struct rules *rules, const char *path, mode_t type);

bool rules_is_in_package(const char *path);

/* The node_modules or Python environment in which this is an installed file, to be freed; or NULL.
 */
char *rules_environment_of(const struct rules *rules, const char *path);

/* Whether it is one of the files that git names by their content. */
bool rules_is_object(const char *path);

/* If an entry of this name can turn its folder into a git folder: the paths to judge again. */
const char *const *rules_git_parts(const char *name);

/* The rest is in contents.c. */

/* Whether a file with this content is harmless there. */
bool rules_tolerate(const struct rules *rules, enum rule rule, const char *path,
		    const struct buf *text);

/* Whether git's settings have gained one that names a program, or more settings. */
bool rules_settings_gained_program(const struct buf *before, const struct buf *after);

/* Appends `after` without those. */
void rules_settings_drop_gained(const struct buf *before, const struct buf *after, struct buf *out);

/* Appends only those, in git's syntax. */
void rules_settings_list_gained(const struct buf *before, const struct buf *after, struct buf *out);
