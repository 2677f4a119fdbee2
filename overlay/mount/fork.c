/*
 * A fork starts with a copy of each upper layer of its parent, whiteouts and all, over the same
 * base. So it stands alone: its parent can go on or be removed, and its diff holds the work of
 * both.
 *
 * A workspace in a folder of the host's comes by way of --from instead, which also hands on what
 * each changed file was before the parent touched it.
 */
#include <fcntl.h>
#include <string.h>

#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "base/userns_many.h"
#include "overlay/mount/plan.h"
#include "store/run_manifest.h"

struct seeding {
	struct root *root;
	int files; /* the parent's RUN/files */
	const json_t *manifest;
};

static bool has_text(const json_t *row, const char *key, const char *text)
{
	AUTO_FREE char *value = json_to_exact(json_object_get(row, key));

	return value && strcmp(value, text) == 0;
}

bool root_fork_needs_changes(const json_t *manifest)
{
	const json_t *rows = json_object_get(manifest, "workspace"), *top = json_array_get(rows, 0);

	return top && (json_array_size(rows) > 1 || !json_object_get(top, "digest") ||
		       !has_text(top, "method", method_names[METHOD_OVERLAY]));
}

static int copy_layer(const struct seeding *s, const json_t *row, struct error *err)
{
	AUTO_FREE char *inside = json_to_exact(json_object_get(row, "path"));
	struct mount *m = inside ? plan_find(s->root, inside) : NULL;
	AUTO_CLOSE int upper = -1;
	int r;

	if (!m || !mount_is_layered(m) || !has_text(row, "source", m->source))
		return fail(err, ESTALE,
			    "the image, snapshot or folder at %s has been replaced since that run "
			    "started; give the name back to the old one",
			    inside ?: "?");
	if (m->method != METHOD_OVERLAY || !has_text(row, "method", method_names[METHOD_OVERLAY]))
		return fail(err, ENOTSUP,
			    "%s is not one overlay, so it cannot be forked; use files.mode = "
			    "overlay, and a folder with no mount below it",
			    inside);
	upper = kernel_open(s->files, json_get_text(row, "layer", "?"),
			    O_PATH | O_DIRECTORY | O_NOFOLLOW, RESOLVE_BENEATH);
	if (upper < 0)
		return fail_errno(err, "cannot open the layer of %s", inside);
	m->forked = true;
	r = tree_copy(upper, s->root->layers, LAYER_NAME(m, ""),
		      &(struct tree_copy_options){ .label = inside, .exact = true }, err);
	if (r < 0)
		error_prefix(err, "cannot copy %s", inside);
	return r;
}

static int copy_layers(void *arg, struct error *err)
{
	const struct seeding *s = arg;
	const json_t *caches = json_object_get(s->manifest, "caches");
	const json_t *workspace = json_array_get(json_object_get(s->manifest, "workspace"), 0);
	int r = workspace && !s->root->request.from ? copy_layer(s, workspace, err) : 0;

	for (size_t i = 0; r == 0 && i < json_array_size(caches); i++)
		r = copy_layer(s, json_array_get(caches, i), err);
	return r;
}

int fork_plan(struct root *root, struct error *err)
{
	const struct account *account = root->request.account;
	AUTO_FREE char *path = path_join(root->request.parent_dir, "files");
	AUTO_CLOSE int files = kernel_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	AUTO_JSON json_t *manifest = NULL;
	int r = files < 0 ? fail_errno(err, "cannot open %s", path) :
			    run_manifest_load(files, &manifest, err);
	struct seeding seeding = { root, files, manifest };

	if (r < 0)
		return r;
	/* With the capabilities of a user namespace, no mode or owner keeps a file from us. */
	if (account->userns && !account->ids.by_root)
		return userns_call(account->userns, copy_layers, &seeding, err);
	return userns_call_new(&account->ids, ID_VIEW_HOST, copy_layers, &seeding, err);
}
