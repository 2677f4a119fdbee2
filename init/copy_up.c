/*
 * Folders are rebuilt from the bottom up. Each one's entries move to a new folder beside it, which
 * copies its files up, and the new folder then takes the place of the empty one.
 */
#include "init/copy_up.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/tree.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define STOP_PATIENCE_S 5

struct rebuild {
	dev_t device;
	bool replaced;
	char spare[32]; /* the name of the new folder */
};

static struct timespec started;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool stopping;

void rebuild_prepare(void)
{
	(void)clock_gettime(CLOCK_REALTIME, &started);
}

bool rebuild_may_be_needed(int dir, const char *path)
{
	struct statx st;

	if (statx(dir, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_NLINK | STATX_BTIME, &st) <
		    0 ||
	    !S_ISDIR(st.stx_mode))
		return false;
	/* A folder that is in both layers shows one link, and the birth of its upper half. */
	if (st.stx_nlink == 1 || !(st.stx_mask & STATX_BTIME))
		return true;
	if (st.stx_btime.tv_sec != started.tv_sec)
		return st.stx_btime.tv_sec < started.tv_sec;
	return st.stx_btime.tv_nsec <= started.tv_nsec;
}

static int move(int from, const char *source, int to, const char *target, unsigned int flags)
{
	return syscall(SYS_renameat2, from, source, to, target, flags, REBUILD_MARK) < 0 ? -errno :
											   0;
}

/* Moving a folder rewrites its "..", so that it must be writable for the while. */
static int move_entry(int from, int to, const char *name)
{
	int r = move(from, name, to, name, RENAME_NOREPLACE);
	struct stat st;

	if (r != -EACCES || fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISDIR(st.st_mode) || fchmodat(from, name, (st.st_mode & ALLPERMS) | S_IWUSR, 0) < 0)
		return r;
	r = move(from, name, to, name, RENAME_NOREPLACE);
	(void)!fchmodat(r < 0 ? from : to, name, st.st_mode & ALLPERMS, 0);
	return r;
}

static int move_all(int from, int to)
{
	AUTO_STRV struct strv names = { 0 };
	int r = tree_list(from, &names);

	for (size_t i = 0; r == 0 && i < names.n; i++)
		if ((r = move_entry(from, to, names.v[i])) == -ENOENT)
			r = 0;
	return r;
}

static void copy_xattrs(int from, int to)
{
	AUTO_FREE char *names = xmalloc(XATTR_LIST_MAX), *value = xmalloc(XATTR_SIZE_MAX);
	ssize_t len = flistxattr(from, names, XATTR_LIST_MAX);

	for (ssize_t at = 0; at < len; at += (ssize_t)strlen(names + at) + 1) {
		ssize_t size = fgetxattr(from, names + at, value, XATTR_SIZE_MAX);

		if (size >= 0)
			(void)fsetxattr(to, names + at, value, (size_t)size, 0);
	}
}

static void restore(int folder, const struct stat *st)
{
	(void)!fchmod(folder, st->st_mode & ALLPERMS);
	(void)futimens(folder, (struct timespec[]){ st->st_atim, st->st_mtim });
}

/* Asks for a rename onto a folder that is not empty. It fails either way, but EXDEV comes first. */
static bool is_stuck(int dir, const char *name, const char *spare, int fresh)
{
	int r;

	if (mkdirat(fresh, "full", 0700) < 0)
		return false;
	r = move(dir, name, dir, spare, 0);
	(void)unlinkat(fresh, "full", AT_REMOVEDIR);
	return r == -EXDEV;
}

static int refill(int dir, const char *name, const struct stat *st, const char *spare, int fresh)
{
	AUTO_CLOSE int old = -1;
	int r;

	if ((st->st_mode & S_IRWXU) != S_IRWXU)
		(void)!fchmodat(dir, name, (st->st_mode & ALLPERMS) | S_IRWXU, 0);
	old = openat(dir, name, OPEN_FOLDER);
	if (old < 0)
		return -errno;
	copy_xattrs(old, fresh);
	r = move_all(old, fresh);
	if (r == 0)
		r = move(dir, spare, dir, name, 0);
	if (r < 0)
		(void)move_all(fresh, old);
	restore(r < 0 ? old : fresh, st);
	return r;
}

/* Every folder in it has been rebuilt. */
static int rebuild_folder(struct rebuild *b, int dir, const char *name, const struct stat *st)
{
	AUTO_CLOSE int fresh = -1;
	int r = 0;

	if (stopping)
		return -ECANCELED;
	if (mkdirat(dir, b->spare, 0700) < 0)
		return -errno;
	fresh = openat(dir, b->spare, OPEN_FOLDER);
	if (fresh < 0) {
		r = -errno;
	} else if (is_stuck(dir, name, b->spare, fresh)) {
		r = refill(dir, name, st, b->spare, fresh);
		b->replaced |= r == 0;
	}
	(void)unlinkat(dir, b->spare, AT_REMOVEDIR);
	return r;
}

static int visit(const struct tree_entry *entry, void *arg)
{
	const struct rebuild *b = arg;

	if (!S_ISDIR(entry->st.st_mode))
		return 0;
	if (entry->st.st_dev != b->device)
		return -EBUSY; /* a mount point cannot be moved */
	return rebuild_may_be_needed(entry->dir, entry->name) ? 0 : TREE_SKIP;
}

static int leave(const struct tree_entry *entry, void *arg)
{
	return rebuild_folder(arg, entry->dir, entry->name, &entry->st);
}

bool rebuild_tree(int dir, const char *name)
{
	static const struct tree_visitor visitor = { .visit = visit,
						     .leave = leave,
						     .unlock = true };
	struct rebuild b = { 0 };
	struct stat parent, st;
	struct statfs fs;
	uint32_t number;

	if (fstatfs(dir, &fs) < 0 || fs.f_type != OVERLAYFS_SUPER_MAGIC ||
	    fstat(dir, &parent) < 0 || faccessat(dir, ".", W_OK, 0) < 0 ||
	    getrandom(&number, sizeof(number), 0) < 0)
		return false;
	(void)snprintf(b.spare, sizeof(b.spare), ".agentrun-rename-%08x", number);
	b.device = parent.st_dev;

	pthread_mutex_lock(&turn);
	if (rebuild_may_be_needed(dir, name) && fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    st.st_dev == b.device && tree_walk(dir, name, -1, &visitor, &b, NULL) == 0)
		(void)rebuild_folder(&b, dir, name, &st);
	pthread_mutex_unlock(&turn);
	return b.replaced;
}

void rebuild_stop(void)
{
	const struct timespec deadline = { .tv_sec = time(NULL) + STOP_PATIENCE_S };

	stopping = true;
	(void)pthread_mutex_timedlock(&turn, &deadline);
}
