/* The planner: from a policy to a list of mounts. It looks at the host's tree and mounts nothing.
 */
#include "overlay/mount/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/mount/mask.h"

#define MOUNTS_MAX 4096
#define SPARE_HOME "/home/agent"

const char *const access_names[] = {
	[ACCESS_SCRATCH] = "scratch", [ACCESS_SYSTEM] = "system",	[ACCESS_READ] = "read",
	[ACCESS_CACHE] = "cache",     [ACCESS_WORKSPACE] = "workspace", [ACCESS_WRITE] = "write",
};

const char *const method_names[] = {
	[METHOD_TMPFS] = "tmpfs", [METHOD_DEVICES] = "devices", [METHOD_KERNEL] = "kernel",
	[METHOD_LIST] = "list",	  [METHOD_BIND] = "bind",	[METHOD_OVERLAY] = "overlay",
	[METHOD_COPY] = "copy",	  [METHOD_SPLIT] = "split",
};

static const struct {
	const char *inside;
	enum method method;
	mode_t mode;
} scratch_folders[] = {
	{ "/proc", METHOD_KERNEL, 0555 }, { "/sys", METHOD_KERNEL, 0555 },
	{ "/dev", METHOD_DEVICES, 0755 }, { "/dev/shm", METHOD_TMPFS, 01777 },
	{ "/tmp", METHOD_TMPFS, 01777 },  { "/run", METHOD_TMPFS, 0755 },
};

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

const char *layer_name(char out[static LAYER_NAME_MAX], const struct mount *m, const char *suffix)
{
	(void)snprintf(out, LAYER_NAME_MAX, "%u%s", m->id, suffix);
	return out;
}

