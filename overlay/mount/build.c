/*
 * The builder follows the plan from the top down. Each mount is made detached, attached, filled,
 * given the mount points of its children, and only then made read-only. So no step works on a
 * path that leads through a later mount, and nothing is ever created in a folder of the host's.
 */
#include "overlay/mount/build.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/changes/baseline.h"
#include "overlay/mount/mask.h"

#define STAGE_PATH "/proc/fs" /* on every Linux, and never the source of a mount */
#define STRICTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

static int make_node(int dir, const char *name, mode_t type)
{
	int r = S_ISDIR(type) ? mkdirat(dir, name, 0755) : mknodat(dir, name, S_IFREG | 0444, 0);

	return r < 0 ? -errno : 0;
}

/* Only what is attached in this namespace can be a layer of an overlay, or be bound again. */
static int stage_idmapped(const struct builder *b, size_t index)
{
	int tree = b->root->idmapped[index].tree;
	char name[LAYER_NAME_MAX];
	struct stat st;

	(void)snprintf(name, sizeof(name), "idmapped%zu", index);
	if (fstat(tree, &st) < 0 || make_node(b->stage, name, st.st_mode) < 0 ||
	    kernel_attach(tree, b->stage, name) < 0)
		return -errno;
	return kernel_make_private(tree);
}

/* A folder in the state directory, which we reach by a bind if root started the run. */
static int open_state(const struct root *root, const char *path, int idmapped)
{
	return idmapped >= 0 ? kernel_open(root->idmapped[idmapped].tree, "", O_PATH, 0) :
			       kernel_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
}

static int set_stage(struct builder *b, struct error *err)
{
	static const struct kernel_option options[] = { { "mode", "0700" }, { 0 } };
	AUTO_CLOSE int host = kernel_open(AT_FDCWD, "/", O_PATH, 0);
	const struct root *root = b->root;

	/* Otherwise the host's later mounts would propagate inside, and be writable. */
	if (host < 0 || kernel_make_private(host) < 0)
		return fail_errno(err, "cannot make the mounts private");
	b->stage = kernel_new_mount("tmpfs", options, mount_attributes(root, ACCESS_SCRATCH));
	if (b->stage < 0 || kernel_attach(b->stage, AT_FDCWD, STAGE_PATH) < 0 ||
	    make_node(b->stage, STAGE_EMPTY_FOLDER, S_IFDIR) < 0 ||
	    make_node(b->stage, STAGE_EMPTY_FILE, S_IFREG) < 0)
		return fail_errno(err, "cannot mount a tmpfs");
	for (size_t i = 0; i < root->n_idmapped; i++)
		if (stage_idmapped(b, i) < 0)
			return fail_errno(err, "cannot attach %s", root->idmapped[i].path);

	if (root->owners_path &&
	    (b->owners = open_state(root, root->owners_path, root->owners_idmapped)) < 0)
		return fail_errno(err, "cannot open %s", root->owners_path);
	b->layers = open_state(root, root->layers_path, root->layers_idmapped);
	return b->layers < 0 ? fail_errno(err, "cannot open %s", root->layers_path) : 0;
}

static int open_source(const struct builder *b, const struct mount *m, struct error *err)
{
	const struct idmapped_bind *bind;
	int fd;

	if (m->idmapped < 0)
		return plan_open_source(m, err);
	bind = &b->root->idmapped[m->idmapped];
	fd = kernel_open(bind->tree, path_below(m->source, bind->path), O_PATH, STRICTLY);
	return fd < 0 ? fail_errno(err, "cannot open %s", m->source) : fd;
}

static int new_folder(const struct builder *b, const struct mount *m, struct error *err)
{
	const char *name = LAYER_NAME(m, "");
	int tree = -1;

	if (mkdirat(b->stage, name, m->st.st_mode & ALLPERMS) == 0)
		tree = kernel_clone(b->stage, name, 0);
	return tree < 0 ? fail_errno(err, "cannot make %s", m->inside) : tree;
}

static bool is_shared_etc(const struct root *root, const struct mount *m)
{
	return m->method == METHOD_LIST && m->parent && root->system.tree;
}

