/* Writes the sandbox's /etc as the survey describes it. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "overlay/mount/build.h"

#define STRICTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)
#define FILE_MAX (16 << 20)

/* Whether any user may reach the path. Root could, where the agent cannot. */
static bool is_within_reach(int etc, const char *path)
{
	AUTO_FREE char *folder = xstrdup(path);
	struct stat st;

	for (char *slash; (slash = strrchr(folder, '/'));) {
		*slash = '\0';
		if (fstatat(etc, folder, &st, 0) < 0 || !(st.st_mode & S_IXOTH))
			return false;
	}
	return true;
}

/* With `md5`, only if the file has that digest. What is unreadable or gone is passed over. */
static int copy_file(int etc, int dir, const char *path, const char *md5)
{
	AUTO_CLOSE int from = kernel_open(etc, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, STRICTLY);
	AUTO_CLOSE int parent = -1, to = -1;
	AUTO_BUF struct buf text = { 0 };
	const char *name;
	struct stat st;

	if (from == -ENOENT || from == -EACCES || from == -ELOOP || from == -ENOTDIR)
		return 0;
	if (from < 0 || fstat(from, &st) < 0)
		return -errno;
	if (!S_ISREG(st.st_mode) || !(st.st_mode & S_IROTH) || st.st_size > FILE_MAX)
		return 0;
	if (read_all(from, FILE_MAX, &text) < 0)
		return -errno;
	if (md5 && !(is_within_reach(etc, path) && system_package_text_is_public(md5, &text)))
		return 0;
	parent = build_open_parent(dir, path, &name);
	if (parent < 0)
		return parent;
	to = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, st.st_mode & 0755);
	if (to < 0)
		return errno == EEXIST ? 0 : -errno;
	if (write_all(to, text.data, text.len) < 0 ||
	    futimens(to, (struct timespec[]){ st.st_atim, st.st_mtim }) < 0)
		return -errno;
	return 0;
}

static int copy_entry(int etc, int dir, const char *path)
{
	char target[PATH_MAX] = "";
	AUTO_CLOSE int parent = -1;
	const char *name;
	struct stat st;

	if (fstatat(etc, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (S_ISDIR(st.st_mode))
		return build_make_point(dir, path, S_IFDIR);
	if (!S_ISLNK(st.st_mode))
		return copy_file(etc, dir, path, NULL);
	parent = build_open_parent(dir, path, &name);
	if (parent < 0 || readlinkat(etc, path, target, sizeof(target) - 1) < 0 ||
	    symlinkat(target, parent, name) < 0)
		return -errno;
	return 0;
}

static bool is_bound(const struct system_files *files, const char *path)
{
	for (size_t i = 0; i < files->bound.n; i++)
		if (path_below(path, files->bound.v[i]))
			return true;
	return false;
}

static int copy_packaged(const struct system_files *files, int etc, int dir, const char *entry)
{
	size_t len = strlen(entry) - SYSTEM_MD5_HEX - 1;
	AUTO_FREE char *path = xstrndup(entry, len);

	return is_bound(files, path) ?
		       0 :
		       copy_file(etc, dir, path_below(path, "/etc"), entry + len + 1);
}

int system_tree_write(const struct root *root, int dir)
{
	const struct system_files *files = &root->system;
	const struct mount *m = plan_find(root, "/etc");
	AUTO_CLOSE int etc = kernel_open(AT_FDCWD, "/etc", O_PATH | O_DIRECTORY, 0);
	int r = MIN(etc, 0);

	for (size_t i = 0; r == 0 && i < files->copied.n; i++)
		r = copy_entry(etc, dir, path_below(files->copied.v[i], "/etc"));
	for (size_t i = 0; r == 0 && i < files->packaged.n; i++)
		r = copy_packaged(files, etc, dir, files->packaged.v[i]);
	for (size_t i = 0; r == 0 && i < files->bound.n; i++)
		if (path_below(files->bound.v[i], "/etc"))
			r = build_make_point(dir, path_below(files->bound.v[i], "/etc"), S_IFDIR);
	FOR_EACH_MOUNT(child, root)
		if (r == 0 && child->parent == m)
			r = build_make_point(dir, path_below(child->inside, "/etc"),
					     child->st.st_mode);
	r = r ?: etc_write(root, m, etc, dir);
	if (r == 0 && symlinkat(".." MACHINE_ID_PATH, dir, "machine-id") < 0 && errno != EEXIST)
		return -errno;
	return r;
}

int system_tree_bind(const struct root *root, bool etc, int dir, struct error *err)
{
	for (size_t i = 0; i < root->system.bound.n; i++) {
		const char *path = root->system.bound.v[i], *rest = path_below(path, "/etc");
		AUTO_CLOSE int tree = -1;

		if (etc != (rest != NULL))
			continue;
		tree = kernel_clone(AT_FDCWD, path, 0);
		if (tree == -ENOENT || tree == -EACCES)
			continue;
		if (tree < 0 || (!etc && build_make_point(dir, path + 1, S_IFDIR) < 0) ||
		    kernel_attach(tree, dir, rest ?: path + 1) < 0)
			return fail_errno(err, "cannot bind %s", path);
	}
	return 0;
}

bool system_files_show(const struct system_files *files, const char *path)
{
	const char *rest = path_below(path, "/etc");
	AUTO_FREE char *copy = rest && files->tree ? path_join(files->tree, rest) : NULL;
	struct stat st;

	return is_bound(files, path) || strv_contains(&files->copied, path) ||
	       (copy && lstat(copy, &st) == 0);
}
