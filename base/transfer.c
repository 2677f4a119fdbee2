/*
 * The stream is one entry. An entry is a header, its name, and then by kind:
 *
 *	file, link	its bytes, in chunks that each follow a be32 length; the last is empty
 *	directory	entries, and then a header of the kind END
 *
 * A header is kind (u8), length of the name (u8), mode (be16) and mtime (be64 seconds, be32
 * nanoseconds). The outermost entry has no name.
 */
#include "base/transfer.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cursor.h"

#define HEADER_LEN 16
#define CHUNK_MAX 65536
#define DEPTH_MAX 128
#define OPEN_FLAGS (O_NONBLOCK | O_NOCTTY | O_CLOEXEC) /* a FIFO must not make us wait */

enum kind { KIND_FILE = 'f', KIND_LINK = 'l', KIND_DIRECTORY = 'd', KIND_END = 'e' };

struct entry {
	uint8_t kind;
	mode_t mode;
	struct timespec times[2]; /* for futimens() */
	char name[NAME_MAX + 1];
};

struct transfer {
	int stream;
	unsigned depth;
	struct error *err;
	char path[PATH_MAX]; /* of the entry at hand, for messages */
	char chunk[CHUNK_MAX];
};

static struct transfer *transfer_new(int stream, const char *path, struct error *err)
{
	struct transfer *t = malloc(sizeof(*t));

	if (t) {
		t->stream = stream;
		t->depth = 0;
		t->err = err;
		(void)snprintf(t->path, sizeof(t->path), "%s", path);
	}
	return t;
}

/* Returns what ascend() needs. */
static size_t descend(struct transfer *t, const char *name)
{
	size_t len = strlen(t->path);

	(void)snprintf(t->path + len, sizeof(t->path) - len, "/%s", name);
	t->depth++;
	return len;
}

static void ascend(struct transfer *t, size_t len)
{
	t->path[len] = '\0';
	t->depth--;
}

static int refused(struct transfer *t)
{
	return fail_errno(t->err, "%s", t->path);
}

static int too_deep(struct transfer *t)
{
	return fail(t->err, ELOOP, "more than %d directories deep: %s", DEPTH_MAX, t->path);
}

static int put(struct transfer *t, int fd, const void *bytes, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, len - done));

		if (n < 0)
			return refused(t);
		done += (size_t)n;
	}
	return 0;
}

static int get(struct transfer *t, void *bytes, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(read(t->stream, (char *)bytes + done, len - done));

		if (n <= 0)
			return fail(t->err, EPIPE, "%s: the copy was cut short", t->path);
		done += (size_t)n;
	}
	return 0;
}

static int check_regular(struct transfer *t, int fd)
{
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return refused(t);
	if (S_ISREG(st.st_mode))
		return 0;
	errno = EISDIR;
	return S_ISDIR(st.st_mode) ? refused(t) :
				     fail(t->err, EINVAL, "%s: not a regular file", t->path);
}

/* Makes the directories of `path` that are followed by a slash. */
static int make_parents(struct transfer *t, const char *path)
{
	for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
		(void)snprintf(t->chunk, PATH_MAX, "%.*s", (int)(slash - path), path);
		if (access(t->chunk, F_OK) < 0 && mkdir(t->chunk, 0777) < 0 && errno != EEXIST)
			return fail_errno(t->err, "%s", t->chunk);
	}
	return 0;
}

/* Packing */

static int put_header(struct transfer *t, enum kind kind, const char *name, const struct stat *st)
{
	uint8_t header[HEADER_LEN] = { (uint8_t)kind, (uint8_t)strlen(name) };
	uint16_t mode = htobe16((uint16_t)(st->st_mode & 0777));
	uint64_t seconds = htobe64((uint64_t)st->st_mtim.tv_sec);
	uint32_t nanoseconds = htobe32((uint32_t)st->st_mtim.tv_nsec);
	int r;

	memcpy(header + 2, &mode, sizeof(mode));
	memcpy(header + 4, &seconds, sizeof(seconds));
	memcpy(header + 12, &nanoseconds, sizeof(nanoseconds));
	r = put(t, t->stream, header, sizeof(header));
	return r < 0 ? r : put(t, t->stream, name, header[1]);
}

/* Sends the first `len` bytes of t->chunk; a negative length is the failure to read them. */
static int put_chunk(struct transfer *t, ssize_t len)
{
	uint32_t prefix = htobe32((uint32_t)len);
	int r = len < 0 ? refused(t) : put(t, t->stream, &prefix, sizeof(prefix));

	return r < 0 ? r : put(t, t->stream, t->chunk, (size_t)len);
}

static int pack_file(struct transfer *t, int fd)
{
	ssize_t n;
	int r;

	do {
		n = TEMP_FAILURE_RETRY(read(fd, t->chunk, CHUNK_MAX));
		r = put_chunk(t, n);
	} while (r == 0 && n > 0);
	return r;
}

static int pack_opened(struct transfer *t, int opened, const char *name);

