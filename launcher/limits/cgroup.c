#include "launcher/limits/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/procfs.h"
#include "base/text.h"

#define CALLERS "agentrun-callers"
#define SANDBOX "sandbox"
/* Those in a delegated cgroup may be forking while they are moved out of it. */
#define VACATE_TRIES 8

static const struct controller {
	const char *name, *max, *events, *counter;
} controllers[CGROUP_CONTROLLERS] = {
	/* Not its "max", which also counts each time that the page cache had to give way. */
	[CGROUP_MEMORY] = { "memory", "memory.max", "memory.events", "oom " },
	[CGROUP_PIDS] = { "pids", "pids.max", "pids.events", "max " },
};

struct cgroup {
	char *path;
	int fd;
	int events[CGROUP_CONTROLLERS]; /* -1 unless that limit is set */
	int news;			/* an epoll set of those: they signal with POLLPRI */
};

static bool is_cgroup(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;
}

char *cgroup_own_path(void)
{
	static const char *const mounts[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
	AUTO_FREE char *text = procfs_read(AT_FDCWD, "/proc/self/cgroup");
	const char *own = procfs_find(text, "0::");

	if (!own || text_after(own, "/.."))
		return NULL;
	for (size_t i = 0; i < ARRAY_LEN(mounts); i++)
		if (is_cgroup(mounts[i]))
			return xasprintf("%s%.*s", mounts[i],
					 own[1] == '\n' ? 0 : (int)strcspn(own, "\n"), own);
	return NULL;
}

char *cgroup_home_path(void)
{
	const char *chosen = getenv("AGENTRUN_CGROUP");
	char *path;

	if (chosen && *chosen)
		return is_cgroup(chosen) ? xstrdup(chosen) : NULL;
	path = cgroup_own_path();
	if (path && text_ends_with(path, "/" CALLERS))
		*strrchr(path, '/') = '\0';
	return path;
}

bool cgroup_offers(const char *path, enum cgroup_controller controller)
{
	AUTO_FREE char *file = xasprintf("%s/cgroup.controllers", path);
	AUTO_FREE char *text = procfs_read(AT_FDCWD, file);

	for (char *rest = text, *word; (word = strsep(&rest, " \n"));)
		if (strcmp(word, controllers[controller].name) == 0)
			return true;
	return false;
}

static int write_number(int dir, const char *file, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	return write_existing(dir, file, text);
}

/* systemd marks a cgroup that it has left to its owner to arrange. */
static bool is_marked_delegated(int home)
{
	char value;

	return (fgetxattr(home, "user.delegate", &value, 1) == 1 ||
		fgetxattr(home, "trusted.delegate", &value, 1) == 1) &&
	       value == '1';
}

static bool are_all_ours(const char *pids, const struct cgroup_request *request)
{
	char *end;

	for (long pid; (pid = strtol(pids, &end, 10)), end != pids; pids = end)
		if (pid != getpid() && pid != request->init && pid != request->router)
			return false;
	return true;
}

/* Moves the processes of `home` one level down, if that is ours to do. */
static bool move_processes_down(int home, const struct cgroup_request *request)
{
	AUTO_FREE char *pids = procfs_read(home, "cgroup.procs");

	if (!pids || !(are_all_ours(pids, request) || is_marked_delegated(home)) ||
	    (mkdirat(home, CALLERS, 0755) < 0 && errno != EEXIST))
		return false;
	for (char *rest = pids, *pid; (pid = strsep(&rest, "\n")) && *pid;)
		if (write_existing(home, CALLERS "/cgroup.procs", pid) < 0 && errno != ESRCH)
			return false;
	return true;
}

static bool has_processes(int home)
{
	AUTO_FREE char *pids = procfs_read(home, "cgroup.procs");

	return !pids || *pids;
}

/*
 * Only the true root, which has no cgroup.type, may both hold processes and hand controllers down.
 * Elsewhere the kernel would take "+pids" all the same, and make the cgroup one for threads only.
 */
static void enable_controller(int home, const char *path, const struct cgroup_request *request)
{
	bool is_root = faccessat(home, "cgroup.type", F_OK, 0) < 0;

	for (enum cgroup_controller c = 0; c < CGROUP_CONTROLLERS; c++) {
		AUTO_FREE char *order = xasprintf("+%s", controllers[c].name);

		if (request->max[c] == UINT64_MAX || !cgroup_offers(path, c))
			continue;
		for (int tries = 0; !is_root && has_processes(home); tries++)
			if (tries == VACATE_TRIES || !move_processes_down(home, request))
				return;
		(void)!write_existing(home, "cgroup.subtree_control", order);
	}
}

static void set_limit(struct cgroup *cgroup, enum cgroup_controller c,
		      const struct cgroup_request *request)
{
	AUTO_CLOSE int events = openat(cgroup->fd, controllers[c].events, O_RDONLY | O_CLOEXEC);

	if (events < 0)
		return;
	if (cgroup->news < 0)
		cgroup->news = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_ctl(cgroup->news, EPOLL_CTL_ADD, events,
		      &(struct epoll_event){ .events = EPOLLPRI }) < 0)
		return;
	if (write_number(cgroup->fd, controllers[c].max, request->max[c]) < 0)
		return;
	cgroup->events[c] = take_fd(&events);
	if (c == CGROUP_MEMORY) {
		/* Or the host's swap would fill first. The file is absent if swap is not accounted.
		 */
		(void)!write_existing(cgroup->fd, "memory.swap.max", "0");
		(void)!write_existing(cgroup->fd, "memory.oom.group",
				      request->kill_one ? "0" : "1");
	}
}

