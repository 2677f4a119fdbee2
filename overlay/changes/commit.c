/* What goes into a snapshot: a folder of the host's, or what a run made of one. */
#include "store/snapshot.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/changes/place.h"
#include "overlay/mount/host.h"

struct folder {
	const char *path, *label;
	struct strv omit;
};

static int copy_folder(int draft, const void *arg, struct error *err)
{
	const struct folder *folder = arg;
	const struct tree_copy_options options = { .omit = &folder->omit, .label = folder->label };
	AUTO_CLOSE int source = kernel_open(AT_FDCWD, folder->path, O_PATH | O_DIRECTORY, 0);
	int r;

	if (source < 0)
		return fail_errno(err, "cannot open %s", folder->path);
	r = tree_copy(source, draft, SNAPSHOT_TREE, &options, err);
	if (r < 0)
		error_prefix(err, "cannot copy %s", folder->label);
	return r;
}

/* The state directory holds keys, and the kernel's trees are not files. */
int snapshot_omissions(const char *path, const char *state, struct strv *omit, struct error *err)
{
	AUTO_STRV struct strv places = { 0 };
	struct host_mounts mounts = { 0 };
	int r = host_mounts_read(&mounts, err);

	strv_push(&places, state);
	host_aliases(&mounts, state, &places);
	for (size_t i = 0; i < places.n; i++)
		if (path_below(path, places.v[i]))
			r = fail(err, EPERM, "%s is in the state directory", path);
	if (host_is_kernel_tree(&mounts, path))
		r = fail(err, EPERM, "%s is a view of the kernel, not files", path);
	for (size_t i = 0; i < mounts.n; i++)
		if (host_is_kernel_tree(&mounts, mounts.v[i].point))
			strv_push(&places, mounts.v[i].point);
	for (size_t i = 0; i < places.n; i++)
		if (path_below(places.v[i], path))
			strv_push(omit, path_below(places.v[i], path));
	host_mounts_free(&mounts);
	return r;
}

int snapshot_create(struct snapshot *snapshot, const char *state, const char *name,
		    const char *path, struct error *err)
{
	AUTO_FREE char *real = realpath(path, NULL);
	struct folder folder = { .path = real, .label = real };
	int r;

	if (!real)
		return fail_errno(err, "cannot find %s", path);
	r = snapshot_omissions(real, state, &folder.omit, err);
	r = r ?: snapshot_build(snapshot, state, name, copy_folder, &folder, err);
	strv_free(&folder.omit);
	return r;
}

static void omit_all(const struct layer *layer, const struct strv *paths, struct strv *omit)
{
	for (size_t i = 0; i < paths->n; i++)
		strv_take(omit, *layer->prefix ? path_join(layer->prefix, paths->v[i]) :
						 xstrdup(paths->v[i]));
}

struct commit {
	const char *state;
	const struct changes *changes;
};

/*
 * What the agent was not shown must not turn up in the next run. A copy is its own base: unlike
 * the host's folder, it has not changed since.
 */
static int copy_base(int draft, const struct commit *commit, struct error *err)
{
	const struct layers *layers = &commit->changes->layers;
	const struct layer *top = &layers->v[0];
	const bool whole = !top->overlay && (layers->n == 1 || layers->v[1].repository);
	AUTO_FREE char *copy = path_join(FD_PATH(layers->dir), top->name);
	struct folder folder = { .path = whole ? copy : top->source, .label = top->inside };
	int r = whole || top->digest ?
			0 :
			snapshot_omissions(top->source, commit->state, &folder.omit, err);

	for (size_t i = 0; i < layers->n; i++)
		omit_all(&layers->v[i], &layers->v[i].hidden, &folder.omit);
	r = r ?: copy_folder(draft, &folder, err);
	strv_free(&folder.omit);
	return r;
}

static int copy_changed(int draft, const void *arg, struct error *err)
{
	const struct changes *changes = ((const struct commit *)arg)->changes;
	AUTO_FREE struct placement *v = NULL;
	AUTO_CLOSE int top = -1;
	int r = copy_base(draft, arg, err);
	size_t n = 0;

	if (r < 0)
		return r;
	top = kernel_open(draft, SNAPSHOT_TREE, O_PATH | O_DIRECTORY, 0);
	if (top < 0)
		return fail_errno(err, "cannot open the new snapshot");
	for (const struct change *c = changes->v; c && c < changes->v + changes->n; c++)
		if (place_is_possible(c) && !changes->layers.v[c->layer].repository)
			ARRAY_PUSH(v, n, (struct placement){ c, top, c->path });
	return place_all(changes, v, n, PLACE_AS_COPY, err);
}

int snapshot_commit(struct snapshot *snapshot, const char *state, const char *name,
		    const struct changes *changes, struct error *err)
{
	return snapshot_build(snapshot, state, name, copy_changed,
			      &(struct commit){ state, changes }, err);
}
