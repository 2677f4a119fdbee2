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
#include "overlay/changes/write.h"
#include "overlay/mount/build.h"
#include "overlay/mount/mask.h"

#define NAMED_MAX 20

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

static const char *path_in(const struct mount *m, const struct change *change)
{
	return change->path + (m->repository ? strlen(".git/") : 0);
}

/* Why the change cannot be written to `m`, the mount that it belongs to; or NULL. */
static const char *obstacle(const struct root *root, const struct mount *m,
			    const struct change *change)
{
	if (!change_can_be_written(change))
		return "it is a special file, or its path is too long";
	if (!m)
		return "this run lacks the worktree's repository";
	return is_private(root, m, path_in(m, change)) ? NULL :
							 "this run hides it, or mounts over it";
}

static void name_what_stays_behind(const struct root *root)
{
	const struct changes *changes = root->request.from;
	const struct mount *trees[] = { plan_workspace(root, false), plan_workspace(root, true) };
	size_t count = 0;

	for (const struct change *c = changes->v; c && c < changes->v + changes->n; c++) {
		const char *why = obstacle(root, trees[changes->layers.v[c->layer].repository], c);

		if (why && change_counts(changes, c) && count++ < NAMED_MAX)
			say("--from cannot carry the change to %s: %s", c->path, why);
	}
	if (count > NAMED_MAX)
		say("--from cannot carry %zu more changes", count - NAMED_MAX);
	if (count)
		say("only the earlier run has that work, so apply it before you remove that run");
}

int resume_plan(const struct root *root, struct error *err)
{
	const struct changes *changes = root->request.from;
	int r = check_same_base(&changes->layers.v[0], plan_workspace(root, false), err);

	if (r < 0)
		return r;
	name_what_stays_behind(root);
	return changes_bequeath(changes, root->layers, err);
}

int resume_write(const struct root *root, const struct mount *m, int top, struct error *err)
{
	const struct changes *changes = root->request.from;
	AUTO_FREE struct change_target *v = NULL;
	size_t n = 0;
	int r;

	for (const struct change *c = changes->v; c && c < changes->v + changes->n; c++)
		if (changes->layers.v[c->layer].repository == m->repository &&
		    !obstacle(root, m, c))
			ARRAY_PUSH(v, n, (struct change_target){ c, top, .path = path_in(m, c) });
	r = changes_write(changes, v, n, WRITE_AS_COPY, err);
	if (r == -ENOTDIR || r == -ENOTEMPTY)
		return fail(err, -r,
			    "%s; the host has since put something in its way, so move that aside",
			    err->text);
	return r;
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
