/* The files of /etc that describe the sandbox rather than the host. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "overlay/mount/build.h"
#include "overlay/mount/mask.h"
#include "overlay/trust/trust.h"

#define APT_SETTINGS "apt/apt.conf.d"
#define APT_FILE APT_SETTINGS "/00agentrun"
#define STRICTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)
#define TABLE_MAX (1 << 20)

static char *passwd_text(const struct root *root)
{
	const struct account *a = root->request.account;

	return xasprintf("%s:x:%u:%u::%s:/bin/sh\n%s%s", a->name, a->uid, a->gid, root->home_name,
			 a->uid == 0 ? "" : "root:x:0:0::/root:/bin/sh\n",
			 a->uid == NOBODY ? "" : "nobody:x:65534:65534::/nonexistent:/bin/false\n");
}

static char *group_text(const struct root *root)
{
	const struct account *a = root->request.account;

	return xasprintf("%s:x:%u:\n%s%s", a->name, a->gid, a->gid == 0 ? "" : "root:x:0:\n",
			 a->gid == NOBODY ? "" : "nogroup:x:65534:\n");
}

static char *hosts_text(const struct root *root)
{
	return xasprintf("127.0.0.1 localhost\n127.0.1.1 %s\n::1 localhost\n",
			 root->request.hostname);
}

static char *hostname_text(const struct root *root)
{
	return xasprintf("%s\n", root->request.hostname);
}

static char *resolver_text(const struct root *root)
{
	return xasprintf("nameserver %s\n", root->request.resolver);
}

static char *nsswitch_text(const struct root *root)
{
	(void)root;
	return xstrdup("passwd: files\ngroup: files\nhosts: files dns\n"
		       "protocols: files\nservices: files\n");
}

static const struct etc_file {
	const char *name;
	char *(*text)(const struct root *root);
	bool table; /* a root directory's own entries follow ours, or the host's system accounts */
} files[] = {
	{ "passwd", passwd_text, true },	 { "group", group_text, true },
	{ "hosts", hosts_text, false },		 { "hostname", hostname_text, false },
	{ "resolv.conf", resolver_text, false }, { "nsswitch.conf", nsswitch_text, false },
};

bool etc_is_written(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		if (strcmp(files[i].name, name) == 0)
			return true;
	return strcmp(name, "mtab") == 0;
}

static bool is_hidden(const struct root *root, const char *folder, const struct etc_file *file)
{
	AUTO_FREE char *path = path_join(folder, file->name);

	return mask_is_hidden(root, path);
}

void etc_describe(const struct root *root, struct buf *out)
{
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		AUTO_FREE char *text = files[i].text(root);

		buf_printf(out, "%s%d", text, files[i].table && is_hidden(root, "/etc", &files[i]));
	}
	buf_add_char(out, trust_is_wanted(root->request.policy));
}

/* The text of a regular file, or NULL. */
static char *read_table(int source, const char *name)
{
	AUTO_CLOSE int fd = kernel_open(source, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, STRICTLY);
	struct stat st;
	ssize_t len;
	char *text;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size > TABLE_MAX)
		return NULL;
	text = xmalloc((size_t)st.st_size + 1);
	len = read(fd, text, (size_t)st.st_size);
	text[len < 0 ? 0 : len] = '\0';
	return text;
}

/* Removes what is there, and does not write through it: in a copy it may be a symlink. */
static int clear(int dir, const char *name)
{
	return unlinkat(dir, name, 0) < 0 && errno != ENOENT ? -errno : 0;
}

static char *system_entries(const struct root *root, int source, const char *name)
{
	AUTO_FREE char *users = read_table(source, "passwd"), *groups = NULL;

	if (users && strcmp(name, "passwd") == 0)
		return accounts_system_users(root->request.account, users);
	groups = users ? read_table(source, name) : NULL;
	return groups ? accounts_system_groups(root->request.account, users, groups) : NULL;
}

static int write_etc_file(const struct root *root, const struct mount *m,
			  const struct etc_file *file, int source, int dir)
{
	AUTO_FREE char *ours = file->text(root), *theirs = NULL;
	AUTO_CLOSE int fd = -1;

	if (file->table && source >= 0 && !is_hidden(root, m->source, file))
		theirs = m->access == ACCESS_SYSTEM ? system_entries(root, source, file->name) :
						      read_table(source, file->name);
	if (theirs && root->request.account->uid == 0 && mount_is_layered(m))
		return 0; /* root is there, and adduser refuses a table that has it twice */
	if (clear(dir, file->name) < 0)
		return -errno;
	fd = openat(dir, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	return fd < 0 || dprintf(fd, "%s%s", ours, theirs ? theirs : "") < 0 ? -errno : 0;
}

int etc_write(const struct root *root, const struct mount *m, int source, int dir)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(files); i++)
		r = write_etc_file(root, m, &files[i], source, dir);
	if (r == 0 && (clear(dir, "mtab") < 0 || symlinkat("../proc/self/mounts", dir, "mtab") < 0))
		return -errno;
	return r     ?:
		       trust_link(root->request.policy, m->access == ACCESS_SYSTEM ? dir : source,
				  dir);
}

/* apt switches to another user to download, which fails in a sandbox with one uid. */
static int make_apt_stay_root(int source, int dir)
{
	static const char text[] = "APT::Sandbox::User \"root\";\n";
	AUTO_CLOSE int theirs =
		source < 0 ? -1 : kernel_open(source, APT_SETTINGS, O_PATH | O_DIRECTORY, STRICTLY);

	if (theirs < 0)
		return 0;
	(void)mkdirat(dir, "apt", 0755);
	(void)mkdirat(dir, APT_SETTINGS, 0755);
	(void)clear(dir, APT_FILE);
	return write_new(dir, APT_FILE, 0644, text, strlen(text));
}

int etc_write_below(const struct root *root, const struct mount *m, int source, int top)
{
	AUTO_CLOSE int theirs = kernel_open(source, "etc", O_PATH | O_DIRECTORY, STRICTLY),
		       dir = -1;
	AUTO_FREE char *path = path_join(m->source, "etc");
	struct mount etc = *m;

	etc.source = path;
	(void)mkdirat(top, "etc", 0755);
	dir = kernel_open(top, "etc", O_PATH | O_DIRECTORY, STRICTLY);
	if (dir < 0)
		return dir;
	return etc_write(root, &etc, theirs, dir) ?:
		       root_has_many_users(root)  ? 0 :
						    make_apt_stay_root(theirs, dir);
}
