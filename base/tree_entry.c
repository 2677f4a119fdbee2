#include "base/tree_entry.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/sha256.h"

#define BLOCK 65536
#define STRICTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

static int look_up(int dir, const char *path)
{
	int fd = kernel_open(dir, path, O_PATH | O_NOFOLLOW, STRICTLY);

	return fd == -ELOOP ? -ENOTDIR : fd;
}

static int look_up_in_closed(int dir, const char *name)
{
	int fd = look_up(dir, name);
	struct stat st;

	if (fd != -EACCES || fstat(dir, &st) < 0 || !S_ISDIR(st.st_mode) ||
	    chmod(FD_PATH(dir), (st.st_mode & ALLPERMS) | S_IXUSR) < 0)
		return fd;
	fd = look_up(dir, name);
	(void)chmod(FD_PATH(dir), st.st_mode & ALLPERMS);
	return fd;
}

static int look_up_by_steps(int top, const char *path)
{
	AUTO_FREE char *names = xstrdup(path);
	AUTO_CLOSE int fd = fcntl(top, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	for (char *rest = names, *name; fd >= 0 && *path && (name = strsep(&rest, "/"));)
		replace_fd(&fd, look_up_in_closed(fd, name));
	return take_fd(&fd);
}

int entry_find(struct node *entry, int top, const char *path, bool unlock)
{
	AUTO_CLOSE int fd = top < 0 ? -ENOENT : look_up(top, *path ? path : ".");
	struct stat st;

	if (fd == -EACCES && unlock)
		fd = look_up_by_steps(top, path);
	if (fd < 0)
		return fd;
	if (fstat(fd, &st) < 0)
		return error_code(-errno);
	*entry = (struct node){ .fd = take_fd(&fd), .st = st, .unlock = unlock };
	return 0;
}

void entry_close(struct node *entry)
{
	close_fd(&entry->fd);
}

int entry_open(const struct node *entry)
{
	const mode_t mode = entry->st.st_mode & ALLPERMS;
	int fd;

	if (!S_ISREG(entry->st.st_mode))
		return -EINVAL;
	fd = kernel_open(AT_FDCWD, FD_PATH(entry->fd), O_RDONLY, 0);
	if (fd != -EACCES || !entry->unlock || chmod(FD_PATH(entry->fd), mode | S_IRUSR) < 0)
		return fd;
	fd = kernel_open(AT_FDCWD, FD_PATH(entry->fd), O_RDONLY, 0);
	(void)chmod(FD_PATH(entry->fd), mode);
	return fd;
}

int entry_read(const struct node *entry, size_t max, struct buf *out)
{
	AUTO_CLOSE int fd = -1;
	ssize_t len;

	if ((uint64_t)entry->st.st_size > max)
		return -EFBIG;
	if (!S_ISLNK(entry->st.st_mode)) {
		fd = entry_open(entry);
		return fd < 0 ? fd : read_all(fd, max, out);
	}
	len = readlinkat(entry->fd, "", buf_reserve(out, PATH_MAX), PATH_MAX);
	if (len < 0)
		return -errno;
	buf_commit(out, (size_t)len);
	return 0;
}

/* The first block at or after `at` that is not all in a hole; `size` if there is none. */
static off_t next_block(int fd, off_t at, off_t size)
{
	off_t data = at < size ? lseek(fd, at, SEEK_DATA) : size;

	if (data < 0)
		return errno == ENXIO ? size : at;
	return data < size ? data - data % BLOCK : size;
}

static bool same_bytes(int a, int b, off_t size)
{
	char left[BLOCK], right[BLOCK];

	for (off_t at = 0;; at += BLOCK) {
		off_t in_a = next_block(a, at, size), in_b = next_block(b, at, size);
		ssize_t len;

		at = MIN(in_a, in_b);
		if (at >= size)
			return true;
		len = pread(a, left, BLOCK, at);
		if (len <= 0 || pread(b, right, BLOCK, at) != len ||
		    memcmp(left, right, (size_t)len) != 0)
			return false;
	}
}

bool entry_same(const struct node *a, const struct node *b)
{
	AUTO_BUF struct buf left = { 0 }, right = { 0 };
	AUTO_CLOSE int in_a = -1, in_b = -1;

	if (((a->st.st_mode ^ b->st.st_mode) & S_IFMT) || a->st.st_size != b->st.st_size)
		return false;
	if (S_ISLNK(a->st.st_mode))
		return entry_read(a, PATH_MAX, &left) == 0 &&
		       entry_read(b, PATH_MAX, &right) == 0 &&
		       strcmp(buf_str(&left), buf_str(&right)) == 0;
	in_a = entry_open(a);
	in_b = entry_open(b);
	return in_a >= 0 && in_b >= 0 && same_bytes(in_a, in_b, a->st.st_size);
}

static void hash_number(struct sha256 *hash, off_t number)
{
	uint64_t bytes = htobe64((uint64_t)number);

	sha256_add(hash, &bytes, sizeof(bytes));
}

int entry_digest_file(int fd, off_t size, uint8_t out[static ENTRY_DIGEST_SIZE])
{
	uint8_t block[BLOCK];
	struct sha256 hash;

	sha256_init(&hash);
	hash_number(&hash, size);
	for (off_t at = 0; (at = next_block(fd, at, size)) < size; at += BLOCK) {
		ssize_t len = pread(fd, block, BLOCK, at);

		if (len <= 0)
			return len < 0 ? -errno : -ESTALE;
		if (block[0] == 0 && memcmp(block, block + 1, (size_t)len - 1) == 0)
			continue;
		hash_number(&hash, at);
		sha256_add(&hash, block, (size_t)len);
	}
	sha256_finish(&hash, out);
	return 0;
}

int entry_digest(const struct node *entry, uint8_t out[static ENTRY_DIGEST_SIZE])
{
	AUTO_BUF struct buf target = { 0 };
	AUTO_CLOSE int fd = -1;
	int r;

	if (!S_ISLNK(entry->st.st_mode)) {
		fd = entry_open(entry);
		return fd < 0 ? fd : entry_digest_file(fd, entry->st.st_size, out);
	}
	r = entry_read(entry, PATH_MAX, &target);
	if (r == 0)
		sha256(buf_str(&target), target.len, out);
	return r;
}
