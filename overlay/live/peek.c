/* Looks at a file that the agent may be working on. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/io.h"
#include "base/tree_entry.h"
#include "overlay/live/guard.h"

#define TEXT_MAX (4 << 20)
#define INDEX_MAX (512 << 20)
#define CIFS_MAGIC 0xff534d42
#define SMB2_MAGIC 0xfe534d42

bool guard_stat(const struct guarded_tree *tree, const char *path, struct stat *st)
{
	return fstatat(tree->rules.top, path, st, AT_SYMLINK_NOFOLLOW) == 0;
}

int guard_open_entry(const struct node *file)
{
	return S_ISREG(file->st.st_mode) ?
		       kernel_open(AT_FDCWD, FD_PATH(file->fd), O_RDONLY | O_NONBLOCK, 0) :
		       -EINVAL;
}

static int open_at_once(int top, const char *path)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;

	return entry_find(&entry, top, path, false) ?: guard_open_entry(&entry);
}

int guard_read_text(int top, const char *path, struct buf *text)
{
	AUTO_CLOSE int fd = open_at_once(top, path);

	return fd < 0 ? fd :
			read_all(fd, strstr(basename(path), "index") ? INDEX_MAX : TEXT_MAX, text);
}

/* There a lease is refused unless the server has granted one. */
static bool is_remote(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) == 0 &&
	       (fs.f_type == NFS_SUPER_MAGIC || (uint32_t)fs.f_type == CIFS_MAGIC ||
		(uint32_t)fs.f_type == SMB2_MAGIC);
}

bool guard_has_writer(int fd)
{
	if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
		return errno == EAGAIN && !is_remote(fd);
	(void)fcntl(fd, F_SETLEASE, F_UNLCK);
	return false;
}

bool guard_is_being_written(int top, const char *path)
{
	AUTO_CLOSE int fd = open_at_once(top, path);

	return fd < 0 ? fd == -EWOULDBLOCK : guard_has_writer(fd);
}

bool guard_is_served(int top, const char *path)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_ENTRY struct node entry = ENTRY_INIT;

	if (entry_find(&entry, top, path, false) < 0)
		return false;
	(void)snprintf(address.sun_path, sizeof(address.sun_path), "%s", FD_PATH(entry.fd));
	return connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 ||
	       errno != ECONNREFUSED;
}
