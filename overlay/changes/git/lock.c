#include "overlay/changes/git/lock.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/text.h"
#include "base/tree.h"

#define OURS S_ISVTX
#define WAIT_STEP_US 20000
#define WAIT_STEPS 150

/* A new entry gets its folder's owner and rights, which a shared repository relies on. */
static void take_after(int fd, int dir, mode_t mask, mode_t extra)
{
	struct stat st;

	if (fstat(dir, &st) < 0)
		return;
	if (geteuid() == 0)
		(void)!fchown(fd, st.st_uid, st.st_gid);
	(void)fchmod(fd, (st.st_mode & mask) | extra);
}

static int open_or_make_folder(int top, const char *path, const char **name)
{
	AUTO_CLOSE int dir = kernel_open(top, ".", O_RDONLY | O_DIRECTORY, 0);

	for (const char *slash; dir >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
		AUTO_FREE char *part = xstrndup(path, (size_t)(slash - path));
		const bool made = mkdirat(dir, part, 0777) == 0;
		int next = kernel_open(dir, part, O_RDONLY | O_DIRECTORY,
				       RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

		if (made && next >= 0)
			take_after(next, dir, ACCESSPERMS | S_ISGID, 0);
		replace_fd(&dir, next);
	}
	*name = path;
	return take_fd(&dir);
}

static bool is_ours(const struct stat *st)
{
	return S_ISREG(st->st_mode) && (st->st_mode & OURS);
}

static int refuse(const char *path, struct error *err)
{
	return fail(err, EBUSY,
		    "git is at work in the repository, or has crashed and left %.300s.lock; let it "
		    "finish, or remove that file",
		    path);
}

int lock_await(int top, const char *path, struct error *err)
{
	AUTO_FREE char *name = xasprintf("%s.lock", path);
	struct stat st;

	for (int step = 0; fstatat(top, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && !is_ours(&st);
	     step++) {
		if (step == WAIT_STEPS)
			return refuse(path, err);
		(void)usleep(WAIT_STEP_US);
	}
	return 0;
}

int lock_take(struct lock *lock, int top, const char *path, struct error *err)
{
	const char *name = path;

	for (int step = 0; step < WAIT_STEPS; step++) {
		struct stat st;

		/* Git removes the folders of refs once they are empty, so it is found each time. */
		lock_release(lock);
		lock->dir = open_or_make_folder(top, path, &name);
		lock->name = xstrdup(name);
		lock->lock_name = xasprintf("%s.lock", name);
		if (lock->dir >= 0)
			lock->fd = openat(lock->dir, lock->lock_name,
					  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666 | OURS);
		if (lock->fd >= 0) {
			take_after(lock->fd, lock->dir, DEFFILEMODE, OURS);
			return 0;
		}
		if (errno != EEXIST && errno != ENOENT)
			return fail_errno(err, "cannot lock git's %.300s", path);
		if (fstatat(lock->dir, lock->lock_name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !is_ours(&st) || unlinkat(lock->dir, lock->lock_name, 0) < 0)
			(void)usleep(WAIT_STEP_US);
	}
	return refuse(path, err);
}

int lock_write(struct lock *lock, const void *bytes, size_t len, struct error *err)
{
	if (write_all(lock->fd, bytes, len) < 0 || fsync(lock->fd) < 0)
		return fail_errno(err, "cannot write git's %.300s", lock->name);
	return 0;
}

int lock_rename(struct lock *lock, const char *name, struct error *err)
{
	/* A ref may take the place of the empty folder that others have left. */
	if (renameat(lock->dir, lock->lock_name, lock->dir, name) < 0 &&
	    (errno != EISDIR || unlinkat(lock->dir, name, AT_REMOVEDIR) < 0 ||
	     renameat(lock->dir, lock->lock_name, lock->dir, name) < 0))
		return fail_errno(err, "cannot write git's %.300s", name);
	take_after(lock->fd, lock->dir, DEFFILEMODE, 0);
	close_fd(&lock->fd);
	return fsync(lock->dir) < 0 && errno != EINVAL ?
		       fail_errno(err, "cannot sync git's %.300s", name) :
		       0;
}

int lock_commit(struct lock *lock, const void *bytes, size_t len, struct error *err)
{
	return lock_write(lock, bytes, len, err) ?: lock_rename(lock, lock->name, err);
}

void lock_release(struct lock *lock)
{
	if (lock->fd >= 0)
		(void)unlinkat(lock->dir, lock->lock_name, 0);
	close_fd(&lock->fd);
	close_fd(&lock->dir);
	free(take_ptr(lock->name));
	free(take_ptr(lock->lock_name));
}

static int remove_if_stale(const struct tree_entry *entry, void *arg)
{
	if (is_ours(&entry->st) && text_ends_with(entry->name, ".lock"))
		(void)unlinkat(entry->dir, entry->name, 0);
	return entry->depth > 1 || !strcmp(entry->name, "refs") ||
			       !strcmp(entry->name, "worktrees") ?
		       0 :
		       TREE_SKIP;
}

void lock_remove_stale(int top)
{
	static const struct tree_visitor visitor = { .visit = remove_if_stale };

	(void)!tree_walk(top, ".", -1, &visitor, NULL, NULL);
}

bool lock_start_log(int top, const char *path, const void *bytes, size_t len)
{
	const char *name;
	AUTO_CLOSE int dir = open_or_make_folder(top, path, &name), fd = -1;

	(void)unlinkat(dir, name, AT_REMOVEDIR);
	if (dir < 0 || faccessat(dir, name, F_OK, 0) == 0)
		return false;
	fd = openat(dir, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
	if (fd < 0)
		return false;
	take_after(fd, dir, DEFFILEMODE, 0);
	return write_all(fd, bytes, len) == 0 && fsync(fd) == 0 &&
	       linkat(AT_FDCWD, FD_PATH(fd), dir, name, AT_SYMLINK_FOLLOW) == 0;
}

int lock_open_log(int top, const char *path)
{
	const int flags = O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	const char *name;
	AUTO_CLOSE int dir = open_or_make_folder(top, path, &name);
	int fd;

	if (dir < 0)
		return dir;
	fd = openat(dir, name, flags | O_CREAT | O_EXCL, 0666);
	if (fd >= 0)
		take_after(fd, dir, DEFFILEMODE, 0);
	else
		fd = openat(dir, name, flags);
	return fd < 0 ? error_code(-errno) : fd;
}
