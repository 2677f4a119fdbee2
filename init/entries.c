/* Links are followed as for any process in the sandbox, so no path can lead out of it. */
#include "protocol/entries.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "init/operations.h"

#define CHUNK 65536
#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static char chunk[CHUNK];

static int put_entry(const struct stat *st, const char *path, const char *target)
{
	const struct entry_header header = { S_ISREG(st->st_mode) ? (uint64_t)st->st_size : 0,
					     st->st_mtim.tv_sec,
					     (uint32_t)st->st_mtim.tv_nsec,
					     st->st_mode,
					     st->st_uid,
					     st->st_gid,
					     (uint32_t)strlen(path),
					     (uint32_t)strlen(target) };
	AUTO_BUF struct buf out = { 0 };

	if (header.path_len > ENTRY_PATH_MAX)
		return -ENAMETOOLONG;
	buf_add(&out, &header, sizeof(header));
	buf_printf(&out, "%s%s", path, target);
	return write_all(STDOUT_FILENO, out.data, out.len);
}

/* PATH. One header with no contents; a link's target is resolved. */
int entries_stat(char **argv, struct error *err)
{
	char target[PATH_MAX] = "";
	struct stat st;

	if (lstat(argv[0], &st) < 0)
		return fail_errno(err, "%s", argv[0]);
	/* After a failure it holds the path as far as it was resolved. */
	if (S_ISLNK(st.st_mode))
		(void)!realpath(argv[0], target);
	return put_entry(&st, ".", target);
}

/* Archiving */

struct archiving {
	const char *name;
	bool is_root;
	void *linked; /* a tree of struct linked */
	struct error *err;
};

struct linked {
	dev_t device;
	ino_t inode;
	char *path;
};

static int by_inode(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct linked, path));
}

/* The path under which this file has been written already, or NULL. */
static const char *earlier_path(struct archiving *a, const struct stat *st, const char *path)
{
	struct linked *file = xmalloc(sizeof(*file)), **found;

	*file = (struct linked){ st->st_dev, st->st_ino, xstrdup(path) };
	found = allocated(tsearch(file, &a->linked, by_inode));
	if (*found == file)
		return NULL;
	free(file->path);
	free(file);
	return (*found)->path;
}

/* A file that shrinks meanwhile is padded, since its size has gone out. */
static int put_contents(int fd, uint64_t size)
{
	int r = 0;

	for (ssize_t n; r == 0 && size > 0; size -= (uint64_t)n) {
		if ((n = read(fd, chunk, MIN(size, CHUNK))) < 0)
			return -errno;
		if (n == 0)
			memset(chunk, 0, (size_t)(n = (ssize_t)MIN(size, CHUNK)));
		r = write_all(STDOUT_FILENO, chunk, (size_t)n);
	}
	return r;
}

static int put_file(struct archiving *a, int dir, const char *name, struct stat st,
		    const char *path)
{
	AUTO_CLOSE int fd = -1;
	char target[PATH_MAX] = "";
	const char *earlier;

	if (S_ISLNK(st.st_mode) && readlinkat(dir, name, target, ENTRY_PATH_MAX) < 0)
		return -errno;
	if (S_ISLNK(st.st_mode) || S_ISDIR(st.st_mode) || S_ISFIFO(st.st_mode))
		return put_entry(&st, path, target);
	if (!S_ISREG(st.st_mode))
		return 0;
	if ((fd = openat(dir, name, O_RDONLY | OPEN_FLAGS)) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (st.st_nlink > 1 && (earlier = earlier_path(a, &st, path))) {
		st.st_mode &= ~(mode_t)S_IFMT;
		return put_entry(&st, path, earlier);
	}
	return put_entry(&st, path, "") ?: put_contents(fd, (uint64_t)st.st_size);
}

static int visit(const struct tree_entry *entry, void *arg)
{
	struct archiving *a = arg;
	AUTO_FREE char *path = *a->name ? path_join(a->name, entry->path) : xstrdup(entry->path);
	int r = put_file(a, entry->dir, entry->name, entry->st, path);

	if (r < 0)
		return fail(a->err, -r, "%s: %s", path, strerror(-r));
	if (a->is_root && (strcmp(entry->path, "proc") == 0 || strcmp(entry->path, "sys") == 0 ||
			   strcmp(entry->path, "dev") == 0))
		return TREE_SKIP;
	return 0;
}

/* PATH NAME. PATH goes by NAME in the stream; if that is empty, only what is in it goes. */
int entries_archive(char **argv, struct error *err)
{
	struct archiving a = { .name = argv[1], .err = err };
	struct stat st, root;
	int r;

	if (lstat(argv[0], &st) < 0 || stat("/", &root) < 0)
		return fail_errno(err, "%s", argv[0]);
	a.is_root = st.st_dev == root.st_dev && st.st_ino == root.st_ino;
	if (*a.name && (r = put_file(&a, AT_FDCWD, argv[0], st, a.name)) < 0)
		return fail(err, -r, "%s: %s", argv[0], strerror(-r));
	if (S_ISDIR(st.st_mode) &&
	    (r = tree_walk(AT_FDCWD, argv[0], -1, &(struct tree_visitor){ .visit = visit }, &a,
			   err)) < 0)
		return r;
	return put_entry(&(struct stat){ 0 }, "", "");
}

/* Extracting. These set errno when they fail. */

struct received {
	struct entry_header header;
	char path[ENTRY_PATH_MAX + 1], target[ENTRY_PATH_MAX + 1];
};

static int get(void *bytes, size_t len)
{
	for (ssize_t n, done = 0; (size_t)done < len; done += n)
		if ((n = read(STDIN_FILENO, (char *)bytes + done, len - (size_t)done)) <= 0)
			return -(errno = EPIPE);
	return 0;
}

static int get_entry(struct received *e)
{
	const struct entry_header *h = &e->header;

	if (get(&e->header, sizeof(e->header)) < 0)
		return -1;
	if (h->path_len > ENTRY_PATH_MAX || h->target_len > ENTRY_PATH_MAX)
		return -(errno = EBADMSG);
	e->path[h->path_len] = e->target[h->target_len] = '\0';
	return get(e->path, h->path_len) ?: get(e->target, h->target_len);
}

static int make_parents(const char *path)
{
	for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
		AUTO_FREE char *folder = xstrndup(path, (size_t)(slash - path));

		if (access(folder, F_OK) < 0 &&
		    (mkdir(folder, 0755) < 0 || chmod(folder, 0755) < 0))
			return -1;
	}
	return 0;
}

