/* tree_copy(): the source is the tree that is walked, and the copy grows as its twin. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/progress.h"
#include "base/tree.h"

#define OPEN_SOURCE (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) /* it may be a FIFO by now */

struct copy {
	const struct tree_copy_options *options;
	uid_t source_owner;
	int top;	   /* of the copy */
	void *linked;	   /* a search tree of struct linked */
	char sentinel[48]; /* a file in the copy's top folder, to recognise it by */
	struct progress progress;
};

/* Where a file with several hard links was first copied to. */
struct linked {
	dev_t dev;
	ino_t ino;
	char *path;
};

static int linked_compare(const void *left, const void *right)
{
	const struct linked *a = left, *b = right;

	if (a->dev != b->dev)
		return a->dev < b->dev ? -1 : 1;
	return (a->ino > b->ino) - (a->ino < b->ino);
}

static void linked_free(void *node)
{
	free(((struct linked *)node)->path);
	free(node);
}

static bool link_to_earlier(struct copy *c, const struct tree_entry *entry)
{
	struct linked key = { .dev = entry->st.st_dev, .ino = entry->st.st_ino }, *node;
	struct linked **found = tfind(&key, &c->linked, linked_compare);

	if (found)
		return linkat(c->top, (*found)->path, entry->twin, entry->name, 0) == 0;
	node = xmalloc(sizeof(*node));
	*node = key;
	node->path = xstrdup(entry->path);
	if (!tsearch(node, &c->linked, linked_compare))
		linked_free(node);
	return false;
}

static bool owner_may_read(const struct copy *c, const struct stat *st)
{
	mode_t needed = S_ISDIR(st->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;

	return !c->options->give || st->st_uid == c->source_owner ||
	       (st->st_mode & needed) == needed;
}

/* The overlay's notes on where an inode came from hold for one mount only. */
static bool is_portable_xattr(const char *name)
{
	return strcmp(name, "user.overlay.origin") != 0 &&
	       strcmp(name, "user.overlay.impure") != 0 && strcmp(name, "user.overlay.uuid") != 0 &&
	       strcmp(name, "security.selinux") != 0;
}

static int copy_xattrs(int in, int dir, const char *name)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	ssize_t len = listxattr(FD_PATH(in), names, sizeof(names));
	AUTO_FREE char *to = len > 0 ? xasprintf("%s/%s", FD_PATH(dir), name) : NULL;

	for (const char *key = names; len > 0 && key < names + len; key += strlen(key) + 1) {
		ssize_t size;

		if (is_portable_xattr(key) &&
		    ((size = getxattr(FD_PATH(in), key, value, sizeof(value))) < 0 ||
		     lsetxattr(to, key, value, (size_t)size, 0) < 0))
			return -errno;
	}
	return len < 0 ? -errno : 0;
}

/* `in` is the source, or -1 for a link or a special file. A chown drops capabilities, so it is
 * first. */
