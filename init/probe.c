#include "init/process.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "base/buf.h"
#include "base/secret_patterns.h"
#include "protocol/network.h"

#define FILES_MAX 2000000
#define FINDINGS_MAX 1000
#define DEPTH_MAX 128
#define HEAD_BYTES 65536 /* read of each file */

struct walk {
	const struct strv *arguments;
	struct buf path;
	size_t files, findings;
};

static void report(enum probe_tag tag, const char *kind, const char *text)
{
	if (dprintf(STDOUT_FILENO, "%c%s%s%s%c", tag, kind, *kind ? "\t" : "", text, 0) < 0)
		_exit(EIO);
}

static void report_path(struct walk *w, enum probe_tag tag, const char *kind)
{
	w->findings++;
	report(tag, kind, w->path.data);
}

static bool connects(const void *address, size_t len)
{
	const struct sockaddr *to = address;
	AUTO_CLOSE int fd = socket(to->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return fd >= 0 && connect(fd, to, (socklen_t)len) == 0;
}

static bool reaches_port(uint32_t host, const char *port)
{
	const struct sockaddr_in to = { .sin_family = AF_INET,
					.sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
					.sin_addr = { htonl(host) } };

	return connects(&to, sizeof(to));
}

static bool reaches_abstract(const char *name)
{
	struct sockaddr_un to = { .sun_family = AF_UNIX };
	size_t len = strnlen(name, sizeof(to.sun_path) - 1);

	memcpy(to.sun_path + 1, name, len);
	return connects(&to, offsetof(struct sockaddr_un, sun_path) + 1 + len);
}

static bool reaches(const char *canary)
{
	switch (*canary) {
	case PROBE_LOOPBACK:
		return reaches_port(INADDR_LOOPBACK, canary + 1);
	case PROBE_ROUTER:
		return reaches_port(NETNS_ROUTER_ADDR, canary + 1);
	case PROBE_ABSTRACT:
		return reaches_abstract(canary + 1);
	case PROBE_FILE:
		return access(canary + 1, F_OK) == 0;
	default:
		return false;
	}
}

/* The agent can change the mode of what it owns, unless that is mounted read-only. */
static void report_unreadable(struct walk *w, int dir, const char *name, const struct stat *st)
{
	if (errno == ENOENT)
		return;
	if (errno != EACCES ||
	    (st->st_uid == geteuid() && !(faccessat(dir, name, W_OK, 0) < 0 && errno == EROFS)))
		report_path(w, PROBE_UNSEEN, "");
}

static void scan_file(struct walk *w, int dir, const char *name, const struct stat *st)
{
	static char head[HEAD_BYTES];
	AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	ssize_t len = fd < 0 ? -1 : read(fd, head, sizeof(head));
	const char *kind;

	if (len < 0) {
		report_unreadable(w, dir, name, st);
		return;
	}
	kind = credential_in_path(w->path.data);
	if (!kind && !memchr(head, '\0', (size_t)len))
		kind = credential_in_text(head, (size_t)len);
	if (!kind)
		kind = credential_in_dotenv(w->path.data, head, (size_t)len);
	if (kind)
		report_path(w, PROBE_CREDENTIAL, kind);
}

/* We never connect to another's socket. One seen through an overlay cannot reach the host. */
static void scan_socket(struct walk *w, int dir, const char *name)
{
	AUTO_CLOSE int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct statfs fs;

	if (fd < 0 || fstatfs(fd, &fs) < 0 || fs.f_type != OVERLAYFS_SUPER_MAGIC)
		report_path(w, PROBE_SOCKET, "");
}

static bool is_excluded(const struct walk *w)
{
	for (char **argument = w->arguments->v; *argument; argument++)
		if ((**argument == PROBE_WALK || **argument == PROBE_SKIP) &&
		    strcmp(*argument + 1, w->path.data) == 0)
			return true;
	return false;
}

static bool over_limit(const struct walk *w)
{
	return w->files >= FILES_MAX || w->findings >= FINDINGS_MAX;
}

static void scan(struct walk *w, int dir, const char *name, unsigned depth);

static void scan_folder(struct walk *w, int dir, const char *name, const struct stat *st,
			unsigned depth)
{
	int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *list = fd < 0 ? NULL : fdopendir(fd);
	size_t len = w->path.len;

	if (!list) {
		/* If it can be entered but not listed, files in it can be read by name. */
		if (faccessat(dir, name, X_OK, 0) == 0)
			report_path(w, PROBE_UNSEEN, "");
		else
			report_unreadable(w, dir, name, st);
		return;
	}
	while (!over_limit(w)) {
		errno = 0;
		const struct dirent *entry = readdir(list);

		if (!entry && errno)
			report_path(w, PROBE_UNSEEN, "");
		if (!entry)
			break;
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		buf_printf(&w->path, "%s%s", len > 1 ? "/" : "", entry->d_name);
		if (!is_excluded(w))
			scan(w, fd, entry->d_name, depth + 1);
		buf_truncate(&w->path, len);
	}
	closedir(list);
}

static void scan(struct walk *w, int dir, const char *name, unsigned depth)
{
	struct stat st = { .st_uid = geteuid() };

	w->files++;
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		report_unreadable(w, dir, ".", &st);
	else if (depth > DEPTH_MAX)
		report_path(w, PROBE_UNSEEN, "");
	else if (S_ISDIR(st.st_mode))
		scan_folder(w, dir, name, &st, depth);
	else if (S_ISREG(st.st_mode) && st.st_size > 0)
		scan_file(w, dir, name, &st);
	else if (S_ISSOCK(st.st_mode) || S_ISFIFO(st.st_mode))
		scan_socket(w, dir, name);
}

int probe_run(const struct strv *arguments)
{
	struct walk w = { .arguments = arguments };
	struct utsname kernel;

	if (uname(&kernel) == 0)
		report(PROBE_KERNEL, "", kernel.version);
	for (char **argument = arguments->v; *argument; argument++) {
		const char *rest = *argument + 1;

		if (reaches(*argument))
			report(**argument, "", rest);
		if (**argument != PROBE_WALK)
			continue;
		AUTO_FREE char *real = realpath(rest, NULL);

		buf_add_str(&w.path, rest);
		scan(&w, AT_FDCWD, real ?: rest, 0);
		if (over_limit(&w))
			report_path(&w, PROBE_UNSEEN, "");
		buf_truncate(&w.path, 0);
	}
	buf_printf(&w.path, "%zu", w.files);
	report(PROBE_COUNT, "", w.path.data);
	buf_free(&w.path);
	return 0;
}
