/* What a policy may not mount, and what stays out of sight in whatever it does mount. */
#pragma once

#include "overlay/mount/plan.h"

/*
 * Refuses a source that is reached through a symlink which an agent may have left. `links` are
 * those followed on the way from `named` to the source. Call it once all mounts are listed.
 */
MUST_CHECK int mask_check_links(const struct root *root, const struct mount *m, const char *named,
				const struct strv *links, struct error *err);

/*
 * Hides the state directory and the secrets. Refuses any mount of them, and `write` access to
 * them, to a policy file, or to a folder or symlink on the way to either.
 */
MUST_CHECK int mask_protect(struct root *root, struct error *err);

/* Hides what the policy's `hide` names. */
MUST_CHECK int mask_hide(struct root *root, struct error *err);

/* Whether a real path is hidden, or lies in a hidden folder. */
bool mask_is_hidden(const struct root *root, const char *path);

/* Appends the hidden paths beneath a mount's source, relative to it and sorted. */
void mask_hidden_in(const struct root *root, const struct mount *m, struct strv *paths);
