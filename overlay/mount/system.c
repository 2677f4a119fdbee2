/* The folders that every sandbox has: the system's, /etc, /dev, /proc and /sys. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/sha256.h"
#include "overlay/mount/build.h"

#define TTY_GROUP "5" /* in every distribution */
#define MACHINE_ID_HEX 32
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

static const char *const top_entries[] = {
	"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"
};

static const char *const devices[] = { "null", "zero", "full", "random", "urandom", "tty" };

static const struct {
	const char *name, *target;
} device_links[] = {
	{ "ptmx", "pts/ptmx" },		 { "fd", "/proc/self/fd" },
	{ "stdin", "/proc/self/fd/0" },	 { "stdout", "/proc/self/fd/1" },
	{ "stderr", "/proc/self/fd/2" },
};

static int bind_entry(int from, int dir, const char *name, mode_t type)
{
	AUTO_CLOSE int tree = kernel_clone(from, name, 0);
	struct stat st;

	if (tree < 0 || fstat(tree, &st) < 0)
		return -errno;
	if ((st.st_mode & S_IFMT) != type) {
		errno = ESTALE;
		return -errno;
	}
	if ((S_ISDIR(type) ? mkdirat(dir, name, 0755) : mknodat(dir, name, S_IFREG, 0)) < 0)
		return -errno;
	return kernel_attach(tree, dir, name);
}

int system_show(int from, int dir, const char *name)
{
	char target[PATH_MAX];
	struct stat st;
	ssize_t len;

	if (fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT || errno == EACCES ? 0 : -errno;
	if (S_ISDIR(st.st_mode) || S_ISREG(st.st_mode))
		return bind_entry(from, dir, name, st.st_mode & S_IFMT);
	if (!S_ISLNK(st.st_mode))
		return 0;
	len = readlinkat(from, name, target, sizeof(target) - 1);
	if (len < 0)
		return -errno;
	target[len] = '\0';
	return symlinkat(target, dir, name) < 0 ? -errno : 0;
}

/* A mount in /var/run needs a folder there, and then gets one in place of the link. */
static bool needs_var_run(const struct root *root)
{
	FOR_EACH_MOUNT(m, root)
		if (path_below(m->inside, "/var/run"))
			return true;
	return false;
}

static int make_var(const struct root *root, int top)
{
	static const char *const folders[] = { "var", "var/cache", "var/lib", "var/lib/dbus",
					       "var/log" };
	char id[SHA256_HEX + 1];

	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		if (mkdirat(top, folders[i], 0755) < 0)
			return -errno;
	if (!needs_var_run(root) && symlinkat("/run", top, "var/run") < 0)
		return -errno;
	sha256_hex(root->request.run_dir, strlen(root->request.run_dir), id);
	id[MACHINE_ID_HEX] = '\n';
	return write_new(top, &MACHINE_ID_PATH[1], 0444, id, MACHINE_ID_HEX + 1);
}

static int fill_top(const struct root *root, int source, int top)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(top_entries); i++)
		r = system_show(source, top, top_entries[i]);
	return r ?: make_var(root, top);
}

int system_fill_list(const struct root *root, const struct mount *m, int source, int dir,
		     struct error *err)
{
	int r = 0;

	if (!m->parent)
		r = fill_top(root, source, dir);
	else if (!root->system.tree)
		r = system_tree_write(root, dir);
	if (r < 0)
		return fail(err, -r, "cannot show the system's files in %s: %s", m->source,
			    strerror(-r));
	return system_tree_bind(root, m->parent != NULL, dir, err);
}

/* The queues of the sandbox's ipc namespace. Landlock refuses mq_open() without a rule for them. */
static int mount_queues(int dir, struct error *err)
{
	AUTO_CLOSE int queues = kernel_new_mount("mqueue", NULL, INERT);

	if (queues == -ENODEV)
		return 0; /* this kernel has none */
	if (queues < 0 || mkdirat(dir, "mqueue", 0755) < 0 ||
	    kernel_attach(queues, dir, "mqueue") < 0)
		return fail_errno(err, "cannot mount /dev/mqueue");
	return 0;
}