static int pack_child(struct transfer *t, int dir, const char *name)
{
	struct stat st;
	int r;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return refused(t);
	if (S_ISREG(st.st_mode) || S_ISDIR(st.st_mode))
		return pack_opened(t, openat(dir, name, O_RDONLY | O_NOFOLLOW | OPEN_FLAGS), name);
	if (!S_ISLNK(st.st_mode))
		return 0;
	r = put_header(t, KIND_LINK, name, &st);
	if (r == 0)
		r = put_chunk(t, readlinkat(dir, name, t->chunk, PATH_MAX));
	return r < 0 ? r : put_chunk(t, 0);
}

/* Takes `fd`. */
static int pack_directory(struct transfer *t, int fd)
{
	DIR *dir = fdopendir(fd);
	const struct dirent *child;
	int r = t->depth < DEPTH_MAX ? 0 : too_deep(t);

	if (!dir) {
		close_fd(&fd);
		return refused(t);
	}
	while (r == 0 && (errno = 0, child = readdir(dir))) {
		if (strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0) {
			size_t len = descend(t, child->d_name);

			r = pack_child(t, fd, child->d_name);
			ascend(t, len);
		}
	}
	if (r == 0)
		r = errno ? refused(t) : put_header(t, KIND_END, "", &(struct stat){ 0 });
	closedir(dir);
	return r;
}

/* Takes `opened`, which may be the failure to open. */
static int pack_opened(struct transfer *t, int opened, const char *name)
{
	AUTO_CLOSE int fd = opened;
	struct stat st;
	int r;

	if (fd < 0 || fstat(fd, &st) < 0)
		return refused(t);
	if (S_ISDIR(st.st_mode)) {
		r = put_header(t, KIND_DIRECTORY, name, &st);
		return r < 0 ? r : pack_directory(t, take_fd(&fd));
	}
	r = check_regular(t, fd);
	if (r == 0)
		r = put_header(t, KIND_FILE, name, &st);
	return r < 0 ? r : pack_file(t, fd);
}

int transfer_pack(int out, const char *source, struct error *err)
{
	AUTO_FREE struct transfer *t = transfer_new(out, source, err);

	if (!t)
		return fail_errno(err, "%s", source);
	return pack_opened(t, open(source, O_RDONLY | OPEN_FLAGS), "");
}

/* Unpacking */

static int malformed(struct transfer *t)
{
	return fail(t->err, EBADMSG, "%s: the copy is malformed", t->path);
}

static int get_entry(struct transfer *t, struct entry *entry)
{
	uint8_t header[HEADER_LEN], len;
	struct cursor in = cursor_of(header, sizeof(header));
	uint32_t nanoseconds;
	uint64_t seconds;
	uint16_t mode;
	int r = get(t, header, sizeof(header));

	if (r < 0)
		return r;
	if (!cursor_u8(&in, &entry->kind) || !cursor_u8(&in, &len) || !cursor_be16(&in, &mode) ||
	    !cursor_be64(&in, &seconds) || !cursor_be32(&in, &nanoseconds))
		return malformed(t);
	entry->mode = mode & 0777;
	entry->times[0] = (struct timespec){ .tv_nsec = UTIME_OMIT };
	entry->times[1] = (struct timespec){ (time_t)seconds, nanoseconds % 1000000000 };
	entry->name[len] = '\0';
	r = get(t, entry->name, len);
	if (r == 0 && (strlen(entry->name) != len || strchr(entry->name, '/') ||
		       strcmp(entry->name, ".") == 0 || strcmp(entry->name, "..") == 0))
		return malformed(t);
	return r;
}

/* Returns the length of the chunk, which is now in t->chunk. */
static int get_chunk(struct transfer *t, uint32_t max)
{
	uint32_t len;
	int r = get(t, &len, sizeof(len));

	if (r < 0)
		return r;
	len = be32toh(len);
	r = len > max ? malformed(t) : get(t, t->chunk, len);
	return r < 0 ? r : (int)len;
}

/* Zeros become a hole: a sparse file costs its maker nothing, and must not fill our disk. */
static int put_sparsely(struct transfer *t, int fd, size_t len)
{
	off_t end;

	if (t->chunk[0] || memcmp(t->chunk, t->chunk + 1, len - 1) != 0)
		return put(t, fd, t->chunk, len);
	end = lseek(fd, (off_t)len, SEEK_CUR);
	return end < 0 || ftruncate(fd, end) < 0 ? refused(t) : 0;
}

static int unpack_file(struct transfer *t, const struct entry *entry, int dir, const char *name,
		       int flags)
{
	AUTO_CLOSE int fd =
		openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | OPEN_FLAGS | flags, entry->mode);
	int r = check_regular(t, fd);

	while (r == 0 && (r = get_chunk(t, CHUNK_MAX)) > 0)
		r = put_sparsely(t, fd, (size_t)r);
	if (r < 0)
		return r;
	(void)futimens(fd, entry->times);
	return close(take_fd(&fd)) < 0 ? refused(t) : 0;
}

