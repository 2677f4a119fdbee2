#include "overlay/live/mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "base/tree_entry.h"

#define WORKSHOP "guard"
#define EMPTY_FOLDER "empty"
#define EMPTY_FILE "empty-file"
#define PINS "pins"
#define WRAPPED "bin"
#define WRAPPER "wrapper"
#define DRAFT "draft"
#define UMOUNT_DETACH 2

static int find(int top, const char *path)
{
	int fd = kernel_open(top, path, O_PATH | O_NOFOLLOW, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

	return fd == -ELOOP || fd == -ENOTDIR ? -ENOENT : fd;
}

/* Mounts a read-only bind of `name` in `dir` on `point`, over any that is there. */
static int bind_on(int dir, const char *name, int point)
{
	AUTO_CLOSE int tree = dir < 0	? dir :
			      point < 0 ? point :
					  kernel_clone(dir, name, MOUNT_ATTR_RDONLY);

	return tree < 0 ? tree : kernel_attach(tree, point, "");
}

static void detach(int mount)
{
	(void)syscall(SYS_umount2, FD_PATH(mount), UMOUNT_DETACH);
}

static uint64_t mount_id(int fd)
{
	struct statx st;

	return statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &st) == 0 ? st.stx_mnt_id : 0;
}

/*
 * The same, where `point` was found at `path`. The agent may have renamed it since, and the guard
 * would take whatever has a mount on it for the user's. So a mount that went astray comes off
 * again.
 */
static int bind_at(int dir, const char *name, int point, int top, const char *path)
{
	AUTO_CLOSE int tree = point < 0 ? point : kernel_clone(dir, name, MOUNT_ATTR_RDONLY);
	const int r = tree < 0 ? tree : kernel_attach(tree, point, "");
	AUTO_CLOSE int there = r < 0 ? r : find(top, path);

	if (r < 0 || (there >= 0 && mount_id(there) == mount_id(tree)))
		return r;
	detach(tree);
	return MIN(there, 0) ?: -ENOENT;
}

/* Root has no id on the sandbox's tmpfs, so it makes files there as the agent. */
static void act_as_owner_of(int dir)
{
	struct stat st = { .st_uid = geteuid(), .st_gid = getegid() };

	if (dir >= 0)
		(void)fstat(dir, &st);
	(void)setfsgid(st.st_gid);
	(void)setfsuid(st.st_uid);
}

static int make_workshop(struct live_mounts *m)
{
	if (mkdirat(m->scratch, WORKSHOP, 0755) < 0 ||
	    (m->workshop = find(m->scratch, WORKSHOP)) < 0 ||
	    mkdirat(m->workshop, EMPTY_FOLDER, 0755) < 0 || mkdirat(m->workshop, PINS, 0755) < 0 ||
	    write_new(m->workshop, EMPTY_FILE, 0444, "", 0) < 0 ||
	    (m->pins = find(m->workshop, PINS)) < 0)
		return -errno;
	return bind_on(m->workshop, EMPTY_FOLDER, m->workshop);
}

int live_mounts_open(struct live_mounts *m, int init, const struct layers *layers,
		     struct error *err)
{
	AUTO_CLOSE int host = kernel_open(AT_FDCWD, "/", O_PATH, 0);
	int r;

	if (host < 0 || setns(init, CLONE_NEWNS) < 0)
		return fail_errno(err, "cannot join the sandbox's mount namespace");
	for (size_t i = 0; i < layers->n; i++)
		if ((m->tops[i] = kernel_open(AT_FDCWD, layers->v[i].inside, O_PATH, 0)) < 0)
			return fail_errno(err, "cannot open %s inside", layers->v[i].inside);
	m->root = kernel_open(AT_FDCWD, "/", O_PATH, 0);
	m->scratch = kernel_open(AT_FDCWD, LIVE_SCRATCH, O_PATH | O_DIRECTORY, 0);
	if (m->scratch < 0)
		return fail_errno(err, "cannot open " LIVE_SCRATCH);
	if (fchdir(host) < 0 || chroot(".") < 0)
		return fail_errno(err, "cannot return to the host's root");
	act_as_owner_of(m->scratch);
	r = make_workshop(m);
	act_as_owner_of(-1);
	return r < 0 ? fail(err, -r, "cannot set up " LIVE_SCRATCH ": %s", strerror(-r)) : 0;
}

/* Each has its own, since the host can remove a pinned folder, and with it all that is on top. */
static int make_pin_point(struct live_mounts *m)
{
	AUTO_FREE char *name = xasprintf("%u", m->made++);
	int r;

	act_as_owner_of(m->scratch);
	r = mkdirat(m->pins, name, 0755) < 0 ? -errno : 0;
	act_as_owner_of(-1);
	return r ?: find(m->pins, name);
}