static int new_shared_etc(const struct root *root, struct error *err)
{
	const struct system_files *files = &root->system;
	int tree = files->idmapped < 0 ? kernel_clone(AT_FDCWD, files->tree, 0) :
					 kernel_clone(root->idmapped[files->idmapped].tree, "", 0);

	return tree < 0 ? fail_errno(err, "cannot bind %s", files->tree) : tree;
}

static int new_bind(const struct mount *m, int source, struct error *err)
{
	int tree = kernel_clone(
		source, "", MOUNT_ATTR_NOSUID | (S_ISCHR(m->st.st_mode) ? 0 : MOUNT_ATTR_NODEV));

	return tree < 0 ? fail_errno(err, "cannot bind %s", m->source) : tree;
}

/* Changes the mount's method if no overlay can be had. */
static int new_overlay(const struct builder *b, struct mount *m, int source, struct error *err)
{
	int tree = private_mount_overlay(b, m, source);

	if (tree >= 0)
		return tree;
	/* A part of a split tree that is closed to the agent stays an empty folder. */
	if (!mount_is_layered(m) && m->parent->method == METHOD_SPLIT &&
	    !kernel_may_list(source, ".")) {
		m->method = METHOD_TMPFS;
		return new_folder(b, m, err);
	}
	if (m->access == ACCESS_SYSTEM) {
		m->method = METHOD_BIND; /* like the rest of /usr */
		return new_bind(m, source, err);
	}
	if (b->owners >= 0 && users_image_path(b->root, m))
		return fail(err, -tree,
			    "cannot mount an overlay of the image, and a copy would lose its "
			    "owners: %s; `agentrun doctor` tells why",
			    strerror(-tree));
	if (m->forked)
		return fail(err, -tree, "cannot mount an overlay of %s: %s", m->source,
			    strerror(-tree));
	if (b->root->request.policy->files.mode == FILES_OVERLAY)
		return fail(err, -tree,
			    "cannot mount an overlay of %s: %s; `agentrun doctor` tells why, "
			    "and --set files.mode=copy does without",
			    m->source, strerror(-tree));
	m->method = METHOD_COPY;
	return private_mount_copy(b, m, source, err);
}

static int new_tree(const struct builder *b, struct mount *m, int source, struct error *err)
{
	if (is_shared_etc(b->root, m))
		return new_shared_etc(b->root, err);
	if (m->method == METHOD_BIND)
		return new_bind(m, source, err);
	if (m->method == METHOD_OVERLAY)
		return new_overlay(b, m, source, err);
	if (m->method == METHOD_COPY || (m->method == METHOD_SPLIT && mount_is_layered(m)))
		return private_mount_copy(b, m, source, err);
	return new_folder(b, m, err);
}

static int attach(const struct builder *b, const struct mount *m, int tree, struct error *err)
{
	AUTO_CLOSE int point = -1;

	if (!m->parent) {
		b->root->top = kernel_open(tree, "", O_PATH, 0);
		if (b->root->top < 0 || make_node(b->stage, "root", S_IFDIR) < 0 ||
		    kernel_attach(tree, b->stage, "root") < 0)
			return fail_errno(err, "cannot mount the new root");
		return 0;
	}
	point = kernel_open(b->root->top, m->inside, O_PATH, RESOLVE_IN_ROOT);
	if (point == -ENOENT)
		return fail(err, ENOENT,
			    "cannot mount on %s: it does not exist, and making it would change the "
			    "host's files or follow a symlink; create it, or choose another place "
			    "with \"->\"",
			    m->inside);
	if (point < 0 || kernel_attach(tree, point, "") < 0)
		return fail_errno(err, "cannot mount %s on %s", m->source ? m->source : "a folder",
				  m->inside);
	return 0;
}

/* The files and symlinks of a read-only tree that is split. */
static int fill_split(const struct root *root, const struct mount *m, int source, int dir,
		      struct error *err)
{
	AUTO_STRV struct strv names = { 0 };

	if (tree_list(source, &names) < 0)
		return fail_errno(err, "cannot list %s", m->source);
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *path = path_join(m->source, names.v[i]);
		AUTO_FREE char *inside = path_join(m->inside, names.v[i]);
		struct stat st;