static int unpack_link(struct transfer *t, int dir, const char *name)
{
	static const struct timespec link_times[] = { { .tv_nsec = UTIME_OMIT },
						      { TRANSFER_LINK_TIME, 0 } };
	int len = get_chunk(t, PATH_MAX - 1);

	if (len < 0)
		return len;
	t->chunk[len] = '\0';
	(void)unlinkat(dir, name, 0);
	if (symlinkat(t->chunk, dir, name) < 0 ||
	    utimensat(dir, name, link_times, AT_SYMLINK_NOFOLLOW) < 0)
		return refused(t);
	return get_chunk(t, 0);
}

static int unpack_child(struct transfer *t, const struct entry *entry, int dir, const char *name);

static int unpack_directory(struct transfer *t, const struct entry *entry, int dir,
			    const char *name, int flags)
{
	bool made = mkdirat(dir, name, entry->mode | S_IRWXU) == 0;
	AUTO_CLOSE int fd = -1;
	struct entry child;
	struct stat st;
	int r;

	if (t->depth >= DEPTH_MAX)
		return too_deep(t);
	if ((!made && errno != EEXIST) ||
	    (fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags)) < 0)
		return refused(t);
	while ((r = get_entry(t, &child)) == 0 && child.kind != KIND_END) {
		r = child.name[0] ? unpack_child(t, &child, fd, child.name) : malformed(t);
		if (r < 0)
			return r;
	}
	if (r == 0 && made && fstat(fd, &st) == 0) {
		(void)fchmod(fd, st.st_mode & (entry->mode | S_ISGID));
		(void)futimens(fd, entry->times);
	}
	return r;
}

static int unpack_child(struct transfer *t, const struct entry *entry, int dir, const char *name)
{
	size_t len = descend(t, name);
	struct stat st;
	int r;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(st.st_mode))
		(void)unlinkat(dir, name, 0);
	if (entry->kind == KIND_FILE)
		r = unpack_file(t, entry, dir, name, O_NOFOLLOW);
	else if (entry->kind == KIND_DIRECTORY)
		r = unpack_directory(t, entry, dir, name, O_NOFOLLOW);
	else
		r = entry->kind == KIND_LINK ? unpack_link(t, dir, name) : malformed(t);
	ascend(t, len);
	return r;
}

/* The last part of `path`; false if that is no name, as in "/" and "dir/.". */
static bool last_name(const char *path, char name[static NAME_MAX + 1])
{
	size_t end = strlen(path), start;

	while (end > 0 && path[end - 1] == '/')
		end--;
	for (start = end; start > 0 && path[start - 1] != '/';)
		start--;
	(void)snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - start), path + start);
	return name[0] && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

int transfer_unpack(int in, const char *source, const char *destination, struct error *err)
{
	AUTO_FREE struct transfer *t = transfer_new(in, destination, err);
	AUTO_CLOSE int dir = -1;
	struct entry top;
	int r = t ? get_entry(t, &top) : fail_errno(err, "%s", destination);

	if (r < 0)
		return r;
	if (top.kind != KIND_FILE && top.kind != KIND_DIRECTORY)
		return malformed(t);
	r = make_parents(t, destination);
	if (r < 0)
		return r;
	dir = open(destination, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir >= 0 && last_name(source, top.name))
		return unpack_child(t, &top, dir, top.name);
	if (top.kind == KIND_FILE)
		return unpack_file(t, &top, AT_FDCWD, destination, 0);
	return unpack_directory(t, &top, AT_FDCWD, destination, 0);
}

/* Plain contents */

static int copy(struct transfer *t, int in, int out)
{
	ssize_t n;
	int r = 0;

	while (r == 0 && (n = TEMP_FAILURE_RETRY(read(in, t->chunk, CHUNK_MAX))) != 0)
		r = n < 0 ? refused(t) : put(t, out, t->chunk, (size_t)n);
	return r;
}

int transfer_copy(int in, int out, const char *name, struct error *err)
{
	AUTO_FREE struct transfer *t = transfer_new(out, name, err);

	return t ? copy(t, in, out) : fail_errno(err, "%s", name);
}

int transfer_read(const char *path, int out, struct error *err)
{
	AUTO_FREE struct transfer *t = transfer_new(out, path, err);
	AUTO_CLOSE int fd = t ? open(path, O_RDONLY | OPEN_FLAGS) : -1;
	int r = t ? check_regular(t, fd) : fail_errno(err, "%s", path);

	return r < 0 ? r : copy(t, fd, out);
}

int transfer_write(int in, const char *path, struct error *err)
{
	AUTO_FREE struct transfer *t = transfer_new(in, path, err);
	AUTO_CLOSE int fd = -1;
	int r = t ? make_parents(t, path) : fail_errno(err, "%s", path);

	if (r < 0)
		return r;
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | OPEN_FLAGS, 0666);
	r = check_regular(t, fd);
	if (r == 0)
		r = copy(t, in, fd);
	return r == 0 && close(take_fd(&fd)) < 0 ? refused(t) : r;
}
