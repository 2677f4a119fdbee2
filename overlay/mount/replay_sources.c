/* The mounts that a policy named, described so that a replay can mount the same files. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/mount/mask.h"
#include "overlay/mount/plan.h"

struct view {
	const struct root *root;
	const struct mount *mount;
};

/* What is hidden, and what lies under a mount of something else. */
static void list_unseen(const struct root *root, const struct mount *m, struct strv *paths)
{
	mask_hidden_in(root, m, paths);
	FOR_EACH_MOUNT(cover, root) {
		const char *rest = path_below(cover->inside, m->inside);
		AUTO_FREE char *covered = rest && *rest ? path_join(m->source, rest) : NULL;

		if (covered && strcmp(cover->source ?: "", covered) != 0)
			strv_push(paths, rest);
	}
}

static bool is_resumed(const struct root *root, const struct mount *m)
{
	return root->request.from && m->access == ACCESS_WORKSPACE;
}

/* Makes the tree as the agent will find it. */
static int copy_view(int draft, const void *arg, struct error *err)
{
	const struct root *root = ((const struct view *)arg)->root;
	const struct mount *m = ((const struct view *)arg)->mount;
	AUTO_STRV struct strv omit = { 0 };
	const struct tree_copy_options options = { .omit = &omit, .label = m->source };
	AUTO_CLOSE int source = plan_open_source(m, err), top = -1;
	int r = MIN(source, 0);

	if (r == 0 && !m->digest)
		r = snapshot_omissions(m->source, root->request.state_dir, &omit, err);
	list_unseen(root, m, &omit);
	r = r ?: tree_copy(source, draft, SNAPSHOT_TREE, &options, err);
	if (r < 0 || !is_resumed(root, m))
		return r;
	top = kernel_open(draft, SNAPSHOT_TREE, O_PATH | O_DIRECTORY, 0);
	return top < 0 ? fail_errno(err, "cannot open the copy") : resume_write(root, m, top, err);
}

/* The snapshot stays open until root_free(), so that nothing removes it during the run. */
static int snapshot_view(struct root *root, const struct mount *m, const char **digest,
			 struct error *err)
{
	struct snapshot snapshot = SNAPSHOT_INIT;
	int r = snapshot_build(&snapshot, root->request.state_dir, NULL, copy_view,
			       &(struct view){ root, m }, err);

	if (r < 0) {
		error_prefix(err, "--record: cannot keep %s", m->inside);
		return r;
	}
	*digest = plan_copy_string(root, snapshot.digest);
	ARRAY_PUSH(root->bases, root->n_bases, snapshot);
	return 0;
}

int root_list_sources(struct root *root, bool snapshot_first, json_t *mounts, struct error *err)
{
	const char *workspace = root->request.policy->files.workspace.source;

	FOR_EACH_MOUNT(m, root) {
		const char *source = m->digest ? NULL : m->source, *digest = m->digest;
		enum access access = m->repository ? MIN(m->access, ACCESS_CACHE) : m->access;
		int r = 0;

		if (access < ACCESS_READ || m->tree || !m->inside[1] ||
		    (m->repository && !snapshot_first))
			continue;
		if (access == ACCESS_WORKSPACE && text_after(workspace, POLICY_IMAGE)) {
			source = workspace;
			digest = NULL;
		}
		if (snapshot_first &&
		    (is_resumed(root, m) ||
		     (!m->digest && access != ACCESS_READ && S_ISDIR(m->st.st_mode))))
			r = snapshot_view(root, m, &digest, err);
		if (r < 0)
			return r;
		json_array_append_new(mounts,
				      json_pack("{ss so so* ss*}", "access", access_names[access],
						"path", json_from_exact(m->inside), "source",
						source ? json_from_exact(source) : NULL, "digest",
						digest));
	}
	return 0;
}

json_t *root_list_hidden(const struct root *root)
{
	json_t *all = json_object();

	for (size_t i = 0; i < root->n_bases; i++) {
		AUTO_STRV struct strv paths = { 0 };
		json_t *list;

		mask_hidden_in(root, &(struct mount){ .source = root->bases[i].tree }, &paths);
		if (paths.n == 0)
			continue;
		list = json_array();
		for (size_t k = 0; k < paths.n; k++)
			json_array_append_new(list, json_from_exact(paths.v[k]));
		json_object_set_new(all, root->bases[i].digest, list);
	}
	return all;
}

const char *root_image_digest(const struct root *root)
{
	return root->image ? root->bases[0].digest : NULL;
}
