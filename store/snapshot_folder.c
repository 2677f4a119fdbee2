/* Making a snapshot of a folder on the host. */
#include <fcntl.h>

#include "base/fs.h"
#include "base/host_paths.h"
#include "base/path.h"
#include "base/tree.h"
#include "store/snapshot.h"

int snapshot_copy_folder(int draft, const void *arg, struct error *err)
{
	const struct snapshot_folder *folder = arg;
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

/* The state directory holds keys, and /proc, /sys and the like hold no real files. */
int snapshot_omissions(const char *path, const char *state, struct strv *omit, struct error *err)
{
	AUTO_STRV struct strv excluded = { 0 };
	struct host_mounts mounts = { 0 };
	int r = host_mounts_read(&mounts, err);

	strv_push(&excluded, state);
	host_aliases(&mounts, state, &excluded);
	for (size_t i = 0; i < excluded.n; i++)
		if (path_below(path, excluded.v[i]))
			r = fail(err, EPERM, "%s is in the state directory", path);
	if (host_is_kernel_tree(&mounts, path))
		r = fail(err, EPERM, "%s is a view of the kernel, not files", path);
	for (size_t i = 0; i < mounts.n; i++)
		if (host_is_kernel_tree(&mounts, mounts.v[i].point))
			strv_push(&excluded, mounts.v[i].point);
	for (size_t i = 0; i < excluded.n; i++)
		if (path_below(excluded.v[i], path))
			strv_push(omit, path_below(excluded.v[i], path));
	host_mounts_free(&mounts);
	return r;
}

int snapshot_create(struct snapshot *snapshot, const char *state, const char *name,
		    const char *path, struct error *err)
{
	AUTO_FREE char *real = realpath(path, NULL);
	struct snapshot_folder folder = { .path = real, .label = real };
	int r;

	if (!real)
		return fail_errno(err, "cannot find %s", path);
	r = snapshot_omissions(real, state, &folder.omit, err);
	r = r ?: snapshot_build(snapshot, state, name, snapshot_copy_folder, &folder, err);
	strv_free(&folder.omit);
	return r;
}