static bool build(struct cgroup *cgroup, const struct cgroup_request *request)
{
	if (mkdir(cgroup->path, 0755) < 0)
		return false;
	cgroup->fd = open(cgroup->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* With no cgroups of the agent's making below, ours can be removed. */
	if (cgroup->fd < 0 || mkdirat(cgroup->fd, SANDBOX, 0755) < 0 ||
	    write_existing(cgroup->fd, "cgroup.max.descendants", "1") < 0)
		return false;
	for (enum cgroup_controller c = 0; c < CGROUP_CONTROLLERS; c++)
		if (request->max[c] != UINT64_MAX)
			set_limit(cgroup, c, request);
	return write_number(cgroup->fd, SANDBOX "/cgroup.procs", (uint64_t)request->init) == 0;
}

struct cgroup *cgroup_create(const struct cgroup_request *request)
{
	AUTO_FREE char *path = cgroup_home_path();
	AUTO_CLOSE int home = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	struct cgroup *cgroup;

	if (home < 0)
		return NULL;
	enable_controller(home, path, request);
	cgroup = xmalloc(sizeof(*cgroup));
	*cgroup = (struct cgroup){ .path = xasprintf("%s/agentrun-%s", path, request->run_id),
				   .fd = -1,
				   .events = { -1, -1 },
				   .news = -1 };
	if (build(cgroup, request))
		return cgroup;
	cgroup_remove(cgroup);
	return NULL;
}

bool cgroup_enforces(const struct cgroup *cgroup, enum cgroup_controller controller)
{
	return cgroup && cgroup->events[controller] >= 0;
}

static uint64_t count_events(const struct cgroup *cgroup, enum cgroup_controller controller,
			     const char *counter)
{
	char text[512] = "";

	if (!cgroup_enforces(cgroup, controller) ||
	    pread(cgroup->events[controller], text, sizeof(text) - 1, 0) <= 0)
		return 0;
	return procfs_number(text, counter);
}

bool cgroup_was_hit(const struct cgroup *cgroup, enum cgroup_controller controller)
{
	return count_events(cgroup, controller, controllers[controller].counter) > 0;
}

uint64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
	return count_events(cgroup, CGROUP_MEMORY, "oom_kill ");
}

int cgroup_events_fd(const struct cgroup *cgroup)
{
	return cgroup ? cgroup->news : -1;
}

bool cgroup_cpu_ms(const struct cgroup *cgroup, uint64_t *ms)
{
	AUTO_FREE char *text = procfs_read(cgroup->fd, "cpu.stat");

	if (!text)
		return false;
	*ms = procfs_number(text, "usage_usec ") / 1000;
	return true;
}

void cgroup_remove(struct cgroup *cgroup)
{
	if (!cgroup)
		return;
	for (enum cgroup_controller c = 0; c < CGROUP_CONTROLLERS; c++)
		close_fd(&cgroup->events[c]);
	close_fd(&cgroup->news);
	if (cgroup->fd >= 0)
		(void)unlinkat(cgroup->fd, SANDBOX, AT_REMOVEDIR);
	close_fd(&cgroup->fd);
	(void)rmdir(cgroup->path);
	free(cgroup->path);
	free(cgroup);
}
