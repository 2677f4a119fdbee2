#include "base/fs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#define UMOUNT_DETACH 2 /* <sys/mount.h> and <linux/mount.h> cannot be included together */
#define OPEN_TRIES 64

static int result(long value)
{
	return value < 0 ? -errno : (int)value;
}

const char *kernel_fd_path(char out[static FD_PATH_MAX], int fd)
{
	(void)snprintf(out, FD_PATH_MAX, "/proc/self/fd/%d", fd);
	return out;
}

int kernel_open(int dir, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = (uint64_t)(flags | O_CLOEXEC), .resolve = resolve };
	int fd = -EAGAIN;

	if (!*path)
		return result(fcntl(dir, F_DUPFD_CLOEXEC, 0));
	/* A confined look-up of ".." gives up if any rename or mount on the machine overlaps it. */
	for (int i = 0; i < OPEN_TRIES && fd == -EAGAIN; i++)
		fd = result(syscall(SYS_openat2, dir, path, &how, sizeof(how)));
	return fd;
}

bool kernel_may_list(int dir, const char *name)
{
	return faccessat(dir, name, R_OK | X_OK, AT_EACCESS) == 0;
}

int kernel_new_mount(const char *type, const struct kernel_option *options, unsigned int attributes)
{
	AUTO_CLOSE int fs = result(syscall(SYS_fsopen, type, FSOPEN_CLOEXEC));

	if (fs < 0)
		return fs;
	if (syscall(SYS_fsconfig, fs, FSCONFIG_SET_STRING, "source", type, 0) < 0)
		return -errno;
	for (const struct kernel_option *o = options; o && o->key; o++)
		if (syscall(SYS_fsconfig, fs, o->value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
			    o->key, o->value, 0) < 0)
			return -errno;
	if (syscall(SYS_fsconfig, fs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	return result(syscall(SYS_fsmount, fs, FSMOUNT_CLOEXEC, attributes));
}

int kernel_set_mount(int tree, const struct mount_attr *attr)
{
	return result(syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, attr,
			      sizeof(*attr)));
}

int kernel_make_private(int tree)
{
	return kernel_set_mount(tree, &(struct mount_attr){ .propagation = MS_PRIVATE });
}

int kernel_clone(int dir, const char *path, unsigned int attributes)
{
	AUTO_CLOSE int tree = result(syscall(SYS_open_tree, dir, path,
					     OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE |
						     AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));

	if (tree >= 0 && attributes &&
	    kernel_set_mount(tree, &(struct mount_attr){ .attr_set = attributes }) < 0)
		return -errno;
	return take_fd(&tree);
}

int kernel_attach(int tree, int dir, const char *path)
{
	return result(syscall(SYS_move_mount, tree, "", dir, path,
			      MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

int kernel_switch_root(int tree)
{
	/* pivot_root(".", ".") stacks the old root on the new, so it needs no folder of its own. */
	if (fchdir(tree) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    syscall(SYS_umount2, ".", UMOUNT_DETACH) < 0)
		return -errno;
	return result(chdir("/"));
}
