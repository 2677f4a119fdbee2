/* What a sandbox with many users adds to the plan, and to the clean-up. */
#include <fcntl.h>

#include "base/path.h"
#include "base/tree.h"
#include "overlay/mount/plan.h"
#include "store/image/image.h"
#include "store/image/owners_layer.h"
#include "store/run_manifest.h"

const char *users_image_path(const struct root *root, const struct mount *m)
{
	const char *in_tree =
		root->image && m->source ? path_below(m->source, root->bases[0].tree) : NULL;

	return in_tree ? path_below(in_tree, IMAGE_ROOT) : NULL;
}

int users_plan(struct root *root, struct error *err)
{
	const struct idmap *map = &root->request.account->ids;
	int r = run_users_save(root->layers, map, err);

	/* An overlay of the agent's own could copy a setuid file up into such a folder. */
	if (r == 0 && root->request.permits_mounts && root_must_strip_setuid(root))
		return fail(err, EINVAL,
			    "sandbox.users = many cannot be had with both `write` and a seccomp "
			    "profile that permits mounts: a setuid file could then reach the host");
	if (r < 0 || !root->image)
		return r;
	r = owners_layer_get(&root->owners_path, root->request.state_dir, &root->bases[0], map,
			     err);
	if (r < 0) {
		error_prefix(err, "cannot give %s its owners", root->request.policy->sandbox.root);
		return r;
	}
	root->owners_pin = r;
	/* An image never changes, so a copy has no advantage, and it would lose the owners. */
	FOR_EACH_MOUNT(m, root)
		if (m->method == METHOD_COPY && users_image_path(root, m))
			m->method = METHOD_OVERLAY;
	return 0;
}

static int hand_back(const struct tree_entry *entry, void *arg)
{
	const struct account *account = arg;

	if (entry->st.st_uid == account->uid && entry->st.st_gid == account->gid)
		return 0;
	return fchownat(entry->dir, entry->name, account->uid, account->gid, AT_SYMLINK_NOFOLLOW) <
			       0 ?
		       -errno :
		       0;
}

int users_hand_back(const struct root *root, struct error *err)
{
	static const struct tree_visitor visitor = { .visit = hand_back };
	const struct account *account = root->request.account;
	int r = 0;

	/* Root needs no help to read it, and `image commit` needs the owners of what is kept. */
	if (account->ids.by_root || root->request.keep_caches)
		return 0;
	FOR_EACH_MOUNT(m, root) {
		const char *name = LAYER_NAME(m, "");

		if (r < 0 || m->access != ACCESS_WORKSPACE || !root->result->built)
			continue;
		if (fchownat(root->layers, name, account->uid, account->gid, 0) < 0)
			return fail_errno(err, "cannot take over the workspace's files");
		r = tree_walk(root->layers, name, -1, &visitor, (void *)account, err);
	}
	if (r == 0 && unlinkat(root->layers, RUN_USERS_NAME, 0) < 0)
		return fail_errno(err, "cannot remove the run's " RUN_USERS_NAME);
	return r;
}
