/*
 * Folders are copied up deepest first. We move a folder's entries to a new folder beside it, which
 * makes the kernel copy the files up, and then rename the new folder over the empty one. Other
 * processes are held meanwhile, so the slow part, the files' data, is copied beforehand.
 */
#include "init/intercept.h"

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
#include "base/path.h"
#include "base/procfs.h"
#include "base/tree.h"
#include "init/privileges.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define STOP_TIMEOUT_S 5
#define READER_TRIES 32
#define READER_PAUSE_US 300

struct copy_up {
	int dir;
	const char *name;
	char *path;
	struct stat st;
	bool replaced, patient;
	char temp_name[COPY_UP_NAME_MAX]; /* the name of the new folder */
};

static struct timespec started;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool stopping;

void copy_up_init(void)
{
	(void)clock_gettime(CLOCK_REALTIME, &started);
}

static bool is_born_here(const struct statx *st)
{
	if (!(st->stx_mask & STATX_BTIME))
		return false;
	if (st->stx_btime.tv_sec != started.tv_sec)
		return st->stx_btime.tv_sec > started.tv_sec;
	return st->stx_btime.tv_nsec > started.tv_nsec;
}

bool copy_up_is_done(int dir, const char *path)
{
	struct statx st;

	return statx(dir, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &st) == 0 && is_born_here(&st);
}

bool copy_up_may_be_needed(int dir, const char *path)
{
	struct statx st;

	if (statx(dir, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_NLINK | STATX_BTIME, &st) <
		    0 ||
	    !S_ISDIR(st.stx_mode))
		return false;
	/* A folder that is in both layers shows one link, and the birth time of the upper one. */
	return st.stx_nlink == 1 || !is_born_here(&st);
}

int rename_unfiltered(int from, const char *source, int to, const char *target, unsigned int flags)
{
	return syscall(SYS_renameat2, from, source, to, target, flags, CALL_UNFILTERED) < 0 ?
		       -errno :
		       0;
}