int system_fill_dev(const struct root *root, int dir, struct error *err)
{
	const struct kernel_option options[] = {
		{ "ptmxmode", "0666" },
		{ "mode", "0620" },
		{ "max", "256" }, /* all sandboxes and containers draw on one pool */
		{ root_has_many_users(root) ? "gid" : NULL, TTY_GROUP },
		{ 0 },
	};
	AUTO_CLOSE int host = kernel_open(AT_FDCWD, "/dev", O_PATH, 0);
	AUTO_CLOSE int pts = -1;

	for (size_t i = 0; i < ARRAY_LEN(devices); i++)
		if (host < 0 || bind_entry(host, dir, devices[i], S_IFCHR) < 0)
			return fail_errno(err, "cannot bind /dev/%s", devices[i]);
	for (size_t i = 0; i < ARRAY_LEN(device_links); i++)
		if (symlinkat(device_links[i].target, dir, device_links[i].name) < 0)
			return fail_errno(err, "cannot make /dev/%s", device_links[i].name);
	pts = kernel_new_mount("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
	if (pts < 0 || mkdirat(dir, "pts", 0755) < 0 || kernel_attach(pts, dir, "pts") < 0)
		return fail_errno(err, "cannot mount /dev/pts");
	return mount_queues(dir, err);
}

static int unseal(int mount)
{
	return kernel_set_mount(mount, &(struct mount_attr){ .attr_clr = MOUNT_ATTR_RDONLY });
}

/*
 * On a writable mount of /dev/null, anyone may set its time to now, as `touch` does. Only its owner
 * may do more. Among many users, whoever opens a terminal for another must be able to give it away.
 */
int system_seal_dev(const struct root *root, int dir)
{
	AUTO_CLOSE int null = kernel_open(dir, "null", O_PATH, 0), pts = -1;
	int r = kernel_set_mount(dir, &(struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY });
	struct stat st;

	if (r == 0 && fstat(null, &st) == 0 && st.st_uid == NOBODY && geteuid() != NOBODY)
		(void)!unseal(null); /* the host's own mount may be read-only */
	if (r < 0 || !root_has_many_users(root))
		return r;
	pts = kernel_open(dir, "pts", O_PATH, 0);
	return pts < 0 ? pts : unseal(pts);
}

/* A user namespace gets a new /proc or /sys only with the access-time setting of the host's. */
static unsigned int atime_of(const char *path)
{
	unsigned int attributes = MOUNT_ATTR_STRICTATIME;
	struct statvfs fs;

	if (statvfs(path, &fs) < 0)
		return MOUNT_ATTR_RELATIME;
	if (fs.f_flag & ST_NOATIME)
		attributes = MOUNT_ATTR_NOATIME;
	else if (fs.f_flag & ST_RELATIME)
		attributes = MOUNT_ATTR_RELATIME;
	return attributes | (fs.f_flag & ST_NODIRATIME ? MOUNT_ATTR_NODIRATIME : 0);
}

/*
 * The host's uid 0 needs no capability to set the kernel's tunables, and an outer user namespace
 * may have given it an ordinary number. Not done always, as it keeps a nested sandbox from /proc.
 */
static int cover_tunables(int proc)
{
	static const char *const names[] = { "sys", "sysrq-trigger", "irq", "bus" };

	if (faccessat(proc, "sys/kernel/core_pattern", W_OK, AT_EACCESS) < 0)
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		AUTO_CLOSE int tree = kernel_clone(proc, names[i], MOUNT_ATTR_RDONLY);

		if (tree != -ENOENT && (tree < 0 || kernel_attach(tree, proc, names[i]) < 0))
			return -errno;
	}
	return 0;
}

int root_make_proc(struct error *err)
{
	int proc = kernel_new_mount("proc", NULL, INERT | atime_of("/proc"));

	if (proc == -EPERM)
		return fail(err, EPERM,
			    "cannot mount /proc: parts of this container's /proc are masked; "
			    "`agentrun doctor` tells how to start it without");
	return proc < 0 ? fail_errno(err, "cannot mount /proc") : proc;
}

int system_mount_kernel(int top, int proc, struct error *err)
{
	AUTO_CLOSE int sys = -1;

	if (kernel_attach(proc, top, "proc") < 0 || cover_tunables(proc) < 0)
		return fail_errno(err, "cannot mount /proc");

	sys = kernel_new_mount("sysfs", NULL, INERT | MOUNT_ATTR_RDONLY | atime_of("/sys"));
	if (sys == -EPERM)
		return 0; /* the host's is masked or missing; programs cope with an empty one */
	if (sys < 0 || kernel_attach(sys, top, "sys") < 0)
		return fail_errno(err, "cannot mount /sys");
	return 0;
}
