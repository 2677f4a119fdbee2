/*
 * Overlays and copies. An overlay has up to four layers:
 *
 *   RUN/files/ID   what the agent writes, if it may
 *   the skeleton   on tmpfs: a whiteout for each hidden path, and mount points the source lacks
 *   the owners     of an image with many users: see owners_layer.h
 *   the source
 *
 * So nothing of ours is in the agent's layer, and a hidden file is absent rather than covered.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "overlay/mount/build.h"
#include "overlay/mount/mask.h"

#define OPEN_FOLDER (O_PATH | O_DIRECTORY | O_NOFOLLOW)
#define WHITEOUT S_IFCHR

static int open_new_folder(int dir, const char *name, mode_t mode)
{
	if (mkdirat(dir, name, mode & ALLPERMS) < 0 && errno != EEXIST)
		return -errno;
	return kernel_open(dir, name, OPEN_FOLDER, 0);
}

/*
 * Makes a node at `path` in the skeleton. The folders on the way take the modes of the source's,
 * since the overlay shows those of the higher layer.
 */
static int add_to_skeleton(int skeleton, int source, const char *path, mode_t type)
{
	AUTO_FREE char *names = xstrdup(path);
	AUTO_CLOSE int dir = kernel_open(skeleton, "", O_PATH, 0);
	char *name = names, *slash;
	struct stat st;

	for (; dir >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
		*slash = '\0';
		if (fstatat(source, names, &st, AT_SYMLINK_NOFOLLOW) < 0)
			st.st_mode = 0755;
		replace_fd(&dir, open_new_folder(dir, name, st.st_mode));
		*slash = '/';
	}
	if (dir < 0)
		return dir == -ENOTDIR ? 0 : dir; /* a folder above it is hidden already */
	if ((S_ISDIR(type) ? mkdirat(dir, name, 0755) : mknodat(dir, name, type | 0644, 0)) == 0)
		return 0;
	return errno == EEXIST ? 0 : -errno;
}