/*
 * A mount in the agent's own view would make each rename across it fail with EXDEV. But a folder is
 * a mount point through whichever bind it was mounted on, so this uses one that is out of sight.
 */
int live_mounts_pin(struct live_mounts *m, int top, const char *path)
{
	AUTO_CLOSE int folder = find(top, path), point = make_pin_point(m), after = -1;
	const int r = bind_on(folder, "", point) ?: bind_on(m->workshop, EMPTY_FOLDER, point);
	struct stat pinned, there;

	if (r < 0)
		return r;
	after = find(top, path); /* it may have been moved just before */
	if (fstat(folder, &pinned) < 0 || fstat(after, &there) < 0 || pinned.st_ino != there.st_ino)
		return -ENOENT;
	return 0;
}

int live_mounts_make_read_only(int top, const char *path)
{
	AUTO_CLOSE int point = find(top, path);

	return bind_at(point, "", point, top, path);
}

int live_mounts_hide(const struct live_mounts *m, int top, const char *path)
{
	AUTO_ENTRY struct node point = ENTRY_INIT;

	if (entry_find(&point, top, path, false) < 0)
		return -ENOENT;
	return bind_at(m->workshop, S_ISDIR(point.st.st_mode) ? EMPTY_FOLDER : EMPTY_FILE, point.fd,
		       top, path);
}

/* The agent may have put anything at the name, so the file is made out of its reach. */
static int write_private(const struct live_mounts *m, const char *name, const struct buf *text)
{
	AUTO_FREE char *target = path_join(LIVE_SCRATCH, name);
	int r = write_new(m->workshop, DRAFT, 0644, text->data, text->len);

	if (r == 0 && renameat(m->workshop, DRAFT, m->scratch, name) < 0)
		(void)unlinkat(m->workshop, DRAFT, 0);
	if (r == 0 && symlinkat(target, m->workshop, name) < 0 && errno != EEXIST)
		r = -errno;
	return r;
}

int live_mounts_copy_in(const struct live_mounts *m, const char *name, const struct buf *text)
{
	int r;

	act_as_owner_of(m->scratch);
	r = write_private(m, name, text);
	act_as_owner_of(-1);
	return r;
}

int live_mounts_redirect(const struct live_mounts *m, int top, const char *path, const char *name,
			 const struct buf *text)
{
	AUTO_CLOSE int point = find(top, path);

	return live_mounts_copy_in(m, name, text) ?: bind_at(m->workshop, name, point, top, path);
}

int live_mounts_lend(struct live_mounts *m, int top, const char *path)
{
	AUTO_FREE char *name = xasprintf("lent.%u", m->made++);
	AUTO_CLOSE int point = find(top, path), tree = -1;
	int r;

	act_as_owner_of(m->scratch);
	r = tree_copy(point, m->workshop, name, &(struct tree_copy_options){ 0 }, NULL);
	act_as_owner_of(-1);
	if (r < 0 || (tree = kernel_clone(m->workshop, name, 0)) < 0)
		return r ?: tree;
	return kernel_attach(tree, point, "");
}

/* The agent may be at work, so the folder is filled out of its reach. */
static int make_wrapper(const struct live_mounts *m, const char *name, const struct buf *script)
{
	int r = mkdirat(m->workshop, WRAPPED, 0755) < 0 ? -errno : 0;

	r = r						      ?:
		    write_new(m->workshop, name, 0755, "", 0) ?:
		    write_new(m->workshop, WRAPPER, 0755, script->data, script->len);
	return r ?: renameat(m->workshop, WRAPPED, m->scratch, WRAPPED) < 0 ? -errno : 0;
}

int live_mounts_wrap(const struct live_mounts *m, const char *path, const struct buf *script)
{
	AUTO_FREE char *name = path_join(WRAPPED, basename(path));
	AUTO_ENTRY struct node program = ENTRY_INIT;
	AUTO_CLOSE int point = -1;
	int r = entry_find(&program, m->root, path, false);

	if (r < 0 || !S_ISREG(program.st.st_mode) || faccessat(m->root, "bin/sh", X_OK, 0) < 0)
		return -ENOENT;
	act_as_owner_of(m->scratch);
	r = make_wrapper(m, name, script);
	act_as_owner_of(-1);
	point = find(m->scratch, name);
	return r ?: bind_on(program.fd, "", point) ?: bind_on(m->workshop, WRAPPER, program.fd);
}

bool live_mounts_has(int top, const char *path)
{
	AUTO_CLOSE int point = find(top, path);
	struct statx st;

	return point >= 0 && statx(point, "", AT_EMPTY_PATH, 0, &st) == 0 &&
	       (st.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

void live_mounts_remove(int top, const char *path)
{
	AUTO_CLOSE int point = find(top, path);

	if (point >= 0)
		detach(point);
}
