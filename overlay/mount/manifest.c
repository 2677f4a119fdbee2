/*
 * The plan as JSON: for the record, and for whatever reads the workspace's layers after the run.
 *
 * manifest.json has `format`, `started_ns` (since 1970), `policies` (the policy's files, and a
 * seccomp profile of the user's), `keeps_caches`, and the lists `workspace`, `caches` and, under
 * files.live, `live`. A split folder, a linked worktree and a submodule have several entries:
 *
 *   layer         the name of its folder, beside the manifest
 *   method        overlay: an upper layer, with whiteouts and user.overlay.opaque; copy: the whole
 *                 tree; split: the top folder's files and links
 *   source, path  the folder on the host, and its place inside
 *   hidden        paths in it that the agent was not shown
 *   mounts        paths in it that another mount covered
 *   tree          for a part of a split folder, the whole's place inside
 *   digest        of the snapshot or image that the source is in
 *   repository    true for the git folder of a linked worktree or a submodule
 *
 * In these paths, \xNN stands for a backslash or for a byte that is not UTF-8.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/path.h"
#include "base/tree_entry.h"
#include "overlay/changes/layers.h"
#include "overlay/mount/mask.h"
#include "overlay/mount/plan.h"

static const char *describe_base(const struct mount *m)
{
	if (m->access == ACCESS_SCRATCH || m->access == ACCESS_SYSTEM || !S_ISDIR(m->st.st_mode))
		return NULL;
	return m->digest ?: "live directory";
}

json_t *root_describe(const struct root *root)
{
	json_t *mounts = json_array();

	FOR_EACH_MOUNT(m, root)
		json_array_append_new(mounts, json_pack("{so so ss ss ss* so*}", "path",
							json_from_text(m->inside), "source",
							json_from_text(m->source), "access",
							access_names[m->access], "method",
							method_names[mount_method(root, m)], "base",
							describe_base(m), "live",
							m->live ? json_true() : NULL));
	if (root->image)
		json_object_set_new(
			json_array_get(mounts, 0), "image",
			json_pack("{ss sO? sO?}", "name",
				  root->request.policy->sandbox.root + strlen(POLICY_IMAGE), "id",
				  json_object_get(root->image, "id"), "layers",
				  json_object_get(root->image, "layers")));
	return mounts;
}

static json_t *describe_layer(const struct root *root, const struct mount *m)
{
	json_t *hidden = json_array(), *points = json_array();
	AUTO_STRV struct strv paths = { 0 };

	mask_hidden_in(root, m, &paths);
	for (size_t i = 0; i < paths.n; i++)
		json_array_append_new(hidden, json_from_exact(paths.v[i]));
	FOR_EACH_MOUNT(child, root)
		if (child->parent == m)
			json_array_append_new(
				points, json_from_exact(path_below(child->inside, m->inside)));
	return json_pack("{ss ss so so so so so* ss* so*}", "layer", LAYER_NAME(m, ""), "method",
			 method_names[mount_method(root, m)], "source", json_from_exact(m->source),
			 "path", json_from_exact(m->inside), "hidden", hidden, "mounts", points,
			 "tree", m->tree ? json_from_exact(m->tree) : NULL, "digest", m->digest,
			 "repository", m->repository ? json_true() : NULL);
}

static json_t *describe_live(const struct root *root)
{
	json_t *live = json_array();

	FOR_EACH_MOUNT(m, root)
		if (m->live)
			json_array_append_new(live, describe_layer(root, m));
	return live;
}

int manifest_write(const struct root *root, int layers, struct error *err)
{
	const struct strv *sources = &root->request.policy->sources;
	const char *profile = root->request.policy->sandbox.seccomp;
	json_t *workspace = json_array(), *caches = json_array(), *policies = json_array();
	AUTO_JSON json_t *manifest =
		json_pack("{si sI so so sb so}", "format", MANIFEST_FORMAT, "started_ns",
			  (json_int_t)timespec_ns(&root->started), "workspace", workspace, "caches",
			  caches, "keeps_caches", root->request.keep_caches, "policies", policies);
	AUTO_FREE char *text = NULL;
	AUTO_CLOSE int fd = -1;

	FOR_EACH_MOUNT(m, root)
		if (mount_is_layered(m))
			json_array_append_new(m->access == ACCESS_CACHE ? caches : workspace,
					      describe_layer(root, m));
	if (root->request.policy->files.live)
		json_object_set_new(manifest, "live", describe_live(root));
	for (size_t i = 0; i < sources->n; i++)
		json_array_append_new(policies, json_from_exact(sources->v[i]));
	if (profile && *profile == '/')
		json_array_append_new(policies, json_from_exact(profile));
	text = json_dumps(manifest, JSON_INDENT(2));
	if (!text)
		return fail(err, ENOMEM, "cannot write " MANIFEST_NAME ": out of memory");
	fd = openat(layers, MANIFEST_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || dprintf(fd, "%s\n", text) < 0)
		return fail_errno(err, "cannot write %s/" MANIFEST_NAME, root->layers_path);
	return 0;
}