static int look_up(int source, const char *path)
{
	AUTO_CLOSE int fd = kernel_open(source, path, O_PATH | O_NOFOLLOW,
					RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

	return fd < 0 ? fd : 0;
}

/* Whether the folder that holds the path exists. If so, a file that turns up later is hidden too.
 */
static bool has_folder_of(int source, const char *path)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *folder = xasprintf("%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
	int r = look_up(source, folder);

	return r != -ENOENT && r != -ENOTDIR && r != -EACCES;
}

/* Returns how many things it put there. */
static int fill_skeleton(const struct root *root, const struct mount *m, int source, int skeleton)
{
	AUTO_STRV struct strv hidden = { 0 };
	int count = 0, r = 0;

	mask_hidden_in(root, m, &hidden);
	for (size_t i = 0; r == 0 && i < hidden.n; i++) {
		if (has_folder_of(source, hidden.v[i])) {
			r = add_to_skeleton(skeleton, source, hidden.v[i], WHITEOUT);
			count++;
		}
	}
	FOR_EACH_MOUNT(child, root) {
		const char *path = child->parent == m ? path_below(child->inside, m->inside) : NULL;

		if (r == 0 && path && look_up(source, path) == -ENOENT) {
			r = add_to_skeleton(skeleton, source, path,
					    S_ISDIR(child->st.st_mode) ? S_IFDIR : S_IFREG);
			count++;
		}
	}
	for (size_t i = 0; r == 0 && i < root->git.n_indexes; i++) {
		const char *path = git_setup_index_in(&root->git.indexes[i], m);

		if (path) {
			r = add_to_skeleton(skeleton, source, path, S_IFREG) ?:
				    git_setup_write_index(&root->git.indexes[i], skeleton, path);
			count++;
		}
	}
	if (r == 0 && strcmp(m->inside, "/etc") == 0) {
		r = etc_write(root, m, source, skeleton);
		count++;
	}
	if (r == 0 && mount_is_whole_root(m)) {
		r = etc_write_below(root, m, source, skeleton);
		count++;
	}
	return r < 0 ? r : count;
}

static int mount_read_only(const char *lower)
{
	const struct kernel_option options[] = { { "lowerdir", lower },
						 { "userxattr", NULL },
						 { 0 } };

	return kernel_new_mount("overlay", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

/* A folder shows the owner, mode and group that it has in the highest layer. */
static int imitate(int dir, const char *name, const struct stat *st)
{
	if (fchownat(dir, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (S_ISDIR(st->st_mode) && fchmodat(dir, name, st->st_mode & ALLPERMS, 0) < 0))
		return -errno;
	return 0;
}

/* The twin is the layer of owners. Whatever that lacks is root's. */
static int own_bone(const struct tree_entry *entry, void *arg)
{
	struct stat st;

	if (entry->twin < 0 || fstatat(entry->twin, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISDIR(st.st_mode) || !S_ISDIR(entry->st.st_mode))
		st = (struct stat){ .st_mode = entry->st.st_mode };
	return imitate(entry->dir, entry->name, &st);
}

/* Keeps our own layers from hiding the owners of the folders that they have too. */
static int show_owners(const struct builder *b, const struct mount *m, int skeleton, int owners)
{
	static const struct tree_visitor visitor = { .visit = own_bone };
	AUTO_CLOSE int upper = -1;
	struct stat st;

	if (fstat(owners, &st) < 0 ||
	    (mount_is_layered(m) &&
	     (upper = open_new_folder(b->layers, LAYER_NAME(m, ""), st.st_mode)) < 0))
		return -errno;
	return imitate(upper < 0 ? skeleton : upper, ".", &st) ?:
		       tree_walk(skeleton, ".", owners, &visitor, NULL, NULL);
}

/* The mount's part of the layer of owners; -ENOENT if it has none. */
static int open_owners(const struct builder *b, const struct mount *m)
{
	const char *path = b->owners < 0 ? NULL : users_image_path(b->root, m);

	return path ? kernel_open(b->owners, path, OPEN_FOLDER,
				  RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS) :
		      -ENOENT;
}

static int mount_writable(const struct builder *b, const struct mount *m, const char *lower)
{
	AUTO_CLOSE int upper = open_new_folder(b->layers, LAYER_NAME(m, ""), m->st.st_mode);
	AUTO_CLOSE int work = open_new_folder(b->layers, LAYER_NAME(m, ".work"), 0700);
	AUTO_CLOSE int tree = -1;
	const struct kernel_option options[] = {
		{ "lowerdir", lower },
		{ "upperdir", FD_PATH(upper) },
		{ "workdir", FD_PATH(work) },
		{ "userxattr", NULL },
		{ "volatile", NULL }, /* or unmounting waits for all writes to the state's disk */
		{ 0 },
	};
	struct statvfs fs;

	if (upper < 0 || work < 0)
		return upper < 0 ? upper : work;
	/* The kernel mounts without these, and leaves an overlay that fails later. */
	if (getxattr(FD_PATH(work), "user.overlay.opaque", NULL, 0) < 0 && errno != ENODATA)
		return -errno;
	tree = kernel_new_mount("overlay", options, mount_attributes(b->root, m->access));
	if (tree >= 0 && fstatvfs(tree, &fs) == 0 && (fs.f_flag & ST_RDONLY))
		return -EROFS;
	return take_fd(&tree);
}

int private_mount_overlay(const struct builder *b, const struct mount *m, int source)
{
	AUTO_CLOSE int skeleton =
		open_new_folder(b->stage, LAYER_NAME(m, ".skeleton"), m->st.st_mode);
	int bones = skeleton < 0 ? skeleton : fill_skeleton(b->root, m, source, skeleton);
	AUTO_CLOSE int owners = open_owners(b, m);
	AUTO_FREE char *lower = NULL;
	int r;

	if (bones < 0 || (owners < 0 && owners != -ENOENT))
		return bones < 0 ? bones : owners;
	if (owners >= 0 && (r = show_owners(b, m, skeleton, owners)) < 0)
		return r;
	if (owners >= 0)
		lower = xasprintf("%s:%s:%s", FD_PATH(skeleton), FD_PATH(owners), FD_PATH(source));
	else if (bones > 0)
		lower = xasprintf("%s:%s", FD_PATH(skeleton), FD_PATH(source));
	else if (mount_is_layered(m))
		lower = xstrdup(FD_PATH(source));
	else /* an overlay needs two layers; look-ups that succeed never reach this one */
		lower = xasprintf("%s:%s", FD_PATH(source), FD_PATH(skeleton));
	return mount_is_layered(m) ? mount_writable(b, m, lower) : mount_read_only(lower);
}

static int replace_indexes(const struct builder *b, const struct mount *m, struct error *err)
{
	const struct git_setup *git = &b->root->git;

	for (size_t i = 0; i < git->n_indexes; i++) {
		const char *rest = git_setup_index_in(&git->indexes[i], m);
		AUTO_FREE char *path = rest ? path_join(LAYER_NAME(m, ""), rest) : NULL;

		if (path && git_setup_write_index(&git->indexes[i], b->layers, path) < 0)
			return fail_errno(err, "cannot write %s", rest);
	}
	return 0;
}

int private_mount_copy(const struct builder *b, const struct mount *m, int source,
		       struct error *err)
{
	AUTO_STRV struct strv hidden = { 0 };
	const struct tree_copy_options options = {
		.omit = &hidden,
		.label = m->source,
		.shallow = m->method == METHOD_SPLIT,
	};
	const char *name = LAYER_NAME(m, "");
	int r = 0;

	mask_hidden_in(b->root, m, &hidden);
	if (!m->copied) {
		r = tree_remove(b->layers, name, err); /* of an overlay that failed */
		if (r == 0)
			r = tree_copy(source, b->layers, name, &options, err);
	}
	r = r ?: replace_indexes(b, m, err);
	if (r < 0) {
		error_prefix(err, "cannot copy %s", m->source);
		return r;
	}
	r = kernel_clone(b->layers, name, mount_attributes(b->root, m->access));
	return r < 0 ? fail_errno(err, "cannot bind the copy of %s", m->source) : r;
}
