/* Making a snapshot of a run's workspace: a copy of its base, with the changes written in. */
#include <fcntl.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "overlay/changes/write.h"
#include "store/snapshot.h"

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
	struct snapshot_folder folder = { .path = whole ? copy : top->source,
					  .label = top->inside };
	int r = whole || top->digest ?
			0 :
			snapshot_omissions(top->source, commit->state, &folder.omit, err);

	for (size_t i = 0; i < layers->n; i++)
		omit_all(&layers->v[i], &layers->v[i].hidden, &folder.omit);
	r = r ?: snapshot_copy_folder(draft, &folder, err);
	strv_free(&folder.omit);
	return r;
}

static int copy_changed(int draft, const void *arg, struct error *err)
{
	const struct changes *changes = ((const struct commit *)arg)->changes;
	AUTO_FREE struct change_target *v = NULL;
	AUTO_CLOSE int top = -1;
	int r = copy_base(draft, arg, err);
	size_t n = 0;

	if (r < 0)
		return r;
	top = kernel_open(draft, SNAPSHOT_TREE, O_PATH | O_DIRECTORY, 0);
	if (top < 0)
		return fail_errno(err, "cannot open the new snapshot");
	for (const struct change *c = changes->v; c && c < changes->v + changes->n; c++)
		if (change_can_be_written(c) && !changes->layers.v[c->layer].repository)
			ARRAY_PUSH(v, n, (struct change_target){ c, top, .path = c->path });
	return changes_write(changes, v, n, WRITE_AS_COPY, err);
}

int snapshot_commit(struct snapshot *snapshot, const char *state, const char *name,
		    const struct changes *changes, struct error *err)
{
	if (changes->live)
		return fail(err, EINVAL,
			    "under files.live the changes are in %s itself; use snapshot create",
			    changes->layers.v[0].source);
	return snapshot_build(snapshot, state, name, copy_changed,
			      &(struct commit){ state, changes }, err);
}
