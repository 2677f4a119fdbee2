#include "overlay/mount/mask.h"

#include <errno.h>
#include <string.h>

#include "base/path.h"
#include "overlay/changes/changes.h"
#include "policy/warnings.h"

int mask_check_links(const struct root *root, const struct mount *m, const char *named,
		     const struct strv *links, struct error *err)
{
	FOR_EACH_MOUNT(tree, root) {
		if (tree->access != ACCESS_WORKSPACE && tree->access != ACCESS_WRITE)
			continue;
		/* Even a link that stays in its tree would let an agent choose what it may write.
		 */
		if (m->access != ACCESS_WRITE && path_below(m->source, tree->source))
			continue;
		for (size_t i = 0; i < links->n; i++)
			if (path_below(links->v[i], tree->source))
				return fail(err, EPERM,
					    "%s %s: %s is a symlink that an agent could have made; "
					    "if you mean %s, name that",
					    access_names[m->access], named, links->v[i], m->source);
	}
	return 0;
}

/* Appends the real path, and the other places where the host shows it. It need not exist. */
static int locate(const struct root *root, const char *path, struct strv *places,
		  struct strv *links)
{
	AUTO_FREE char *real = NULL;
	int r = host_resolve(path, HOST_MAY_BE_MISSING, &real, links);

	if (r < 0)
		return r;
	strv_push(places, real);
	host_aliases(&root->host, real, places);
	return 0;
}

static bool any_overlap(const struct strv *paths, const char *path)
{
	for (size_t i = 0; i < paths->n; i++)
		if (path_below(paths->v[i], path) || path_below(path, paths->v[i]))
			return true;
	return false;
}

static bool any_above(const struct strv *paths, const char *path)
{
	for (size_t i = 0; i < paths->n; i++)
		if (path_below(path, paths->v[i]))
			return true;
	return false;
}

static bool will_be_live(const struct root *root, const struct mount *m)
{
	return m->access == ACCESS_WORKSPACE && root->request.policy->files.live;
}

static int protect(struct root *root, const char *path, const char *what, bool secret,
		   struct error *err)
{
	AUTO_STRV struct strv places = { 0 }, links = { 0 };
	int r = locate(root, path, &places, &links);

	if (r < 0)
		return fail(err, -r, "cannot locate %s %s: %s", what, path, strerror(-r));
	FOR_EACH_MOUNT(m, root) {
		if (!m->source || m->digest)
			continue;
		if (secret && any_above(&places, m->source))
			return fail(err, EPERM, "%s %s: %s %s is never visible inside",
				    access_names[m->access], m->source, what, path);
		/* Hiding is not enough: the agent could rename a parent and plant a file.
		 */
		if (m->access == ACCESS_WRITE &&
		    (any_overlap(&places, m->source) || any_overlap(&links, m->source)))
			return fail(err, EPERM,
				    "write %s: the agent could replace %s %s; "
				    "move that elsewhere, or give write access to less",
				    m->source, what, path);
		if (secret && will_be_live(root, m) &&
		    (any_overlap(&places, m->source) || any_overlap(&links, m->source)))
			return fail(err, EPERM,
				    "files.live cannot be combined with %s %s in the workspace; "
				    "move that elsewhere",
				    what, path);
	}
	for (size_t i = 0; secret && i < places.n; i++)
		strv_push(&root->hidden, places.v[i]);
	return 0;
}

/* A bind brings along all beneath it, such as the /proc of a chroot. */
static void hide_kernel_trees(struct root *root, const struct mount *m)
{
	for (size_t i = 0; i < root->host.n; i++) {
		const char *point = root->host.v[i].point, *rest = path_below(point, m->source);

		if (rest && *rest && host_is_kernel_tree(&root->host, point))
			strv_push(&root->hidden, point);
	}
}

