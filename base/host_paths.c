#include "base/host_paths.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#define LINKS_MAX 40 /* as in the kernel */
#define MOUNTINFO_MAX (64 << 20)

int host_resolve(const char *path, enum host_need need, char **real, struct strv *links)
{
	AUTO_FREE char *pending = xstrdup(path);
	char done[PATH_MAX] = "", target[PATH_MAX];
	char *rest = pending, *name;
	int followed = 0;

	while ((name = strsep(&rest, "/"))) {
		size_t len = strlen(done);
		ssize_t n;

		if (!*name || strcmp(name, ".") == 0)
			continue;
		if (strcmp(name, "..") == 0) {
			if (len)
				*strrchr(done, '/') = '\0';
			continue;
		}
		if (len + 1 + strlen(name) >= sizeof(done))
			return -ENAMETOOLONG;
		done[len] = '/';
		memcpy(done + len + 1, name, strlen(name) + 1);

		n = readlink(done, target, sizeof(target) - 1);
		if (n < 0 && errno == EINVAL)
			continue;
		if (n < 0 && need == HOST_MAY_BE_MISSING &&
		    (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
			continue;
		if (n < 0)
			return -errno;
		if (++followed > LINKS_MAX)
			return -ELOOP;
		target[n] = '\0';
		strv_push(links, done);
		done[target[0] == '/' ? 0 : len] = '\0';
		rest = xasprintf("%s/%s", target, rest ? rest : "");
		free(pending);
		pending = rest;
	}
	*real = xstrdup(*done ? done : "/");
	return 0;
}

/* The next field of a mountinfo line, in which space, tab, newline and "\" are octal escapes. */
static const char *next_field(char **line)
{
	char *field = strsep(line, " "), *out = field;

	if (!field)
		return "";
	for (const char *in = field; *in; in++) {
		if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return field;
}

static const char *find_upper(char *options)
{
	for (char *option; (option = strsep(&options, ","));)
		if (text_after(option, "upperdir=/"))
			return next_field(&option) + strlen("upperdir=");
	return NULL;
}

int host_mounts_read(struct host_mounts *mounts, struct error *err)
{
	return host_mounts_read_from(mounts, "/proc/self/mountinfo", err);
}

int host_mounts_read_from(struct host_mounts *mounts, const char *mountinfo, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	int r = read_file(AT_FDCWD, mountinfo, MOUNTINFO_MAX, &text);
	char *rest, *line;

	if (r < 0)
		return fail(err, -r, "cannot read %s: %s", mountinfo, strerror(-r));
	mounts->text = buf_take(&text);
	for (rest = mounts->text; (line = strsep(&rest, "\n")) && *line;) {
		struct host_mount m = { 0 };

		m.id = next_field(&line);
		next_field(&line); /* its parent's */
		m.device = next_field(&line);
		m.root = next_field(&line);
		m.point = next_field(&line);
		m.options = next_field(&line);
		for (const char *tag; line && strcmp(tag = next_field(&line), "-") != 0;)
			m.propagates |= text_after(tag, "shared:") || text_after(tag, "master:");
		m.type = next_field(&line);
		next_field(&line); /* its source */
		m.upper = strcmp(m.type, "overlay") == 0 ? find_upper(line) : NULL;
		ARRAY_PUSH(mounts->v, mounts->n, m);
	}
	return 0;
}

void host_mounts_free(struct host_mounts *mounts)
{
	free(mounts->v);
	free(mounts->text);
	*mounts = (struct host_mounts){ 0 };
}

bool host_has_submounts(const struct host_mounts *mounts, const char *path)
{
	for (size_t i = 0; i < mounts->n; i++) {
		const char *rest = path_below(mounts->v[i].point, path);

		if (rest && *rest)
			return true;
	}
	return false;
}

bool host_is_kernel_tree(const struct host_mounts *mounts, const char *path)
{
	static const char *const types[] = {
		"proc",	   "sysfs",    "devtmpfs",   "devpts", "cgroup", "cgroup2",  "debugfs",
		"tracefs", "configfs", "securityfs", "bpf",    "mqueue", "efivarfs", "nsfs",
	};
	const struct host_mount *nearest = NULL;

	/* Of two mounts at one place, the later covers the earlier. */
	for (const struct host_mount *m = mounts->v; m && m < mounts->v + mounts->n; m++)
		if (path_below(path, m->point) &&
		    (!nearest || strlen(m->point) >= strlen(nearest->point)))
			nearest = m;
	for (size_t i = 0; nearest && i < ARRAY_LEN(types); i++)
		if (strcmp(nearest->type, types[i]) == 0)
			return true;
	return false;
}

static bool same_file(const char *left, const char *right)
{
	struct stat a, b;

	return lstat(left, &a) == 0 && lstat(right, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* Assumes that `real` is on `holder`. A mount may be covered, so each alias is checked. */
static void aliases_by(const struct host_mounts *mounts, const struct host_mount *holder,
		       const char *real, struct strv *aliases)
{
	AUTO_FREE char *in_fs = path_join(holder->root, path_below(real, holder->point));

	if (holder->upper) {
		AUTO_FREE char *written = path_join(holder->upper, in_fs + 1);
		char *alias = realpath(written, NULL);

		if (alias)
			strv_take(aliases, alias);
	}
	for (const struct host_mount *m = mounts->v; m && m < mounts->v + mounts->n; m++) {
		AUTO_FREE char *alias = NULL, *original = NULL;
		const char *rest;

		if (m == holder || strcmp(m->device, holder->device) != 0)
			continue;
		if ((rest = path_below(in_fs, m->root))) {
			alias = path_join(m->point, rest);
			original = xstrdup(real);
		} else if ((rest = path_below(m->root, in_fs))) {
			alias = xstrdup(m->point);
			original = path_join(real, rest);
		}
		if (alias && !path_below(alias, real) && same_file(alias, original))
			strv_push(aliases, alias);
	}
}

void host_aliases(const struct host_mounts *mounts, const char *path, struct strv *aliases)
{
	for (size_t i = 0; i < mounts->n; i++)
		if (path_below(path, mounts->v[i].point))
			aliases_by(mounts, &mounts->v[i], path, aliases);
}
