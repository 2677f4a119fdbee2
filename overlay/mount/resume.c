/*
 * --from: the builder writes an earlier run's changes into the new workspace, as if the agent had
 * made them. So the new run stands alone, and its diff holds the work of both.
 */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/changes/listing.h"
#include "overlay/changes/write.h"
#include "overlay/mount/build.h"
#include "overlay/mount/mask.h"

static int check_same_base(const struct layer *earlier, const struct mount *m, struct error *err)
{
	if (m && strcmp(m->source, earlier->source) == 0)
		return 0;
	if (earlier->digest && !text_ends_with(earlier->source, "/" SNAPSHOT_TREE))
		return fail(err, EINVAL,
			    "--from: that run's workspace was %s of the image %s; pass the same",
			    earlier->inside, earlier->digest);
	return fail(err, EINVAL,
		    "--from: that run had another workspace; pass --set 'files.workspace=%s%s'",
		    earlier->digest ? POLICY_SNAPSHOT : "", earlier->digest ?: earlier->source);
}

/* Where the host has changed the same file, a later `apply` must still stop. */
static int save_conflicts(const struct root *root, struct error *err)
{
	const struct changes *changes = root->request.from;
	AUTO_BUF struct buf text = { 0 };

	listing_start(&text, CONFLICTS_NAME);
	for (const struct change *c = changes->v; c && c < changes->v + changes->n; c++) {
		const struct layer *layer = &changes->layers.v[c->layer];
		AUTO_CLOSE int base = layer->digest ? -1 : layer_open_base(layer);
		const struct change_target there = { c, base, change_layer_path(changes, c) };

		if (base >= 0 && target_examine(changes, &there) == TARGET_CONFLICT)
			buf_add(&text, c->path, strlen(c->path) + 1);
	}
	return listing_save(root->layers, CONFLICTS_NAME, &text, err);
}

int resume_plan(const struct root *root, struct error *err)
{
	return check_same_base(&root->request.from->layers.v[0], plan_workspace(root, false), err) ?:
		       save_conflicts(root, err);
}

/* This run's policy may hide the path, or put a folder of the host's there. */
static bool is_private(const struct root *root, const struct mount *top, const char *path)
{
	AUTO_FREE char *inside = path_join(top->inside, path);
	const struct mount *m = root->mounts + root->n_mounts - 1;
	AUTO_FREE char *source = path_join(top->source, path);

	while (!path_below(inside, m->inside))
		m--;
	return m->access == ACCESS_WORKSPACE && strcmp(inside, m->inside) != 0 &&
	       !mask_is_hidden(root, source);
}

int resume_write(const struct root *root, const struct mount *m, int top, struct error *err)
{
	const struct changes *changes = root->request.from;
	AUTO_FREE struct change_target *v = NULL;
	size_t n = 0;

	for (const struct change *c = changes->v; c && c < changes->v + changes->n; c++) {
		const char *path = c->path + (m->repository ? strlen(".git/") : 0);

		if (changes->layers.v[c->layer].repository == m->repository &&
		    change_can_be_written(c) && is_private(root, m, path))
			ARRAY_PUSH(v, n, (struct change_target){ c, top, path });
	}
	return changes_write(changes, v, n, WRITE_AS_COPY, err);
}

static int resume_tree(const struct root *root, bool repository, struct error *err)
{
	const struct mount *m = plan_workspace(root, repository);
	AUTO_CLOSE int top = -1;

	if (!m)
		return 0;
	top = kernel_open(root->top, m->inside, O_PATH, RESOLVE_IN_ROOT);
	if (top < 0)
		return fail_errno(err, "cannot open %s", m->inside);
	return resume_write(root, m, top, err);
}

int resume_build(const struct root *root, struct error *err)
{
	int r = resume_tree(root, false, err) ?: resume_tree(root, true, err);

	if (r < 0)
		error_prefix(err, "--from");
	return r;
}
