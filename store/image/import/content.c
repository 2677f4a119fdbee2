/*
 * A file's bytes are compared with a stored image's as they arrive. If all are equal, the two
 * trees
 * share the file. No stored file is ever written to again, so sharing is safe.
 */
#include <fcntl.h>
#include <string.h>

#include "base/fs.h"
#include "base/io.h"
#include "store/image/import/unpack.h"

#define CHUNK (1 << 16)

struct content {
	int dir, out;
	const char *name;
	int stored;  /* the stored image's file, until a byte differs */
	off_t equal; /* how far that is */
};

static int open_stored(int reuse_from, const char *path, struct archive_entry *entry, mode_t mode)
{
	AUTO_CLOSE int fd =
		reuse_from < 0 ? -1 :
				 kernel_open(reuse_from, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK,
					     RESOLVE_IN_ROOT);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || st.st_mode != (S_IFREG | mode) ||
	    st.st_size != archive_entry_size(entry) || st.st_mtime != archive_entry_mtime(entry))
		return -1;
	return take_fd(&fd);
}

static bool goes_on_equal(struct content *c, const char *bytes, size_t len, off_t at)
{
	char theirs[CHUNK];

	if (c->stored < 0 || at != c->equal)
		return false;
	for (size_t done = 0, n; done < len; done += n) {
		n = MIN(len - done, sizeof(theirs));
		if (pread(c->stored, theirs, n, at + (off_t)done) != (ssize_t)n ||
		    memcmp(theirs, bytes + done, n) != 0)
			return false;
	}
	c->equal += (off_t)len;
	return true;
}

/* Makes a file of our own, with what was equal so far. */
static int stop_sharing(struct content *c)
{
	AUTO_CLOSE int stored = take_fd(&c->stored);

	if (c->out >= 0)
		return 0;
	c->out = openat(c->dir, c->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (c->out < 0)
		return -errno;
	for (off_t at = 0; at < c->equal;)
		if (copy_file_range(stored, &at, c->out, NULL, (size_t)(c->equal - at), 0) <= 0)
			return errno ? -errno : -EIO;
	return 0;
}

static int take_blocks(struct content *c, struct archive *tar, struct progress *progress,
		       struct error *err)
{
	const void *bytes;
	la_int64_t at;
	size_t len;
	int status;

	while ((status = archive_read_data_block(tar, &bytes, &len, &at)) == ARCHIVE_OK) {
		progress_add(progress, 0, len);
		if (!goes_on_equal(c, bytes, len, at) &&
		    (stop_sharing(c) < 0 || lseek(c->out, at, SEEK_SET) < 0 ||
		     write_all(c->out, bytes, len) < 0))
			return fail_errno(err, "cannot write it");
	}
	return status == ARCHIVE_EOF ? 0 : unpack_fail(tar, err);
}

int unpack_content(const struct unpack *u, struct archive *tar, struct archive_entry *entry,
		   const char *path, int dir, const char *name, struct error *err)
{
	const mode_t mode = (archive_entry_perm(entry) & ACCESSPERMS) | S_IRUSR;
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
					  { archive_entry_mtime(entry),
					    archive_entry_mtime_nsec(entry) } };
	struct content c = { dir, -1, name, open_stored(u->reuse_from, path, entry, mode), 0 };
	int r = take_blocks(&c, tar, u->progress, err);
	bool shared = r == 0 && c.stored >= 0 && c.equal == archive_entry_size(entry) &&
		      linkat(AT_FDCWD, FD_PATH(c.stored), dir, name, AT_SYMLINK_FOLLOW) == 0;

	if (r == 0 && !shared &&
	    (stop_sharing(&c) < 0 || ftruncate(c.out, archive_entry_size(entry)) < 0 ||
	     fchmod(c.out, mode) < 0 || futimens(c.out, times) < 0))
		r = fail_errno(err, "cannot write it");
	close_fd(&c.stored);
	close_fd(&c.out);
	return r;
}
