#include "base/io.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"

int write_all(int fd, const void *bytes, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, len - done));

		if (n < 0)
			return -errno;
		done += (size_t)n;
	}
	return 0;
}

int read_all(int fd, size_t max, struct buf *out)
{
	for (size_t done = 0; done <= max;) {
		size_t room = MIN(MAX(done, 4000), 1U << 20);
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, buf_reserve(out, room), room));

		if (n <= 0)
			return n < 0 ? -errno : 0;
		buf_commit(out, (size_t)n);
		done += (size_t)n;
	}
	return -(errno = EFBIG);
}

int read_file(int dir, const char *path, size_t max, struct buf *out)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : read_all(fd, max, out);
}

int write_existing(int dir, const char *path, const char *text)
{
	AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : write_all(fd, text, strlen(text));
}

int write_new(int dir, const char *path, mode_t mode, const void *bytes, size_t len)
{
	AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	return fd < 0 ? -errno : write_all(fd, bytes, len);
}

int memory_file(const char *name, const void *bytes, size_t len)
{
	AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);

	if (fd < 0 || write_all(fd, bytes, len) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -errno;
	return take_fd(&fd);
}

int set_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

int make_folders(const char *path)
{
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *folder = xstrndup(path, (size_t)(end - path));

		if (mkdir(folder, 0700) < 0 && errno != EEXIST)
			return -errno;
	}
	return 0;
}

int reserve_standard_fds(struct error *err)
{
	for (int n = 0; n <= STDERR_FILENO; n++)
		if (fcntl(n, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return fail_errno(err, "cannot open /dev/null");
	return 0;
}