		if (plan_find(root, inside) || mask_is_hidden(root, path) ||
		    (strcmp(m->inside, "/etc") == 0 && etc_is_written(names.v[i])) ||
		    host_is_kernel_tree(&root->host, path) ||
		    fstatat(source, names.v[i], &st, AT_SYMLINK_NOFOLLOW) < 0 ||
		    S_ISDIR(st.st_mode))
			continue;
		if (system_show(source, dir, names.v[i]) < 0)
			return fail_errno(err, "cannot bind %s", path);
	}
	return 0;
}

/* A bind cannot leave anything out, so what is hidden in it is covered with something empty. */
static int mask_hidden(const struct builder *b, const struct mount *m, int tree, struct error *err)
{
	AUTO_STRV struct strv hidden = { 0 };

	mask_hidden_in(b->root, m, &hidden);
	for (size_t i = 0; i < hidden.n; i++) {
		AUTO_CLOSE int point = kernel_open(tree, hidden.v[i], O_PATH, STRICTLY);
		AUTO_CLOSE int mask = -1;
		struct stat st;

		if (point == -ENOENT || point == -ENOTDIR || point == -EACCES)
			continue;
		if (point >= 0 && fstat(point, &st) == 0)
			mask = kernel_clone(b->stage,
					    S_ISDIR(st.st_mode) ? STAGE_EMPTY_FOLDER :
								  STAGE_EMPTY_FILE,
					    MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID);
		if (mask < 0 || kernel_attach(mask, point, "") < 0)
			return fail_errno(err, "cannot hide %s in %s", hidden.v[i], m->source);
	}
	return 0;
}

static int fill(const struct builder *b, const struct mount *m, int source, int tree,
		struct error *err)
{
	bool ours =
		m->method != METHOD_BIND && m->method != METHOD_OVERLAY && m->method != METHOD_LIST;
	int r = 0;

	if (m->method == METHOD_DEVICES)
		r = system_fill_dev(b->root, tree, err);
	else if (m->method == METHOD_LIST)
		r = system_fill_list(b->root, m, source, tree, err);
	else if (m->method == METHOD_SPLIT && !mount_is_layered(m))
		r = fill_split(b->root, m, source, tree, err);
	else if (m->method == METHOD_TMPFS && strcmp(m->inside, b->root->home) == 0 &&
		 (git_setup_write_home(b->root, tree) < 0 ||
		  home_write_terminfo(b->root, tree) < 0))
		return fail_errno(err, "cannot write your settings in %s", m->inside);
	if (r == 0 && ours && strcmp(m->inside, "/etc") == 0 &&
	    etc_write(b->root, m, m->method == METHOD_COPY ? tree : source, tree) < 0)
		return fail_errno(err, "cannot write to /etc");
	if (r == 0 && ours && mount_is_whole_root(m) && etc_write_below(b->root, m, tree, tree) < 0)
		return fail_errno(err, "cannot write to /etc");
	if (r == 0 && (m->method == METHOD_BIND || m->method == METHOD_LIST))
		r = mask_hidden(b, m, tree, err);
	return r;
}

/* Stops at a symlink or a mount, and leaves it to attach() to find the place or to complain. */
int build_make_point(int tree, const char *path, mode_t type)
{
	AUTO_FREE char *names = xstrdup(path);
	AUTO_CLOSE int dir = -1;
	char *rest = names, *name;

	while ((name = strsep(&rest, "/"))) {
		int at = dir < 0 ? tree : dir, next;
		int r = make_node(at, name, rest ? S_IFDIR : type);

		if (r < 0 && r != -EEXIST)
			return r;
		if (!rest)
			break;
		next = kernel_open(at, name, O_PATH | O_DIRECTORY, STRICTLY | RESOLVE_NO_XDEV);
		if (next < 0)
			break;
		replace_fd(&dir, next);
	}
	return 0;
}

