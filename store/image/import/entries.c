/*
 * All files have one owner, who can always read them and write to their folders. Devices, setuid
 * and setgid bits, and extended attributes (among them the overlay's own) are left out.
 */
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/image/import/unpack.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define OPEN_FOLDER (O_PATH | O_DIRECTORY)

struct entries {
	const struct unpack *u;
	struct archive *tar;
	json_t *made;  /* each path of this archive and the folders above it; a folder's time */
	json_t *swept; /* the folders that hold nothing of an earlier layer any more */
};

/* Without ".", and without "/" at either end. NULL for one that has "..", or is too long. */
static char *clean_path(const char *path)
{
	AUTO_FREE char *names = xstrdup(path);
	AUTO_BUF struct buf clean = { 0 };
	char *rest = names, *name;

	while ((name = strsep(&rest, "/"))) {
		if (strcmp(name, "..") == 0 || clean.len + strlen(name) + 1 >= PATH_MAX)
			return NULL;
		if (*name && strcmp(name, ".") != 0)
			buf_printf(&clean, "%s%s", clean.len ? "/" : "", name);
	}
	return buf_take(&clean);
}

static const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static char *folder_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return xstrndup(path, slash ? (size_t)(slash - path) : 0);
}

int unpack_folder(int top, const char *path)
{
	AUTO_CLOSE int dir = kernel_open(top, path, OPEN_FOLDER, RESOLVE_IN_ROOT);

	if (dir != -ENOENT)
		return take_fd(&dir);
	dir = kernel_open(top, "", O_PATH, 0);
	for (const char *name = path; dir >= 0 && *(name += strspn(name, "/"));) {
		size_t len = strcspn(name, "/");
		AUTO_FREE char *so_far = xstrndup(path, (size_t)(name - path) + len);

		if (mkdirat(dir, last_name(so_far), 0755) < 0 && errno != EEXIST)
			return -errno;
		replace_fd(&dir, kernel_open(top, so_far, OPEN_FOLDER, RESOLVE_IN_ROOT));
		name += len;
	}
	return take_fd(&dir);
}

static void note(json_t *made, const char *path, json_t *value)
{
	AUTO_FREE char *above = xstrdup(path);

	json_object_set_new_nocheck(made, path, value);
	for (char *slash; (slash = strrchr(above, '/'));) {
		*slash = '\0';
		if (json_object_get(made, above))
			break;
		json_object_set_new_nocheck(made, above, json_null());
	}
}

struct sweep {
	const struct entries *entries;
	const char *folder;
};

static int sweep_entry(const struct tree_entry *entry, void *arg)
{
	const struct sweep *s = arg;
	AUTO_FREE char *path =
		*s->folder ? path_join(s->folder, entry->path) : xstrdup(entry->path);

	if (!json_object_get(s->entries->made, path))
		return tree_remove(entry->dir, entry->name, NULL) ?: TREE_SKIP;
	if (json_object_get(s->entries->swept, path))
		return TREE_SKIP;
	if (S_ISDIR(entry->st.st_mode))
		json_object_set_new_nocheck(s->entries->swept, path, json_true());
	return 0;
}

/* No folder is walked twice, however many whiteouts name it or those above it. */
static int sweep(const struct entries *e, int dir, const char *name, const char *folder,
		 struct error *err)
{
	static const struct tree_visitor sweeper = { .visit = sweep_entry };

	if (json_object_get(e->swept, folder))
		return 0;
	json_object_set_new_nocheck(e->swept, folder, json_true());
	return tree_walk(dir, name, -1, &sweeper, &(struct sweep){ e, folder }, err);
}

/* A whiteout hides only what earlier layers made, wherever it stands in its own. */
static int white_out(const struct entries *e, int dir, const char *path, struct error *err)
{
	AUTO_FREE char *folder = folder_of(path), *victim = NULL;
	const char *name = last_name(path) + strlen(WHITEOUT);
	struct stat st;

	if (strcmp(last_name(path), OPAQUE) == 0)
		return sweep(e, dir, ".", folder, err);
	if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return fail(err, EBADMSG, "a whiteout must name an entry of its folder");
	victim = *folder ? path_join(folder, name) : xstrdup(name);
	if (!json_object_get(e->made, victim))
		return tree_remove(dir, name, err);
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode))
		return 0;
	return sweep(e, dir, name, victim, err);
}

