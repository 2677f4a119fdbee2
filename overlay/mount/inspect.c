#include "overlay/mount/inspect.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/mount/plan.h"

#define FAILED "the sandbox failed its check: "

static bool is_listed(const struct host_mounts *table, const char *point)
{
	for (size_t i = 0; i < table->n; i++)
		if (strcmp(table->v[i].point, point) == 0)
			return true;
	return false;
}

static int open_inside(pid_t pid, const char *inside)
{
	AUTO_FREE char *top_path = xasprintf("/proc/%d/root", pid);
	AUTO_CLOSE int top = open(top_path, O_PATH | O_CLOEXEC);

	return top < 0 ? -errno : kernel_open(top, inside, O_PATH, RESOLVE_IN_ROOT);
}

/* A bind brings the mounts beneath it along, and a planned one may then lie on top of them. */
static bool is_covered(pid_t pid, const struct host_mount *real)
{
	AUTO_CLOSE int fd = open_inside(pid, real->point);
	struct statx st;

	return fd == -ENOENT || (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &st) == 0 &&
				 st.stx_mnt_id != strtoull(real->id, NULL, 10));
}

/* Where a mount has landed, if the way to its place has a symlink in it. To be freed. */
static char *follow(pid_t pid, const char *inside)
{
	AUTO_CLOSE int fd = open_inside(pid, inside);
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
	char real[PATH_MAX];
	ssize_t len = readlink(link, real, sizeof(real));

	return len > 0 ? xstrndup(real, (size_t)len) : xstrdup(inside);
}

/* `points` has the real place of each planned mount. */
static const struct mount *planned_for(const struct root *root, const struct strv *points,
				       const char *point)
{
	size_t nearest = 0;

	for (size_t i = 1; i < points->n; i++)
		if (path_below(point, points->v[i]) &&
		    strlen(points->v[i]) >= strlen(points->v[nearest]))
			nearest = i;
	return &root->mounts[nearest];
}

static const char *fault_of(const struct root *root, const struct host_mount *real,
			    const struct mount *planned)
{
	bool writable = text_after(real->options, "rw");

	if (real->propagates)
		return "shares mount events with the host";
	if (planned->method == METHOD_DEVICES || planned->method == METHOD_KERNEL)
		return NULL;
	if (writable && (planned->access == ACCESS_SYSTEM || planned->access == ACCESS_READ))
		return "is writable";
	if (writable && mount_is_layered(planned) && strcmp(real->type, "overlay") != 0 &&
	    planned->method == METHOD_OVERLAY)
		return "is no overlay";
	if ((!strstr(real->options, "nosuid") &&
	     mount_attributes(root, planned->access) & MOUNT_ATTR_NOSUID) ||
	    (!strstr(real->options, "nodev") && !S_ISCHR(planned->st.st_mode)))
		return "honours devices or setuid files";
	return NULL;
}

static int compare(const struct root *root, pid_t pid, const struct host_mounts *table,
		   struct error *err)
{
	AUTO_STRV struct strv points = { 0 };

	FOR_EACH_MOUNT(m, root) {
		if (is_listed(table, m->inside) || m->method == METHOD_KERNEL) {
			strv_push(&points, m->inside);
			continue;
		}
		strv_take(&points, follow(pid, m->inside));
		if (!is_listed(table, points.v[points.n - 1]))
			return fail(err, EPERM, FAILED "nothing is mounted at %s", m->inside);
	}
	for (const struct host_mount *real = table->v; real && real < table->v + table->n; real++) {
		const struct mount *nearest = planned_for(root, &points, real->point);
		struct mount planned = *nearest;
		const char *fault;

		planned.method = mount_method(root, nearest);
		fault = fault_of(root, real, &planned);
		if (fault && !is_covered(pid, real))
			return fail(err, EPERM, FAILED "the mount at %s %s", real->point, fault);
	}
	return (int)table->n;
}

int root_inspect(const struct root *root, pid_t pid, struct error *err)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/mountinfo", pid);
	struct host_mounts table = { 0 };
	int r = host_mounts_read_from(&table, path, err) ?: compare(root, pid, &table, err);

	host_mounts_free(&table);
	return r;
}

void root_list_data(const struct root *root, struct strv *data, struct strv *system)
{
	static const char *const programs[] = { "/usr", "/bin", "/sbin", "/lib", "/lib64" };
	bool own_root = root->request.policy->sandbox.root;

	FOR_EACH_MOUNT(m, root) {
		bool of_root = own_root && m->source && m->method != METHOD_DEVICES;

		strv_push(m->access >= ACCESS_READ || of_root ? data : system, m->inside);
	}
	for (size_t i = 0; i < ARRAY_LEN(programs); i++)
		strv_push(system, programs[i]);
}

void root_list_devices(const struct root *root, struct strv *devices)
{
	const struct policy_mounts *named = &root->request.policy->files.write;

	FOR_EACH_MOUNT(m, root) {
		for (size_t i = 0; S_ISCHR(m->st.st_mode) && m->source && i < named->n; i++) {
			AUTO_FREE char *real = realpath(named->v[i].source, NULL);

			if (real && strcmp(real, m->source) == 0)
				strv_push(devices, m->source);
		}
	}
	strv_sort_unique(devices);
}
