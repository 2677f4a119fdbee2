/* The folders that every sandbox has: the system's, /etc, /dev, /proc and /sys. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/tree.h"
#include "overlay/mount/build.h"

#define TTY_GROUP "5" /* in every distribution */
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

/* Some entries of one folder. A name that ends in "*" stands for all that start so. */
struct allowed_entries {
	const char *folder;
	const char *const *names;
};

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* clang-format off */
static const struct allowed_entries top_entries[] = {
	{ "", NAMES("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32") },
	{ 0 },
};

/*
 * Nothing here tells of the host's users or network, and nothing may hold a credential, as
 * pip.conf, npmrc, gitconfig, maven/settings.xml and ssl/private may. A folder comes before those
 * in it.
 */
static const struct allowed_entries etc_entries[] = {
	{ "", NAMES("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*",
		    "os-release", "debian_version", "localtime", "timezone", "locale.alias",
		    "protocols", "services", "mime.types", "terminfo", "inputrc", "fonts",
		    "ca-certificates", "crypto-policies", "java*", "python*", "perl", "php", "R",
		    "ocaml", "mono", "texmf", "groff", "ImageMagick-*") },
	{ "ssl", NAMES("certs", "cert.pem", "ca-bundle.pem", "openssl.cnf") },
	{ "pki", NAMES("ca-trust", "java") },
	{ "pki/tls", NAMES("certs", "cert.pem", "openssl.cnf") },
	{ "maven", NAMES("m2.conf", "logging") },
	{ "chromium.d", NAMES("README") }, /* Debian's start script fails if the folder is empty */
	{ 0 },
};
/* clang-format on */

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

/* `entries` keeps the folder's names from one call to the next. */
static int show_matches(int from, int dir, const char *pattern, struct strv *entries)
{
	size_t len = strlen(pattern) - 1;
	int r = 0;

	if (pattern[len] != '*')
		return system_show(from, dir, pattern);
	if (entries->n == 0)
		r = tree_list(from, entries);
	for (size_t i = 0; r == 0 && i < entries->n; i++)
		if (strncmp(entries->v[i], pattern, len) == 0)
			r = system_show(from, dir, entries->v[i]);
	return r;
}

static int show_listing(const struct allowed_entries *allowed_entries, int source, int top)
{
	AUTO_CLOSE int from = kernel_open(source, allowed_entries->folder, O_PATH | O_DIRECTORY,
					  RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	AUTO_STRV struct strv entries = { 0 };
	AUTO_CLOSE int dir = -1;
	int r = 0;

	if (from < 0)
		return from == -ENOENT || from == -EACCES || from == -ELOOP ? 0 : from;
	if (*allowed_entries->folder && mkdirat(top, allowed_entries->folder, 0755) < 0)
		return -errno;
	dir = kernel_open(top, allowed_entries->folder, O_PATH, 0);
	if (dir < 0)
		return dir;
	for (const char *const *name = allowed_entries->names; r == 0 && *name; name++)
		r = show_matches(from, dir, *name, &entries);
	return r;
}

int system_fill_list(const struct mount *m, int source, int dir, struct error *err)
{
	for (const struct allowed_entries *l = m->parent ? etc_entries : top_entries; l->folder;
	     l++) {
		int r = show_listing(l, source, dir);

		if (r < 0)
			return fail(err, -r, "cannot bind the system's files in %s: %s", m->source,
				    strerror(-r));
	}
	return 0;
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

/* Among many users, whoever opens a terminal for another must be able to give it to them. */
int system_seal_dev(const struct root *root, int dir)
{
	AUTO_CLOSE int pts = -1;
	int r = kernel_set_mount(dir, &(struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY });

	if (r < 0 || !root_has_many_users(root))
		return r;
	pts = kernel_open(dir, "pts", O_PATH, 0);
	return pts < 0 ?
		       pts :
		       kernel_set_mount(pts, &(struct mount_attr){ .attr_clr = MOUNT_ATTR_RDONLY });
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

int system_mount_kernel(int top, struct error *err)
{
	AUTO_CLOSE int proc = kernel_new_mount("proc", NULL, INERT | atime_of("/proc"));
	AUTO_CLOSE int sys = -1;

	if (proc == -EPERM)
		return fail(err, EPERM,
			    "cannot mount /proc: parts of this container's /proc are masked; "
			    "`agentrun doctor` tells how to start it without");
	if (proc < 0 || kernel_attach(proc, top, "proc") < 0 || cover_tunables(proc) < 0)
		return fail_errno(err, "cannot mount /proc");

	sys = kernel_new_mount("sysfs", NULL, INERT | MOUNT_ATTR_RDONLY | atime_of("/sys"));
	if (sys == -EPERM)
		return 0; /* the host's is masked or missing; programs cope with an empty one */
	if (sys < 0 || kernel_attach(sys, top, "sys") < 0)
		return fail_errno(err, "cannot mount /sys");
	return 0;
}
