/* The planned mounts as a list: adding to it, and finding things in it. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "overlay/mount/plan.h"

const char *const access_names[] = {
	[ACCESS_SCRATCH] = "scratch", [ACCESS_SYSTEM] = "system",	[ACCESS_READ] = "read",
	[ACCESS_CACHE] = "cache",     [ACCESS_WORKSPACE] = "workspace", [ACCESS_WRITE] = "write",
};

const char *const method_names[] = {
	[METHOD_TMPFS] = "tmpfs", [METHOD_DEVICES] = "devices", [METHOD_KERNEL] = "kernel",
	[METHOD_LIST] = "list",	  [METHOD_BIND] = "bind",	[METHOD_OVERLAY] = "overlay",
	[METHOD_COPY] = "copy",	  [METHOD_SPLIT] = "split",
};

const char *layer_name(char out[static LAYER_NAME_MAX], const struct mount *m, const char *suffix)
{
	(void)snprintf(out, LAYER_NAME_MAX, "%u%s", m->id, suffix);
	return out;
}

struct mount *plan_find(const struct root *root, const char *inside)
{
	AUTO_FREE char *place = home_resolve(root, inside);

	FOR_EACH_MOUNT(m, root)
		if (strcmp(m->inside, place) == 0)
			return m;
	return NULL;
}

const struct mount *plan_workspace(const struct root *root, bool repository)
{
	FOR_EACH_MOUNT(m, root)
		if (m->access == ACCESS_WORKSPACE && m->repository == repository)
			return m;
	return NULL;
}

const struct mount *plan_work_folder(const struct root *root)
{
	const struct policy_mount *named = &root->request.policy->files.workspace;
	AUTO_FREE char *place = named->source ? home_resolve(root, named->inside) : NULL;

	FOR_EACH_MOUNT(m, root)
		if (place && m->access == ACCESS_WRITE && strcmp(m->inside, place) == 0)
			return m;
	return plan_workspace(root, false);
}

const struct mount *plan_showing(const struct root *root, const char *path)
{
	const struct mount *found = NULL;

	FOR_EACH_MOUNT(m, root)
		if (m->source && m->method != METHOD_LIST && path_below(path, m->source) &&
		    (!found || path_below(m->source, found->source)))
			found = m;
	return found;
}

const char *plan_copy_string(struct root *root, const char *text)
{
	strv_push(&root->strings, text);
	return root->strings.v[root->strings.n - 1];
}

int plan_open_source(const struct mount *m, struct error *err)
{
	AUTO_CLOSE int fd = kernel_open(AT_FDCWD, m->source, O_PATH, RESOLVE_NO_SYMLINKS);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_errno(err, "cannot open %s", m->source);
	if (st.st_dev != m->st.st_dev || st.st_ino != m->st.st_ino)
		return fail(err, ESTALE, "%s was replaced while the sandbox was starting",
			    m->source);
	return take_fd(&fd);
}

struct mount *plan_add(struct root *root, const char *source, const char *inside,
		       enum access access, enum method method)
{
	struct mount m = {
		.source = source ? xstrdup(source) : NULL,
		.inside = home_resolve(root, inside),
		.st.st_mode = S_IFDIR | 0755,
		.access = access,
		.method = method,
		.id = root->next_id++,
		.idmapped = -1,
	};

	ARRAY_PUSH(root->mounts, root->n_mounts, m);
	return &root->mounts[root->n_mounts - 1];
}