struct mount *plan_find(const struct root *root, const char *inside)
{
	FOR_EACH_MOUNT(m, root)
		if (strcmp(m->inside, inside) == 0)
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

const char *plan_keep(struct root *root, const char *text)
{
	strv_push(&root->kept, text);
	return root->kept.v[root->kept.n - 1];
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

/* Earlier pointers to mounts do not survive it. */
static struct mount *add(struct root *root, const char *source, const char *inside,
			 enum access access, enum method method)
{
	struct mount m = {
		.source = source ? xstrdup(source) : NULL,
		.inside = xstrdup(inside),
		.st.st_mode = S_IFDIR | 0755,
		.access = access,
		.method = method,
		.id = root->next_id++,
		.grant = -1,
	};

	ARRAY_PUSH(root->mounts, root->n_mounts, m);
	return &root->mounts[root->n_mounts - 1];
}

static bool is_folder(const char *path, struct stat *st)
{
	return lstat(path, st) == 0 && S_ISDIR(st->st_mode);
}

/* A writable root keeps its own /tmp and home, with what they hold. */
static bool root_has_own(const struct root *root, const char *inside)
{
	const struct mount *top = plan_find(root, "/");
	AUTO_FREE char *path =
		top && mount_is_layered(top) ? path_join(top->source, inside + 1) : NULL;
	struct stat st;

	return path && is_folder(path, &st) && !path_below(inside, "/dev");
}

static void add_scratch(struct root *root, const char *inside, enum method method, mode_t mode)
{
	if (!plan_find(root, inside) && !(method == METHOD_TMPFS && root_has_own(root, inside)))
		add(root, NULL, inside, ACCESS_SCRATCH, method)->st.st_mode = S_IFDIR | mode;
}

static void add_system(struct root *root, const char *path, enum method method)
{
	struct stat st;

	if (!plan_find(root, path) && is_folder(path, &st) && !mask_is_hidden(root, path))
		add(root, path, path, ACCESS_SYSTEM, method)->st = st;
}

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

static int examine(const char *path, char **real, struct strv *links, struct stat *st)
{
	int r = host_resolve(path, HOST_MUST_EXIST, real, links);

	if (r < 0)
		return r;
	if (lstat(*real, st) < 0 ||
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

/* The links on the way are judged first, or a refused run would leave folders where they lead. */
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
	r = examine(path, &real, &links, &st);
	if (wanted->optional && (r == -ENOENT || r == -ENOTDIR || r == -EACCES))
		return 0;
	if (r < 0)
		return fail(err, -r, "%s %s: %s%s", access_names[access], wanted->source,
			    strerror(-r),
			    r == -ENOENT ? "; create it first, or write optional: before it" : "");

	m = add(root, real, wanted->inside, access, choose_method(root, access, &st));
	m->digest = digest;
	m->create = wanted->create;
	m->st = st;
	ARRAY_PUSH(names->v, names->n, (struct named){ wanted->source, root->n_mounts - 1, links });
	links = (struct strv){ 0 };
	return check_named(root, m, wanted->source, err);
}

/* A linked worktree commits to a folder elsewhere, which becomes a part of the workspace. */
static int add_repository(struct root *root, struct names *names, struct error *err)
{
	const struct mount *workspace = plan_workspace(root, false);
	AUTO_FREE char *path = NULL;
	int r;

	if (!workspace || workspace->digest || !(path = source_repository(workspace->source)))
		return 0;
	FOR_EACH_MOUNT(m, root)
		if (strcmp(m->inside, path) == 0 ||
		    (m != workspace && strcmp(m->inside, workspace->inside) == 0) ||
		    (m->access > ACCESS_READ && path_below(path, m->inside)))
			return 0;
	r = add_named(
		root, names,
		&(struct policy_mount){ .source = (char *)plan_keep(root, path), .inside = path },
		ACCESS_WORKSPACE, err);
	if (r == 0)
		root->mounts[root->n_mounts - 1].repository = true;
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
	return r ?: add_repository(root, names, err);
}

static int plan_named(struct root *root, struct error *err)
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

/* A workspace that nobody named gives way to whatever was named for its place. */
static int rank(const struct root *root, const struct mount *m)
{
	if (m->access == ACCESS_WORKSPACE && !root->request.policy->files.workspace_named)
		return ACCESS_SYSTEM;
	return (int)m->access;
}

static int compare_mounts(const void *left, const void *right, void *root)
{
	const struct mount *a = left, *b = right;
	int order = strcmp(a->inside, b->inside);

	if (order == 0)
		order = rank(root, a) - rank(root, b);
	return order ? order : (a->id > b->id) - (a->id < b->id);
}

static void sort_mounts(struct root *root)
{
	if (root->n_mounts)
		qsort_r(root->mounts, root->n_mounts, sizeof(*root->mounts), compare_mounts, root);
}

/* Drops each mount that another replaces, or that is hidden as a whole. */
static int prune(struct root *root, struct error *err)
{
	size_t kept = 0;

	FOR_EACH_MOUNT(m, root)
		if (((m->access == ACCESS_WORKSPACE && !m->repository) ||
		     strcmp(m->inside, "/") == 0) &&
		    mask_is_hidden(root, m->source))
			return fail(err, EINVAL, "hide covers all of %s, which the run needs",
				    m->source);
	sort_mounts(root);
	FOR_EACH_MOUNT(m, root) {
		bool last = m + 1 == root->mounts + root->n_mounts;

		if ((last || strcmp(m->inside, m[1].inside) != 0) &&
		    !mask_is_hidden(root, m->source)) {
			root->mounts[kept++] = *m;
		} else {
			free(m->source);
			free(m->inside);
		}
	}
	root->n_mounts = kept;
	return 0;
}

/* System accounts have homes such as / and /usr/sbin, which an empty folder must not cover. */
static const char *choose_home(const char *home)
{
	static const char *const taken[] = {
		"/bin", "/dev", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr",
	};

	if (!home || home[0] != '/' || !home[1])
		return SPARE_HOME;
	for (size_t i = 0; i < ARRAY_LEN(taken); i++)
		if (path_below(home, taken[i]))
			return SPARE_HOME;
	return home;
}

static void add_defaults(struct root *root)
{
	const struct mount *top = plan_find(root, "/");
	AUTO_FREE char *var_tmp = top ? path_join(top->source, "var/tmp") : NULL;
	struct stat st;

	if (!top) {
		add_system(root, "/", METHOD_LIST);
		add_system(root, "/etc", METHOD_LIST);
		/* /usr is a bind, for speed. Its one part where servers keep sockets is not. */
		add_system(root, "/usr/local", METHOD_OVERLAY);
	}
	for (size_t i = 0; i < ARRAY_LEN(scratch_folders); i++)
		add_scratch(root, scratch_folders[i].inside, scratch_folders[i].method,
			    scratch_folders[i].mode);
	if (!var_tmp || is_folder(var_tmp, &st))
		add_scratch(root, "/var/tmp", METHOD_TMPFS, 01777);
	add_scratch(root, root->home, METHOD_TMPFS, 0700);
}

/* Gives each folder in the source of `whole` a mount of its own. */
static int split(struct root *root, struct mount whole, struct error *err)
{
	AUTO_CLOSE int dir = plan_open_source(&whole, err);
	AUTO_STRV struct strv names = { 0 };
	int r = dir < 0 ? dir : tree_list(dir, &names);

	if (r < 0)
		return fail(err, -r, "cannot list %s, which has mounts beneath it: %s",
			    whole.source, strerror(-r));
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *source = path_join(whole.source, names.v[i]);
		AUTO_FREE char *inside = path_join(whole.inside, names.v[i]);
		struct mount *part;
		struct stat st;

		if (plan_find(root, inside) || mask_is_hidden(root, source) ||
		    host_is_kernel_tree(&root->host, source) || !is_folder(source, &st) ||
		    !kernel_may_list(dir, names.v[i]))
			continue;
		if (root->n_mounts >= MOUNTS_MAX)
			return fail(
				err, E2BIG,
				"%s has mounts beneath it, and more than %d folders beside them; "
				"name only the parts that the run needs",
				whole.source, MOUNTS_MAX);
		part = add(root, source, inside, whole.access, METHOD_OVERLAY);
		part->st = st;
		part->grant = whole.grant;
		part->tree = whole.tree ?: whole.inside;
		part->digest = whole.digest;
		part->repository = whole.repository;
	}
	return 0;
}

/* An overlay refuses a lower layer with mounts beneath it. A read-only "/" needs room for ours. */
static int split_all(struct root *root, struct error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < root->n_mounts; i++) {
		struct mount *m = &root->mounts[i];

		if (m->method == METHOD_OVERLAY &&
		    ((strcmp(m->inside, "/") == 0 && !mount_is_layered(m)) ||
		     host_has_submounts(&root->host, m->source))) {
			m->method = METHOD_SPLIT;
			r = split(root, *m, err);
		}
	}
	return r;
}

static void link_parents(struct root *root)
{
	for (size_t i = 1; i < root->n_mounts; i++) {
		struct mount *m = &root->mounts[i];

		m->parent = m - 1;
		while (!path_below(m->inside, m->parent->inside))
			m->parent--;
	}
}

int plan_mounts(struct root *root, struct error *err)
{
	int r = plan_named(root, err);

	if (r == 0)
		r = check_default_workspace(root, err);
	if (r == 0)
		r = mask_protect(root, err);
	if (r == 0)
		r = mask_hide(root, err);
	if (r == 0)
		r = prune(root, err);
	if (r == 0 && root->request.account->reserved)
		r = idmap_sources(root, err);
	if (r < 0)
		return r;

	root->home = choose_home(root->request.account->home);
	add_defaults(root);
	r = split_all(root, err);
	if (r < 0)
		return r;
	if (!plan_find(root, "/"))
		return fail(err, EINVAL, "hide covers all of /, which the run needs");
	if (!plan_find(root, "/etc") && !mount_is_whole_root(plan_find(root, "/")))
		add(root, NULL, "/etc", ACCESS_SYSTEM, METHOD_TMPFS);
	sort_mounts(root);
	link_parents(root);
	return 0;
}