static int make_folder(int dir, const char *name, mode_t mode, struct error *err)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode)) {
		(void)unlinkat(dir, name, 0);
		if (mkdirat(dir, name, 0700) < 0)
			return fail_errno(err, "cannot make it");
	}
	if (fchmodat(dir, name, (mode & (ACCESSPERMS | S_ISVTX)) | S_IRWXU, 0) < 0)
		return fail_errno(err, "cannot set its mode");
	return 0;
}

static int make_hard_link(int top, const char *target, int dir, const char *name, struct error *err)
{
	AUTO_FREE char *path = clean_path(target), *folder = path ? folder_of(path) : NULL;
	AUTO_CLOSE int from = path ? kernel_open(top, folder, OPEN_FOLDER, RESOLVE_IN_ROOT) : -1;

	if (from < 0 || linkat(from, last_name(path), dir, name, 0) < 0)
		return fail(err, EBADMSG,
			    "it is a hard link to %.200s, which is not a file of the image",
			    target);
	return 0;
}

static int make_other(const struct entries *e, struct archive_entry *entry, const char *path,
		      int dir, struct error *err)
{
	const char *name = last_name(path);
	mode_t type = archive_entry_filetype(entry);
	int r = tree_remove(dir, name, err);

	if (r < 0)
		return r;
	if (archive_entry_hardlink(entry))
		return make_hard_link(e->u->top, archive_entry_hardlink(entry), dir, name, err);
	if (type == AE_IFREG)
		return unpack_content(e->u, e->tar, entry, path, dir, name, err);
	if (type == AE_IFLNK)
		r = symlinkat(archive_entry_symlink(entry) ?: "", dir, name);
	else if (type == AE_IFIFO)
		r = mkfifoat(dir, name, (archive_entry_perm(entry) & ACCESSPERMS) | S_IRUSR);
	return r < 0 ? fail_errno(err, "cannot make it") : 0;
}

static int take_entry(const struct entries *e, struct archive_entry *entry, struct error *err)
{
	AUTO_FREE char *path = clean_path(archive_entry_pathname(entry)), *folder = NULL;
	bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
	AUTO_CLOSE int dir = -1;

	if (!path)
		return fail(err, EBADMSG, "its path has \"..\" in it, or is too long");
	if (!*path)
		return 0;
	folder = folder_of(path);
	dir = unpack_folder(e->u->top, folder);
	if (e->u->layer && text_after(last_name(path), WHITEOUT))
		return dir < 0 ? 0 : white_out(e, dir, path, err);
	if (dir < 0)
		return fail(err, -dir, "cannot open its folder: %s", strerror(-dir));
	note(e->made, path, is_folder ? json_integer(archive_entry_mtime(entry)) : json_null());
	return is_folder ? make_folder(dir, last_name(path), archive_entry_perm(entry), err) :
			   make_other(e, entry, path, dir, err);
}

/* Last, since each entry that is made in a folder changes its time. */
static void set_folder_times(const struct entries *e)
{
	const char *path;
	json_t *time;

	json_object_foreach(e->made, path, time) {
		const struct timespec when = { .tv_sec = json_integer_value(time) };
		AUTO_CLOSE int fd = -1;

		if (json_is_integer(time) &&
		    (fd = kernel_open(e->u->top, path, O_RDONLY | O_DIRECTORY, RESOLVE_IN_ROOT)) >=
			    0)
			(void)futimens(fd, (struct timespec[]){ when, when });
	}
}

int unpack_entries(const struct unpack *u, struct archive *tar, struct error *err)
{
	AUTO_JSON json_t *made = json_object(), *swept = json_object();
	const struct entries e = { u, tar, made, swept };
	struct archive_entry *entry;
	int status;

	/* A name outside ASCII draws a warning, and keeps its bytes. */
	while ((status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF) {
		int r;

		if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) ||
		    !archive_entry_pathname(entry))
			return unpack_fail(tar, err);
		r = take_entry(&e, entry, err);
		if (r < 0) {
			error_prefix(err, "%.200s", archive_entry_pathname(entry));
			return r;
		}
		progress_add(u->progress, 1, 0);
	}
	set_folder_times(&e);
	return 0;
}
