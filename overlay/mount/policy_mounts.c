/* Checks each path that the policy names, and adds a mount for it to the plan. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "overlay/mount/mask.h"

/* A path as the policy gives it, and the symlinks between that and its mount's source. */
struct named {
	const char *path;
	size_t mount;
	struct strv links;
};

struct names {
	struct named *v;
	size_t n;
};

static int check_named(const struct root *root, const struct mount *m, const char *name,
		       struct error *err)
{
	const char *key = access_names[m->access];
	mode_t mode = m->st.st_mode;

	if (path_below(m->inside, "/proc") || path_below(m->inside, "/sys") ||
	    strcmp(m->inside, "/dev") == 0)
		return fail(err, EINVAL, "%s %s: the sandbox has its own /proc, /sys and /dev", key,
			    name);
	if (!S_ISCHR(mode) && host_is_kernel_tree(&root->host, m->source))
		return fail(err, EPERM, "%s %s: that is a view of the host's kernel, not its files",
			    key, name);
	if (strcmp(m->inside, "/") == 0 && m->access == ACCESS_WRITE)
		return fail(err, EINVAL, "write %s: the sandbox's / cannot be the host's to write",
			    name);
	if (!S_ISDIR(mode) && (m->access == ACCESS_WORKSPACE || strcmp(m->inside, "/") == 0))
		return fail(err, ENOTDIR, "%s %s: not a directory", key, name);
	if (!S_ISDIR(mode) && !S_ISREG(mode) && m->access != ACCESS_WRITE)
		return fail(err, EINVAL,
			    "%s %s: a socket, FIFO or device cannot be read-only or private; "
			    "--write gives the agent full use of it",
			    key, name);
	return 0;
}

static int examine(const struct root *root, const char *path, char **real, struct strv *links,
		   struct stat *st)
{
	int r = host_resolve(path, HOST_MUST_EXIST, real, links);

	if (r < 0)
		return r;
	if (lstat(*real, st) < 0)
		return error_code(-errno);
	/* A database closes its folder to everyone else, the caller included. */
	if (!idmap_is_subordinate(&root->request.account->ids, st->st_uid) &&
	    faccessat(AT_FDCWD, *real, S_ISDIR(st->st_mode) ? X_OK : R_OK, AT_EACCESS) < 0)
		return error_code(-errno);
	return 0;
}

static enum method choose_method(const struct root *root, enum access access, const struct stat *st)
{
	enum files_mode mode = root->request.policy->files.mode;

	if (access == ACCESS_WRITE || (access == ACCESS_READ && !S_ISDIR(st->st_mode)))
		return METHOD_BIND;
	if (access != ACCESS_READ && (!S_ISDIR(st->st_mode) || mode == FILES_COPY ||
				      (mode == FILES_AUTO && unmapped_group_at(root, st))))
		return METHOD_COPY;
	return METHOD_OVERLAY;
}

/* Symlinks in the path are checked first, or a refused run would leave folders where they lead. */
static int create_source(const struct root *root, const char *path, struct error *err)
{
	AUTO_STRV struct strv links = { 0 };
	AUTO_FREE char *real = NULL;
	int r = host_resolve(path, HOST_MAY_BE_MISSING, &real, &links);

	if (r < 0)
		return fail(err, -r, "write %s: %s", path, strerror(-r));
	r = mask_check_links(root, &(struct mount){ .source = real, .access = ACCESS_WRITE }, path,
			     &links, err);
	if (r == 0 && make_folders(real) < 0)
		return fail_errno(err, "write %s: cannot make the folder", path);
	return r;
}

static int add_named(struct root *root, struct names *names, const struct policy_mount *wanted,
		     enum access access, struct error *err)
{
	AUTO_STRV struct strv links = { 0 };
	AUTO_FREE char *path = NULL, *real = NULL;
	const char *digest;
	struct mount *m;
	struct stat st;
	int r = source_locate(root, wanted, &path, &digest, err);

	if (r < 0)
		return wanted->optional && r == -ENOENT ? 0 : r;
	if (wanted->create && (r = create_source(root, path, err)) < 0)
		return r;
	r = examine(root, path, &real, &links, &st);
	if (wanted->optional && (r == -ENOENT || r == -ENOTDIR || r == -EACCES))
		return 0;
	if (r < 0)
		return fail(err, -r, "%s %s: %s%s", access_names[access], wanted->source,
			    strerror(-r),
			    r == -ENOENT ? "; create it first, or write optional: before it" : "");

