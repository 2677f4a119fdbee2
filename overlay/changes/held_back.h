/* Changes that would make the host run the agent's code without anyone asking for it, or
 * that would damage or disguise a repository's history. */
#pragma once

#include "overlay/changes/changes.h"

struct hazards {
	const struct changes *changes;
	int top;	      /* the host's tree, or -1 */
	struct strv by_git;   /* paths that the host's git settings and hooks lead to */
	struct strv by_link;  /* paths that the host's other settings are symlinks to */
	struct strv policies; /* paths of this run's policy files */
	struct strv
		disguised; /* git folders, with a slash, whose new packed-refs replace an object */
};

/* `folder` is the real path of the tree that the changes would go to. */
void hazards_open(struct hazards *hazards, const struct changes *changes, const char *folder);
void hazards_close(struct hazards *hazards);
#define AUTO_HAZARDS __attribute__((cleanup(hazards_close)))

/* The reason for each object of the host's that is gone or changed. `git gc` makes thousands. */
extern const char hazard_history[];

/* What makes the change one, such as "git hooks or settings"; or NULL. */
const char *hazard_of(const struct hazards *hazards, const struct change *change);
