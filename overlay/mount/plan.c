/*
 * The planner takes the policy's mounts, drops what is hidden, adds the folders that every sandbox
 * has, and puts parents first. It mounts nothing.
 */
#include "overlay/mount/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/changes/layers.h"
#include "overlay/mount/mask.h"

#define MOUNTS_MAX 4096

static const struct {
	const char *inside;
	enum method method;
	mode_t mode;
} scratch_folders[] = {
	{ "/proc", METHOD_KERNEL, 0555 }, { "/sys", METHOD_KERNEL, 0555 },
	{ "/dev", METHOD_DEVICES, 0755 }, { "/dev/shm", METHOD_TMPFS, 01777 },
	{ "/tmp", METHOD_TMPFS, 01777 },  { "/run", METHOD_TMPFS, 0755 },
};

static bool is_folder(const char *path, struct stat *st)
{
	return lstat(path, st) == 0 && S_ISDIR(st->st_mode);
}

/* A writable root keeps its own /tmp and home, with what they hold. */
static bool root_provides(const struct root *root, const char *inside)
{
	const struct mount *top = plan_find(root, "/");
	AUTO_FREE char *path =
		top && mount_is_layered(top) ? path_join(top->source, inside + 1) : NULL;
	struct stat st;

	return path && is_folder(path, &st) && !path_below(inside, "/dev");
}

static void add_scratch(struct root *root, const char *inside, enum method method, mode_t mode)
{
	if (!plan_find(root, inside) && !(method == METHOD_TMPFS && root_provides(root, inside)))
		plan_add(root, NULL, inside, ACCESS_SCRATCH, method)->st.st_mode = S_IFDIR | mode;
}

static void add_system(struct root *root, const char *path, enum method method)
{
	struct stat st;

	if (!plan_find(root, path) && is_folder(path, &st) && !mask_is_hidden(root, path))
		plan_add(root, path, path, ACCESS_SYSTEM, method)->st = st;
}

/* The default workspace loses to any mount that the policy names for the same path. */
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

static void add_defaults(struct root *root)
{
	const struct mount *top = plan_find(root, "/");
	AUTO_FREE char *var_tmp = top ? path_join(top->source, "var/tmp") : NULL;
	struct stat st;

	if (!top) {
		add_system(root, "/", METHOD_LIST);
		add_system(root, "/etc", METHOD_LIST);
		/* /usr is a bind, for speed, but that would expose sockets in /usr/local. */
		add_system(root, "/usr/local", METHOD_OVERLAY);
	}
	for (size_t i = 0; i < ARRAY_LEN(scratch_folders); i++)
		add_scratch(root, scratch_folders[i].inside, scratch_folders[i].method,
			    scratch_folders[i].mode);
	if (!var_tmp || is_folder(var_tmp, &st))
		add_scratch(root, "/var/tmp", METHOD_TMPFS, 01777);
	add_scratch(root, root->home, METHOD_TMPFS, 0700);
	if (root->request.policy->files.live)
		plan_add(root, NULL, LIVE_SCRATCH, ACCESS_SCRATCH, METHOD_TMPFS);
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
		part = plan_add(root, source, inside, whole.access, METHOD_OVERLAY);
		part->st = st;
		part->idmapped = whole.idmapped;
		part->tree = whole.tree ?: whole.inside;
		part->digest = whole.digest;
		part->repository = whole.repository;
	}
	return 0;
}

/* An overlay refuses a lower layer with submounts, and a read-only "/" lacks our mount points. */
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
	int r = plan_policy_mounts(root, err);

	if (r == 0)
		r = mask_protect(root, err);
	if (r == 0)
		r = mask_hide(root, err);
	if (r == 0)
		r = prune(root, err);
	if (r == 0 && root->request.policy->files.live)
		r = live_plan(root, err);
	if (r == 0 && root_has_many_users(root))
		r = users_plan(root, err);
	if (r == 0 && root->request.account->ids.by_root)
		r = idmap_sources(root, err);
	if (r < 0)
		return r;

	add_defaults(root);
	r = split_all(root, err);
	if (r < 0)
		return r;
	if (!plan_find(root, "/"))
		return fail(err, EINVAL, "hide covers all of /, which the run needs");
	if (!plan_find(root, "/etc") && !mount_is_whole_root(plan_find(root, "/")))
		plan_add(root, NULL, "/etc", ACCESS_SYSTEM, METHOD_TMPFS);
	sort_mounts(root);
	link_parents(root);
	return 0;
}
