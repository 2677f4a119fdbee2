/* Making the entry that is to take a target's place. For write.c. */
#pragma once

#include "overlay/changes/parent.h"
#include "overlay/changes/write.h"

struct drafter {
	const struct changes *changes;
	enum write_style style;
	uid_t uid; /* ours */
	gid_t gid;
	void *hard_links; /* a search tree */
};

/*
 * Writes the target's file in the parent, without a name and without syncing it. Returns its
 * descriptor, or -EOPNOTSUPP for what needs draft_make(): a symlink, a further name of a file, and
 * all on a filesystem without O_TMPFILE.
 */
MUST_CHECK int draft_make_unnamed(struct drafter *drafter, const struct change_target *target,
				  const struct parent *parent);

/* Makes the target's file or symlink under this name. For an edit, its content is synced. */
MUST_CHECK int draft_make(struct drafter *drafter, const struct change_target *target,
			  const struct parent *parent, const char *name);

/* Makes the folder parent->name, open to us, unless something is there. */
MUST_CHECK int draft_make_folder(const struct drafter *drafter, const struct parent *parent,
				 mode_t mode);

void drafter_free(struct drafter *drafter);