int entries_make_folders(const char *path)
{
	AUTO_FREE char *with_slash = xasprintf("%s/", path);

	return make_parents(with_slash);
}

static int make_file(const struct received *e)
{
	AUTO_CLOSE int fd = open(e->path, O_WRONLY | O_CREAT | O_TRUNC | OPEN_FLAGS, 0600);

	for (uint64_t left = e->header.size, n; fd >= 0 && left > 0; left -= n)
		if (get(chunk, n = MIN(left, CHUNK)) < 0 || write_all(fd, chunk, n) < 0)
			return -1;
	return fd < 0 ? -1 : close(take_fd(&fd));
}

static int make(const struct received *e)
{
	switch (e->header.mode & S_IFMT) {
	case S_IFREG:
		return make_file(e);
	case S_IFDIR:
		return mkdir(e->path, 0700) < 0 && errno != EEXIST ? -1 : 0;
	case S_IFLNK:
		return symlink(e->target, e->path);
	case S_IFIFO:
		return mkfifo(e->path, 0600);
	case 0:
		return link(e->target, e->path);
	}
	return -(errno = EBADMSG);
}

/* A file that is a mount cannot be removed, and is written in place. */
static int make_room(const struct received *e, bool keep_kinds)
{
	const bool is_folder = S_ISDIR(e->header.mode);
	struct stat st;

	if (lstat(e->path, &st) < 0)
		return make_parents(e->path);
	if (keep_kinds && S_ISDIR(st.st_mode) != is_folder)
		return -(errno = is_folder ? ENOTDIR : EISDIR);
	if (!S_ISDIR(st.st_mode))
		return unlink(e->path) < 0 && errno != EBUSY ? -1 : 0;
	return is_folder ? 0 : -(errno = -tree_remove(AT_FDCWD, e->path, NULL));
}

static void set_time(const char *path, const struct entry_header *h)
{
	const struct timespec times[] = { { h->mtime, h->mtime_ns }, { h->mtime, h->mtime_ns } };

	(void)utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

/* An owner that the sandbox does not have leaves the file ours, and so not setuid. */
static int set_metadata(const struct received *e)
{
	const struct entry_header *h = &e->header;
	const mode_t kept = lchown(e->path, h->uid, h->gid) == 0 ? ALLPERMS : ACCESSPERMS | S_ISVTX;

	set_time(e->path, h);
	return S_ISLNK(h->mode) ? 0 : chmod(e->path, h->mode & kept);
}

/* FOLDER keep|replace [OWNER]. With `keep`, no folder replaces a file, nor a file a folder. */
int entries_extract(char **argv, struct error *err)
{
	AUTO_FREE struct entry_header *folder_headers = NULL;
	AUTO_STRV struct strv folders = { 0 }, env = { 0 };
	static struct received e;
	struct user owner;
	size_t n = 0;

	if (chdir(argv[0]) < 0)
		return fail_errno(err, "%s", argv[0]);
	if (argv[2] && user_find(argv[2], &owner, &env) < 0)
		return fail(err, EINVAL, "no user '%s' in /etc/passwd", argv[2]);
	for (;;) {
		if (get_entry(&e) < 0)
			return fail_errno(err, "the copy was cut short");
		if (e.header.path_len == 0)
			break;
		if (argv[2]) {
			e.header.uid = owner.uid;
			e.header.gid = owner.gid;
		}
		if (make_room(&e, strcmp(argv[1], "keep") == 0) < 0 || make(&e) < 0 ||
		    (e.header.mode & S_IFMT && set_metadata(&e) < 0))
			return fail_errno(err, "cannot write %s in %s", e.path, argv[0]);
		if (S_ISDIR(e.header.mode)) {
			ARRAY_PUSH(folder_headers, n, e.header);
			strv_push(&folders, e.path);
		}
	}
	while (n-- > 0)
		set_time(folders.v[n], &folder_headers[n]);
	return 0;
}