/* Moving a folder rewrites its "..", so it must be writable during the rename. */
static int move_entry(int from, int to, const char *name)
{
	int r = rename_unfiltered(from, name, to, name, RENAME_NOREPLACE);
	struct stat st;

	if (r != -EACCES || fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISDIR(st.st_mode) || fchmodat(from, name, (st.st_mode & ALLPERMS) | S_IWUSR, 0) < 0)
		return r;
	r = rename_unfiltered(from, name, to, name, RENAME_NOREPLACE);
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

static void restore_attributes(int folder, const struct stat *st)
{
	(void)!fchmod(folder, st->st_mode & ALLPERMS);
	(void)futimens(folder, (struct timespec[]){ st->st_atim, st->st_mtim });
}

/* A rename onto a non-empty folder changes nothing, and gives EXDEV if the source is lower. */
static bool is_in_lower_layer(int dir, const char *name, const char *temp_name, int temp)
{
	int r;

	if (mkdirat(temp, "full", 0700) < 0)
		return false;
	r = rename_unfiltered(dir, name, dir, temp_name, 0);
	(void)unlinkat(temp, "full", AT_REMOVEDIR);
	return r == -EXDEV;
}

static int replace_folder(int dir, const char *name, const struct stat *st, const char *temp_name,
			  int temp)
{
	AUTO_CLOSE int old = -1;
	int r;

	/* Someone who could not give the new folder its owner must not replace the old one. */
	if (privileges_many() && fchown(temp, st->st_uid, st->st_gid) < 0)
		return -errno;
	if ((st->st_mode & S_IRWXU) != S_IRWXU)
		(void)!fchmodat(dir, name, (st->st_mode & ALLPERMS) | S_IRWXU, 0);
	old = openat(dir, name, OPEN_FOLDER);
	if (old < 0)
		return -errno;
	copy_xattrs(old, temp);
	r = move_all(old, temp);
	if (r == 0)
		r = rename_unfiltered(dir, temp_name, dir, name, 0);
	if (r < 0)
		(void)move_all(temp, old);
	restore_attributes(r < 0 ? old : temp, st);
	return r;
}

/* Every folder in it has been copied up already. */
static int copy_up_folder(struct copy_up *copy, int dir, const char *name, const struct stat *st)
{
	AUTO_CLOSE int temp = -1;
	int r = 0;

	if (stopping)
		return -ECANCELED;
	if (mkdirat(dir, copy->temp_name, 0700) < 0)
		return -errno;
	temp = openat(dir, copy->temp_name, OPEN_FOLDER);
	if (temp < 0) {
		r = -errno;
	} else if (is_in_lower_layer(dir, name, copy->temp_name, temp)) {
		r = replace_folder(dir, name, st, copy->temp_name, temp);
		copy->replaced |= r == 0;
	}
	(void)unlinkat(dir, copy->temp_name, AT_REMOVEDIR);
	return r;
}

static int visit(const struct tree_entry *entry, void *arg)
{
	const struct copy_up *copy = arg;

	if (!S_ISDIR(entry->st.st_mode))
		return 0;
	if (entry->st.st_dev != copy->st.st_dev)
		return -EBUSY; /* a mount point cannot be moved */
	return copy_up_may_be_needed(entry->dir, entry->name) ? 0 : TREE_SKIP;
}

static int leave(const struct tree_entry *entry, void *arg)
{
	return copy_up_folder(arg, entry->dir, entry->name, &entry->st);
}

/* Any change makes the kernel copy a file up, and this one changes nothing. */
void copy_up_file(int dir, const char *name, const struct stat *st)
{
	const struct timespec times[] = { st->st_atim, { .tv_nsec = UTIME_OMIT } };

	if (S_ISREG(st->st_mode))
		(void)utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
}

static int copy_data(const struct tree_entry *entry, void *arg)
{
	if (stopping)
		return -ECANCELED;
	copy_up_file(entry->dir, entry->name, &entry->st);
	if (S_ISDIR(entry->st.st_mode) &&
	    faccessat(entry->dir, entry->name, R_OK | X_OK, AT_EACCESS) < 0)
		return TREE_SKIP;
	return visit(entry, arg);
}

static bool has_folder_open(const char *pid, const char *top)
{
	AUTO_FREE char *list = xasprintf("/proc/%s/fd", pid);
	DIR *fds = procfs_list_open(AT_FDCWD, list);
	bool found = false;

	for (const char *number; (number = procfs_list_next(fds));) {
		char path[PATH_MAX] = "";
		struct stat st;

		found = found || (readlinkat(dirfd(fds), number, path, sizeof(path) - 1) > 0 &&
				  path_below(path, top) &&
				  fstatat(dirfd(fds), number, &st, 0) == 0 && S_ISDIR(st.st_mode));
	}
	return found;
}

/* Someone who is in the middle of listing one of the folders would find it empty. */
static bool is_being_read(const struct copy_up *copy)
{
	DIR *processes = procfs_list_open(AT_FDCWD, "/proc");
	bool found = false;

	for (const char *pid; (pid = procfs_list_next(processes));)
		found = found || (strcmp(pid, "1") != 0 && has_folder_open(pid, copy->path));
	return found;
}

static int replace_folders(void *arg)
{
	static const struct tree_visitor visitor = { .visit = visit,
						     .leave = leave,
						     .unlock = true };
	struct copy_up *copy = arg;

	if (copy->patient && is_being_read(copy))
		return -EAGAIN;
	if (fstatat(copy->dir, copy->name, &copy->st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    tree_walk(copy->dir, copy->name, -1, &visitor, copy, NULL) == 0)
		(void)copy_up_folder(copy, copy->dir, copy->name, &copy->st);
	if (copy->replaced)
		reopen_in_held(copy->path);
	return 0;
}

static bool is_needed(struct copy_up *copy)
{
	AUTO_CLOSE int temp = -1;
	struct stat parent;
	bool lower;

	if (!copy_up_may_be_needed(copy->dir, copy->name) || fstat(copy->dir, &parent) < 0 ||
	    fstatat(copy->dir, copy->name, &copy->st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    copy->st.st_dev != parent.st_dev || mkdirat(copy->dir, copy->temp_name, 0700) < 0)
		return false;
	temp = openat(copy->dir, copy->temp_name, OPEN_FOLDER);
	lower = is_in_lower_layer(copy->dir, copy->name, copy->temp_name, temp);
	(void)unlinkat(copy->dir, copy->temp_name, AT_REMOVEDIR);
	return lower;
}

bool copy_up_begin(int dir, char temp_name[static COPY_UP_NAME_MAX])
{
	struct statfs fs;
	uint32_t number;

	if (fstatfs(dir, &fs) < 0 || fs.f_type != OVERLAYFS_SUPER_MAGIC ||
	    faccessat(dir, ".", W_OK, AT_EACCESS) < 0 || getrandom(&number, sizeof(number), 0) < 0)
		return false;
	(void)snprintf(temp_name, COPY_UP_NAME_MAX, ".agentrun-rename-%08x", number);
	pthread_mutex_lock(&lock);
	return true;
}

void copy_up_end(void)
{
	pthread_mutex_unlock(&lock);
}

char *copy_up_tree(int dir, const char *name, pid_t caller)
{
	static const struct tree_visitor copier = { .visit = copy_data };
	struct copy_up copy = { .dir = dir, .name = name, .patient = true };

	if (!copy_up_begin(dir, copy.temp_name))
		return NULL;
	if (is_needed(&copy)) {
		copy.path = notification_path_of(dir, name);
		(void)!tree_walk(dir, name, -1, &copier, &copy, NULL);
		for (int tries = 1; hold_others(caller, replace_folders, &copy) == -EAGAIN;
		     tries++) {
			copy.patient = tries < READER_TRIES;
			usleep(READER_PAUSE_US);
		}
	}
	copy_up_end();
	if (copy.replaced)
		return copy.path;
	free(copy.path);
	return NULL;
}

void copy_up_stop(void)
{
	const struct timespec deadline = { .tv_sec = time(NULL) + STOP_TIMEOUT_S };

	stopping = true;
	(void)pthread_mutex_timedlock(&lock, &deadline);
}