int build_open_parent(int tree, const char *path, const char **name)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *folder = xstrndup(path, slash ? (size_t)(slash - path) : 0);
	int fd = kernel_open(tree, folder, O_PATH, STRICTLY);

	*name = slash ? slash + 1 : path;
	if (fd != -ENOENT)
		return fd;
	return build_make_point(tree, folder, S_IFDIR) ?:
							 kernel_open(tree, folder, O_PATH, STRICTLY);
}

static int make_points(const struct root *root, const struct mount *m, int tree, struct error *err)
{
	/* An overlay's skeleton has the mount points, and a bind must not be written to. */
	if (m->method == METHOD_OVERLAY || (m->method == METHOD_BIND && !m->create) ||
	    is_shared_etc(root, m))
		return 0;
	FOR_EACH_MOUNT(child, root)
		if (child->parent == m &&
		    build_make_point(tree, path_below(child->inside, m->inside),
				     child->st.st_mode) < 0)
			return fail_errno(err, "cannot make the mount point %s", child->inside);
	if ((m->method == METHOD_LIST || m->method == METHOD_TMPFS) && home_link(root, m, tree) < 0)
		return fail_errno(err, "cannot link %s to %s", root->home_name, root->home);
	return 0;
}

static int build_mount(const struct builder *b, struct mount *m, struct error *err)
{
	static const struct mount_attr read_only = {
		.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
	};
	AUTO_CLOSE int source = -1, tree = -1;
	int r;

	if (m->method == METHOD_KERNEL)
		return 0;
	if (m->source && !m->copied && (source = open_source(b, m, err)) < 0)
		return source;
	tree = new_tree(b, m, source, err);
	r = tree < 0 ? tree : attach(b, m, tree, err);
	if (r == 0)
		r = fill(b, m, source, tree, err);
	if (r == 0)
		r = make_points(b->root, m, tree, err);
	if (r < 0)
		return r;

	if (m->method == METHOD_DEVICES)
		r = system_seal_dev(b->root, tree);
	else if (m->access == ACCESS_SYSTEM || m->access == ACCESS_READ)
		r = kernel_set_mount(tree, &read_only);
	return r < 0 ? fail_errno(err, "cannot make %s read-only", m->inside) : 0;
}

static int save_baselines(const struct builder *b, struct error *err)
{
	int r = 0;

	FOR_EACH_MOUNT(m, b->root)
		if (r == 0 && mount_is_layered(m) && m->method != METHOD_OVERLAY &&
		    S_ISDIR(m->st.st_mode))
			r = baseline_save(b->layers, LAYER_NAME(m, ""), err);
	return r;
}

static int build_all(struct builder *b, struct error *err)
{
	struct root *root = b->root;
	int r = set_stage(b, err);

	for (size_t i = 0; r == 0 && i < root->n_mounts; i++) {
		r = build_mount(b, &root->mounts[i], err);
		root->result->methods[i] = root->mounts[i].method;
	}
	r = r ?: save_baselines(b, err);
	if (r == 0 && root->request.from)
		r = resume_build(root, err);
	return r < 0 ? r : manifest_write(root, b->layers, err);
}

int root_build(struct root *root, struct error *err)
{
	struct builder b = { .root = root, .stage = -1, .layers = -1, .owners = -1 };
	mode_t mask = umask(0);
	int r = build_all(&b, err);

	umask(mask);
	close_fd(&b.stage);
	close_fd(&b.layers);
	close_fd(&b.owners);
	root->result->built = r == 0;
	return r;
}

/* The mounts on it stay as they are. */
static long seal_top(int top)
{
	const struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	return syscall(SYS_mount_setattr, top, "", AT_EMPTY_PATH, &read_only, sizeof(read_only));
}

int root_enter(struct root *root, int proc, struct error *err)
{
	int r = system_mount_kernel(root->top, proc, err);

	if (r < 0)
		return r;
	if (root->request.policy->sandbox.read_only && seal_top(root->top) < 0)
		return fail_errno(err, "cannot make the root read-only");
	if (kernel_switch_root(root->top) < 0)
		return fail_errno(err, "cannot switch to the new root");
	if (chdir(root->cwd) < 0)
		return fail_errno(err, "cannot start in %s, inside the sandbox", root->cwd);
	return 0;
}
