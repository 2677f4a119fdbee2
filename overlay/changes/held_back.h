/* Changes that would make the host run the agent's code without anyone asking for it, or
 * that would damage or disguise a repository's history. */
#pragma once

#include "overlay/changes/changes.h"
#include "overlay/changes/held_back_names.h"

struct held_back {
	const struct changes *changes;
	int top; /* the host's tree, or -1 */
	struct held_names names;
	struct strv by_git;   /* paths that the host's git settings and hooks lead to */
	struct strv by_link;  /* paths that the host's other settings are symlinks to */
	struct strv policies; /* paths of this run's policy files */
	struct strv
		disguised; /* git folders, with a slash, whose new packed-refs replace an object */
};

/* `folder` is the real path of the tree that the changes would go to. */
void held_back_open(struct held_back *held_back, const struct changes *changes, const char *folder);

/* The same with no changes, for the two functions that take a path. `nested`: see programs.h. */
MUST_CHECK int held_back_open_folder(struct held_back *held_back, const char *folder,
				     const struct strv *policies, bool nested, struct error *err);
void held_back_close(struct held_back *held_back);
#define AUTO_HELD_BACK __attribute__((cleanup(held_back_close)))

/* The reason for each object of the host's that is gone or changed. `git gc` makes thousands. */
extern const char held_back_for_history[];

/* Why the change is held back, such as "git hooks or settings"; or NULL. */
const char *held_back_reason(const struct held_back *held_back, const struct change *change);

/* The same for a file or symlink of the work tree that is no change, such as one in a commit. */
const char *held_back_path(const struct held_back *held_back, const char *path, bool symlink);

/* The part of that which does not go by names: a policy, or what settings lead to. */
const char *held_back_referred_to(const struct held_back *held_back, const char *path,
				  bool symlink);
