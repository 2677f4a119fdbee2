#include "overlay/changes/layers.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "base/userns_many.h"
#include "overlay/changes/baseline.h"

struct open_layer {
	const struct layer *layer;
	int fd;
};

static void exact_paths(const json_t *array, struct strv *paths)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		strv_take(paths, json_to_exact(json_array_get(array, i)));
}

static void add_layer(struct layers *layers, const json_t *object, const char *top)
{
	const char *digest = json_get_text(object, "digest", NULL), *rest;
	struct layer layer = {
		.name = xstrdup(json_get_text(object, "layer", "")),
		.source = json_to_exact(json_object_get(object, "source")),
		.inside = json_to_exact(json_object_get(object, "path")),
		.digest = digest ? xstrdup(digest) : NULL,
		.overlay = strcmp(json_get_text(object, "method", ""), "overlay") == 0,
		.repository = json_is_true(json_object_get(object, "repository")),
	};

	rest = path_below(layer.inside, top) ?: "";
	layer.prefix = layer.repository ? path_join(".git", rest) : xstrdup(rest);
	exact_paths(json_object_get(object, "hidden"), &layer.hidden);
	exact_paths(json_object_get(object, "mounts"), &layer.mounts);
	ARRAY_PUSH(layers->v, layers->n, layer);
}

/* Those of the tree at `inside`, or of any for NULL. */
static void add_layers(struct layers *layers, const json_t *array, const char *inside,
		       bool repository)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *object = json_array_get(array, i);
		AUTO_FREE char *top = json_to_exact(json_object_get(object, "tree") ?:
							    json_object_get(object, "path"));

		if (json_is_true(json_object_get(object, "repository")) == repository &&
		    (!inside || strcmp(top, inside) == 0))
			add_layer(layers, object, top);
	}
}

int layers_parse(struct layers *layers, const json_t *manifest, int dir, const char *inside,
		 struct error *err)
{
	json_int_t started = json_integer_value(json_object_get(manifest, "started_ns"));
	const json_t *live = json_object_get(manifest, "live");
	const json_t *workspace = live ?: json_object_get(manifest, "workspace");
	struct layers found = { .dir = fcntl(dir, F_DUPFD_CLOEXEC, 0) };

	if (found.dir < 0)
		return fail_errno(err, "cannot open the run's files");
	add_layers(&found, workspace, inside, false);
	found.workspace = found.n > 0;
	found.live = found.workspace && live;
	if (found.workspace && !inside)
		add_layers(&found, workspace, NULL, true);
	else if (!found.workspace && inside)
		add_layers(&found, json_object_get(manifest, "caches"), inside, false);
	if (found.n == 0) {
		layers_close(&found);
		return inside ? fail(err, ENOENT, "it had no workspace or cache at %s", inside) :
				fail(err, ENOENT, "it had no workspace");
	}
	found.open = xmalloc(sizeof(*found.open));
	*found.open = (struct open_layer){ NULL, -1 };
	found.started = (struct timespec){ started / 1000000000, started % 1000000000 };
	exact_paths(json_object_get(manifest, "policies"), &found.policies);
	*layers = found;
	return 0;
}

static int reach_every_user(int dir, struct error *err)
{
	struct idmap map;
	int r = run_users_load(dir, &map, err);

	if (r == 0 && map.many && (r = userns_reach(&map, err)) < 0)
		error_prefix(err, "it has files of many users");
	return r;
}

int layers_open(struct layers *layers, const char *run_dir, const char *inside, struct error *err)
{
	AUTO_FREE char *path = path_join(run_dir, "files");
	AUTO_CLOSE int dir = kernel_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	AUTO_JSON json_t *manifest = NULL;
	int r;

	if (dir == -ENOENT)
		return fail(err, ENOENT, "it has no files: its sandbox has not started");
	if (dir < 0)
		return fail_errno(err, "cannot open %s", path);
	r = run_manifest_load(dir, &manifest, err) ?: reach_every_user(dir, err);
	return r < 0 ? r : layers_parse(layers, manifest, dir, inside, err);
}

int layer_open(const struct layers *layers, const struct layer *layer)
{
	return kernel_open(layers->dir, layer->name, O_PATH | O_DIRECTORY,
			   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int layer_top(const struct layers *layers, const struct layer *layer)
{
	if (layers->open->layer != layer || layers->open->fd < 0)
		replace_fd(&layers->open->fd, layer_open(layers, layer));
	layers->open->layer = layer;
	return layers->open->fd;
}

int layer_open_base(const struct layer *layer)
{
	return kernel_open(AT_FDCWD, layer->source, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

void layer_drop_marker(int dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s.work/work", name);
	AUTO_CLOSE int work =
		fchmodat(dir, path, 0700, 0) < 0 ? -1 : openat(dir, path, O_PATH | O_CLOEXEC);

	if (work >= 0)
		(void)!tree_remove(work, "incompat", NULL);
}

int layer_tidy(int dir, const char *name, bool keep, struct error *err)
{
	AUTO_FREE char *work = xasprintf("%s.work", name);
	AUTO_FREE char *baseline = xasprintf("%s" BASELINE_SUFFIX, name);
	int r = userns_remove_tree(dir, work, err);

	if (r < 0 || keep)
		return r;
	return userns_remove_tree(dir, name, err) ?: tree_remove(dir, baseline, err);
}

void layers_close(struct layers *layers)
{
	for (struct layer *layer = layers->v; layer && layer < layers->v + layers->n; layer++) {
		free(layer->name);
		free(layer->source);
		free(layer->inside);
		free(layer->prefix);
		free(layer->digest);
		strv_free(&layer->hidden);
		strv_free(&layer->mounts);
	}
	if (layers->open)
		close_fd(&layers->open->fd);
	free(layers->open);
	free(layers->v);
	strv_free(&layers->policies);
	close_fd(&layers->dir);
	*layers = (struct layers)LAYERS_INIT;
}