static int copy_attributes(const struct copy *c, int in, int dir, const char *name,
			   const struct stat *st)
{
	const struct timespec times[2] = { st->st_atim, st->st_mtim };
	mode_t mode =
		st->st_mode & (S_ISDIR(st->st_mode) || c->options->exact ? ALLPERMS : ACCESSPERMS);

	if (c->options->exact &&
	    (fchownat(dir, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
	     (in >= 0 && copy_xattrs(in, dir, name) < 0)))
		return -errno;
	if (c->options->give &&
	    fchownat(dir, name, c->options->uid, c->options->gid, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	if (!S_ISLNK(st->st_mode) && fchmodat(dir, name, mode, 0) < 0)
		return -errno;
	return utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int copy_range(int in, int out, off_t at, off_t end)
{
	if (lseek(out, at, SEEK_SET) < 0)
		return -errno;
	while (at < end) {
		ssize_t n = sendfile(out, in, &at, (size_t)(end - at));

		if (n == 0)
			break; /* it shrank */
		if (n < 0 && errno != EINTR)
			return -errno;
	}
	return 0;
}

int tree_copy_content(int in, int out, const struct stat *st)
{
	if (st->st_size == 0 || ioctl(out, FICLONE, in) == 0)
		return 0;
	if (st->st_blocks * 512 >= st->st_size)
		return copy_range(in, out, 0, st->st_size);

	for (off_t at = 0; at < st->st_size;) {
		off_t data = lseek(in, at, SEEK_DATA);
		int r;

		if (data < 0 && errno == ENXIO)
			break;
		if (data < 0 || (at = lseek(in, data, SEEK_HOLE)) < 0)
			return -errno;
		r = copy_range(in, out, data, at);
		if (r < 0)
			return r;
	}
	return ftruncate(out, st->st_size) < 0 ? -errno : 0;
}

static int copy_file(const struct copy *c, int in, int dir, const char *name)
{
	AUTO_CLOSE int out = -1;
	struct stat st;
	int r;

	if (fstat(in, &st) < 0)
		return -errno;
	if (!S_ISREG(st.st_mode) || !owner_may_read(c, &st))
		return 0;
	out = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (out < 0)
		return -errno;
	r = tree_copy_content(in, out, &st);
	return r < 0 ? r : copy_attributes(c, in, dir, name, &st);
}

static int copy_symlink(const struct copy *c, const struct tree_entry *entry)
{
	char target[PATH_MAX];
	ssize_t len = readlinkat(entry->dir, entry->name, target, sizeof(target) - 1);

	if (len < 0)
		return -errno;
	target[len] = '\0';
	if (symlinkat(target, entry->twin, entry->name) < 0)
		return -errno;
	return copy_attributes(c, -1, entry->twin, entry->name, &entry->st);
}

static int copy_special(const struct copy *c, const struct tree_entry *entry)
{
	if (mknodat(entry->twin, entry->name, entry->st.st_mode, entry->st.st_rdev) < 0)
		return -errno;
	return copy_attributes(c, -1, entry->twin, entry->name, &entry->st);
}

/* Through an overlay's upper layer, the source may hold the copy under another inode. */
static bool is_the_copy(const struct copy *c, const struct tree_entry *entry)
{
	AUTO_FREE char *sentinel = xasprintf("%s/%s", entry->name, c->sentinel);

	return faccessat(entry->dir, sentinel, F_OK, AT_EACCESS) == 0;
}

static int copy_entry(const struct tree_entry *entry, void *arg)
{
	struct copy *c = arg;
	AUTO_CLOSE int in = -1;

	if ((c->options->omit && strv_contains(c->options->omit, entry->path)) ||
	    !owner_may_read(c, &entry->st))
		return TREE_SKIP;
	if (S_ISLNK(entry->st.st_mode))
		return copy_symlink(c, entry);
	if (S_ISDIR(entry->st.st_mode)) {
		if (!c->options->exact &&
		    (!kernel_may_list(entry->dir, entry->name) || is_the_copy(c, entry)))
			return TREE_SKIP;
		if (mkdirat(entry->twin, entry->name, 0700) < 0)
			return -errno;
		return c->options->shallow ? TREE_SKIP : 0;
	}
	if (!S_ISREG(entry->st.st_mode) && c->options->exact)
		return copy_special(c, entry);
	if (!S_ISREG(entry->st.st_mode) || (entry->st.st_nlink > 1 && link_to_earlier(c, entry)))
		return 0;
	in = openat(entry->dir, entry->name, OPEN_SOURCE | O_NOFOLLOW);
	if (in < 0)
		return (errno == EACCES && !c->options->exact) || errno == ENOENT ? 0 : -errno;
	progress_add(&c->progress, 1, (uint64_t)entry->st.st_size);
	return copy_file(c, in, entry->twin, entry->name);
}

/* A folder gets its mode last, since that mode may deny us access. */
static int finish_folder(const struct tree_entry *entry, void *arg)
{
	const struct copy *c = arg;
	AUTO_CLOSE int in = -1;

	if (c->options->exact &&
	    (in = kernel_open(entry->dir, entry->name, O_PATH | O_NOFOLLOW, 0)) < 0)
		return in;
	return copy_attributes(c, in, entry->twin, entry->name, &entry->st);
}

static int copy_folder(struct copy *c, int source, struct error *err)
{
	static const struct tree_visitor copier = { .visit = copy_entry, .leave = finish_folder };
	unsigned long long bits;
	int r;

	if (getrandom(&bits, sizeof(bits), 0) < 0)
		return fail_errno(err, "cannot get random bytes");
	(void)snprintf(c->sentinel, sizeof(c->sentinel), ".agentrun-copy-%llx", bits);
	if (mknodat(c->top, c->sentinel, S_IFREG, 0) < 0)
		return fail_errno(err, "cannot write the copy");
	r = tree_walk(source, ".", c->top, &copier, c, err);
	tdestroy(c->linked, linked_free);
	progress_end(&c->progress);
	if (unlinkat(c->top, c->sentinel, 0) < 0 && r == 0)
		return fail_errno(err, "cannot write the copy");
	return r;
}

int tree_copy(int source, int dir, const char *name, const struct tree_copy_options *options,
	      struct error *err)
{
	struct copy c = {
		.options = options,
		.progress = { .doing = options->label ? "copying" : NULL, .what = options->label },
	};
	AUTO_CLOSE int fd = -1;
	struct stat st;
	int r;

	if (fstat(source, &st) < 0)
		return fail_errno(err, "cannot examine it");
	c.source_owner = st.st_uid;

	if (!S_ISDIR(st.st_mode)) {
		fd = open(FD_PATH(source), OPEN_SOURCE);
		r = fd < 0 ? -errno : copy_file(&c, fd, dir, name);
	} else {
		if (mkdirat(dir, name, 0700) < 0 ||
		    (fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
			return fail_errno(err, "cannot make the copy's folder");
		c.top = fd;
		r = copy_folder(&c, source, err);
		if (r < 0)
			return r;
		r = copy_attributes(&c, source, dir, name, &st);
	}
	errno = -r;
	return r < 0 ? fail_errno(err, "cannot write the copy") : 0;
}