int mask_protect(struct root *root, struct error *err)
{
	const struct strv *secrets = root->request.secrets;
	const struct policy *policy = root->request.policy;
	int r = protect(root, root->request.state_dir, "the state directory", true, err);

	for (size_t i = 0; r == 0 && secrets && i < secrets->n; i++)
		r = protect(root, secrets->v[i], "the secret", true, err);
	for (size_t i = 0; r == 0 && i < policy->sources.n; i++)
		r = protect(root, policy->sources.v[i], "the policy", false, err);
	if (r == 0 && policy->sandbox.seccomp && policy->sandbox.seccomp[0] == '/')
		r = protect(root, policy->sandbox.seccomp, "the seccomp profile", false, err);
	FOR_EACH_MOUNT(m, root)
		if (m->access == ACCESS_WRITE || will_be_live(root, m))
			hide_kernel_trees(root, m);
	return r;
}

static int hide_in(struct root *root, const char *base, const char *name, struct error *err)
{
	AUTO_FREE char *path = path_join(base, name);
	AUTO_STRV struct strv links = { 0 };
	int r = locate(root, path, &root->hidden, &links);

	/* A loop of links leads to nothing that could be seen. */
	if (r < 0 && r != -ELOOP)
		return fail(err, -r, "hide %s: %s", path, strerror(-r));
	return 0;
}

/* An absolute path may be meant as the host's or as the agent's, so it counts as both. */
static int hide_absolute(struct root *root, const char *path, struct error *err)
{
	AUTO_FREE char *inside = home_resolve(root, path);
	int r = hide_in(root, "/", path + 1, err);

	FOR_EACH_MOUNT(m, root) {
		const char *rest = path_below(inside, m->inside);

		if (r == 0 && rest && m->source && strcmp(m->source, m->inside) != 0)
			r = hide_in(root, m->source, rest, err);
	}
	return r;
}

/* Whether a file is at one of the hidden places from `first` on, or comes from an earlier run. */
static bool hides_something(const struct root *root, size_t first, const char *name)
{
	const struct changes *from = root->request.from;
	struct stat st;

	for (size_t i = first; i < root->hidden.n; i++)
		if (lstat(root->hidden.v[i], &st) == 0 || (errno != ENOENT && errno != ENOTDIR))
			return true;
	for (size_t i = 0; from && i < from->n; i++)
		if (strcmp(from->v[i].path, name) == 0)
			return true;
	return false;
}

int mask_hide(struct root *root, struct error *err)
{
	const struct policy_hides *hide = &root->request.policy->files.hide;
	const struct mount *workspace = plan_workspace(root, false);
	int r = 0;

	for (size_t i = 0; r == 0 && i < hide->n; i++) {
		const char *name = hide->v[i].path;
		size_t first = root->hidden.n;
		char *warning;

		if (name[0] == '/')
			r = hide_absolute(root, name, err);
		else if (workspace)
			r = hide_in(root, workspace->source, name, err);
		if (r < 0 || hide->v[i].optional || !root->request.warnings)
			continue;
		warning = policy_hide_warning(name, hides_something(root, first, name),
					      workspace ? workspace->source : NULL);
		if (warning)
			strv_take(root->request.warnings, warning);
	}
	strv_sort_unique(&root->hidden); /* a folder comes before what it holds */
	return r;
}

bool mask_is_hidden(const struct root *root, const char *path)
{
	const char *top = "/";

	/* A stored tree lies in the hidden state directory. Only what is hidden within it counts.
	 */
	for (size_t i = 0; i < root->n_bases; i++)
		if (path_below(path, root->bases[i].tree))
			top = root->bases[i].tree;
	for (size_t i = 0; i < root->hidden.n; i++)
		if (path_below(path, root->hidden.v[i]) && path_below(root->hidden.v[i], top))
			return true;
	return false;
}

void mask_hidden_in(const struct root *root, const struct mount *m, struct strv *paths)
{
	for (size_t i = 0; m->source && i < root->hidden.n; i++) {
		const char *rest = path_below(root->hidden.v[i], m->source);

		if (rest && *rest)
			strv_push(paths, rest);
	}
}