	m = plan_add(root, real, wanted->inside, access, choose_method(root, access, &st));
	m->digest = digest;
	m->create = wanted->create;
	m->st = st;
	ARRAY_PUSH(names->v, names->n, (struct named){ wanted->source, root->n_mounts - 1, links });
	links = (struct strv){ 0 };
	return check_named(root, m, wanted->source, err);
}

/*
 * A linked worktree or a submodule commits to a folder elsewhere, which becomes a part of the
 * workspace. With no private workspace it is read-only: the user named no more to write to.
 */
static int add_repository(struct root *root, struct names *names, struct error *err)
{
	const struct mount *workspace = plan_work_folder(root);
	AUTO_FREE char *path = NULL;
	enum access access;
	int r;

	if (!workspace || workspace->digest || !(path = source_repository(workspace->source)))
		return 0;
	access = workspace->access == ACCESS_WRITE ? ACCESS_READ : ACCESS_WORKSPACE;
	FOR_EACH_MOUNT(m, root)
		if (strcmp(m->inside, path) == 0 ||
		    (m != workspace && access == ACCESS_WORKSPACE &&
		     strcmp(m->inside, workspace->inside) == 0) ||
		    (m->access > ACCESS_READ && path_below(path, m->inside)))
			return 0;
	r = add_named(root, names,
		      &(struct policy_mount){ .source = (char *)plan_copy_string(root, path),
					      .inside = path },
		      access, err);
	if (r == 0)
		root->mounts[root->n_mounts - 1].repository = true;
	return r;
}

static int add_devices(struct root *root, struct names *names, const struct policy_mounts *list,
		       enum access access, struct error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < list->n; i++) {
		AUTO_FREE char *inside = source_resolve_in_root(root, list->v[i].inside);

		r = add_named(
			root, names,
			&(struct policy_mount){ .source = list->v[i].source, .inside = inside },
			access, err);
	}
	return r;
}

static int add_all_named(struct root *root, struct names *names, struct error *err)
{
	const struct policy *policy = root->request.policy;
	const struct policy_mount image = { .source = policy->sandbox.root, .inside = (char *)"/" };
	const bool writable_root = root->image || policy->sandbox.user == SANDBOX_USER_ROOT;
	const struct {
		const struct policy_mount *v;
		size_t n;
		enum access access;
	} lists[] = {
		{ &image, image.source ? 1 : 0, writable_root ? ACCESS_CACHE : ACCESS_READ },
		{ &policy->files.workspace, policy->files.workspace.source ? 1 : 0,
		  ACCESS_WORKSPACE },
		{ policy->files.read.v, policy->files.read.n, ACCESS_READ },
		{ policy->files.cache.v, policy->files.cache.n, ACCESS_CACHE },
		{ policy->files.write.v, policy->files.write.n, ACCESS_WRITE },
	};
	int r = 0;

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		for (size_t k = 0; r == 0 && k < lists[i].n; k++)
			r = add_named(root, names, &lists[i].v[k], lists[i].access, err);
	r = r ?: add_devices(root, names, &root->request.device_read, ACCESS_READ, err);
	r = r ?: add_devices(root, names, &root->request.device_write, ACCESS_WRITE, err);
	return r ?: add_repository(root, names, err);
}

static int add_and_check_links(struct root *root, struct error *err)
{
	struct names names = { 0 };
	int r = source_open_image(root, err) ?: add_all_named(root, &names, err);

	for (size_t i = 0; i < names.n; i++) {
		struct named *named = &names.v[i];

		if (r == 0)
			r = mask_check_links(root, &root->mounts[named->mount], named->path,
					     &named->links, err);
		strv_free(&named->links);
	}
	free(names.v);
	return r;
}

static bool holds(const char *folder, const char *path)
{
	AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

	return real && path_below(real, folder);
}

/* A run started from the wrong folder should not hand over the user's keys and mail. */
static int check_default_workspace(const struct root *root, struct error *err)
{
	const struct policy *policy = root->request.policy;

	FOR_EACH_MOUNT(m, root)
		if (m->access == ACCESS_WORKSPACE && !policy->files.workspace_named &&
		    (strcmp(m->source, "/") == 0 || holds(m->source, getenv("HOME")) ||
		     holds(m->source, policy->home) ||
		     holds(m->source, root->request.account->home)))
			return fail(err, EPERM,
				    "the workspace would be %s, with all of your home directory; "
				    "run from a project's directory, or pass "
				    "--set files.workspace=none, or --set files.workspace=%s "
				    "if you mean it",
				    m->source, m->source);
	return 0;
}

int plan_policy_mounts(struct root *root, struct error *err)
{
	return add_and_check_links(root, err) ?: check_default_workspace(root, err);
}
