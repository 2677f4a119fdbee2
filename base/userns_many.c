#include "base/userns_many.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/procfs.h"
#include "base/strv.h"
#include "base/subprocess.h"
#include "base/tree.h"

#define STACK_SIZE (8U << 20)
#define OUTPUT_MAX 4096

static const struct {
	const char *file, *program;
} maps[] = { { "uid_map", "newuidmap" }, { "gid_map", "newgidmap" } };

/* A process that shares our memory and descriptors, which makes it cheap to start. */
struct sharer {
	pid_t pid, parent;
	char *stack;
};

struct userns {
	int fd;
	struct sharer holder; /* a map is written through a process, so one waits in there */
	pid_t helpers[ARRAY_LEN(maps)];
	int output; /* of the helpers */
};

/* Whether this process is in such a namespace already, and so can run no setuid helper. */
static bool inside;
static bool stays_outside;

/* It starts with every signal blocked, since our handlers would run on our data. */
static int sharer_start(struct sharer *sharer, int (*run)(void *arg), void *arg, int flags)
{
	void *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	sigset_t all, old;

	if (stack == MAP_FAILED)
		return -errno;
	*sharer = (struct sharer){ .parent = getpid(), .stack = stack };
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &old);
	sharer->pid = clone(run, sharer->stack + STACK_SIZE, CLONE_VM | CLONE_FILES | flags, arg);
	sigprocmask(SIG_SETMASK, &old, NULL);
	return sharer->pid < 0 ? -errno : 0;
}

static bool sharer_tie_to_parent(const struct sharer *sharer)
{
	return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == sharer->parent;
}

static void sharer_end(struct sharer *sharer)
{
	if (sharer->pid > 0)
		subprocess_kill(sharer->pid);
	if (sharer->stack)
		munmap(sharer->stack, STACK_SIZE);
	*sharer = (struct sharer){ 0 };
}

/* The parent runs meanwhile, and its thread-local data is ours too. So no wrapper may use that. */
static int hold(void *sharer)
{
	if (sharer_tie_to_parent(sharer))
		syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
	return 0;
}

static int start_helper(struct userns *ns, size_t kind, char *lines, struct error *err)
{
	AUTO_STRV struct strv argv = { 0 };

	strv_push(&argv, maps[kind].program);
	strv_take(&argv, xasprintf("%d", ns->holder.pid));
	while (*lines)
		strv_push(&argv, strsep(&lines, " \n"));
	ns->helpers[kind] = subprocess_start(
		&(struct subprocess){ .argv = argv.v,
				      SUBPROCESS_FDS(DEV_NULL, ns->output, ns->output) },
		err);
	if (ns->helpers[kind] == -ENOENT)
		return fail(err, ENOENT,
			    "%s is not on the PATH; install the package uidmap (or shadow-utils)",
			    maps[kind].program);
	return MIN(ns->helpers[kind], 0);
}

static int start_mapping(struct userns *ns, const struct idmap *map, enum id_view view, size_t kind,
			 struct error *err)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", ns->holder.pid, maps[kind].file);
	AUTO_BUF struct buf lines = { 0 };

	idmap_format(map, kind == 1, view, &lines);
	if (!map->by_root)
		return start_helper(ns, kind, lines.data, err);
	if (write_existing(AT_FDCWD, path, lines.data) < 0)
		return fail_errno(err,
				  "cannot use the %u ids from %u on (a line for root in "
				  "/etc/subuid and /etc/subgid chooses others)",
				  IDMAP_COUNT, kind == 1 ? map->gids.first : map->uids.first);
	return 0;
}

int userns_begin(struct userns **out, const struct idmap *map, enum id_view view, struct error *err)
{
	struct userns *ns = xmalloc(sizeof(*ns));
	int r = 0;

	*ns = (struct userns){ .fd = -1, .output = memory_file("output", "", 0) };
	if (ns->output < 0 || sharer_start(&ns->holder, hold, &ns->holder, CLONE_NEWUSER) < 0)
		r = fail_errno(err, "cannot create a user namespace");
	if (r == 0 && !map->many)
		r = idmap_write(map, ns->holder.pid, map->host_uid, map->host_gid, err);
	for (size_t kind = 0; r == 0 && map->many && kind < ARRAY_LEN(maps); kind++)
		r = start_mapping(ns, map, view, kind, err);
	if (r < 0)
		userns_free(ns);
	else
		*out = ns;
	return r;
}

static void reap_helpers(struct userns *ns)
{
	for (size_t kind = 0; kind < ARRAY_LEN(maps); kind++) {
		if (ns->helpers[kind] > 0)
			subprocess_wait(ns->helpers[kind]);
		ns->helpers[kind] = 0;
	}
}

static int explain_helper(const struct userns *ns, size_t kind, struct error *err)
{
	char said[OUTPUT_MAX] = "";

	(void)!pread(ns->output, said, sizeof(said) - 1, 0);
	return fail(err, EPERM,
		    "%s mapped no ids (%.*s); it must be setuid root, and agentrun must run "
		    "without no_new_privs",
		    maps[kind].program, (int)strcspn(said, "\n"), said);
}

int userns_wait(struct userns *ns, struct error *err)
{
	AUTO_FREE char *path = xasprintf("/proc/%d", ns->holder.pid);
	AUTO_CLOSE int holder = -1;

	if (ns->fd >= 0)
		return ns->fd;
	reap_helpers(ns);
	holder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* The maps tell more surely than exit statuses, which a caller may have us ignore. */
	for (size_t kind = 0; kind < ARRAY_LEN(maps); kind++) {
		AUTO_FREE char *lines = procfs_read(holder, maps[kind].file);

		if (!lines || !*lines)
			return explain_helper(ns, kind, err);
	}
	ns->fd = openat(holder, "ns/user", O_RDONLY | O_CLOEXEC);
	if (ns->fd < 0)
		return fail_errno(err, "cannot open a user namespace");
	sharer_end(&ns->holder);
	return ns->fd;
}

void userns_free(struct userns *ns)
{
	if (!ns)
		return;
	reap_helpers(ns);
	sharer_end(&ns->holder);
	close_fd(&ns->output);
	close_fd(&ns->fd);
	free(ns);
}

int userns_check_many(struct idmap *map, struct error *err)
{
	struct userns *ns = NULL;
	int r = idmap_add_ranges(map, 0, 0, err) ?: userns_begin(&ns, map, ID_VIEW_SANDBOX, err);

	r = r ?: userns_wait(ns, err);
	userns_free(ns);
	return MIN(r, 0);
}

struct call {
	struct sharer sharer;
	int userns;
	userns_function *function;
	void *arg;
	struct error *err;
	int result;
};

static int make_call(void *arg)
{
	struct call *call = arg;

	if (setns(call->userns, CLONE_NEWUSER) < 0 || !sharer_tie_to_parent(&call->sharer))
		call->result = fail_errno(call->err, "cannot enter a user namespace");
	else
		call->result = call->function(call->arg, call->err);
	return 0;
}

int userns_call(struct userns *ns, userns_function *function, void *arg, struct error *err)
{
	struct call call = {
		.userns = userns_wait(ns, err), .function = function, .arg = arg, .err = err
	};
	const bool was_inside = inside;

	if (call.userns < 0)
		return call.userns;
	inside = true;
	if (sharer_start(&call.sharer, make_call, &call, CLONE_VFORK) < 0)
		call.result = fail_errno(err, "cannot start a process");
	else if (subprocess_wait(call.sharer.pid) != 0)
		abort(); /* it was killed in the middle of our memory, as a thread would be */
	inside = was_inside;
	call.sharer.pid = 0;
	sharer_end(&call.sharer);
	return call.result;
}

int userns_call_new(const struct idmap *map, enum id_view view, userns_function *function,
		    void *arg, struct error *err)
{
	struct idmap writer = *map;
	struct userns *ns = NULL;
	int r;

	if (view == ID_VIEW_HOST && (map->by_root || inside))
		return function(arg, err);
	writer.by_root |= inside; /* in there, we may write maps as root does */
	r = userns_begin(&ns, &writer, view, err) ?: userns_call(ns, function, arg, err);
	userns_free(ns);
	return r;
}

void userns_stay_outside(void)
{
	stays_outside = true;
}

int userns_reach(const struct idmap *map, struct error *err)
{
	struct userns *ns = NULL;
	int r;

	if (map->by_root || inside || stays_outside)
		return 0;
	r = userns_begin(&ns, map, ID_VIEW_HOST, err) ?: userns_wait(ns, err);
	if (r >= 0 && setns(r, CLONE_NEWUSER) < 0)
		r = fail_errno(err, "cannot enter a user namespace");
	userns_free(ns);
	inside = r >= 0;
	return MIN(r, 0);
}

struct removal {
	int dir;
	const char *name;
};

static int remove_tree(void *arg, struct error *err)
{
	const struct removal *removal = arg;

	return tree_remove(removal->dir, removal->name, err);
}

int userns_remove_tree(int dir, const char *name, struct error *err)
{
	int r = tree_remove(dir, name, err);
	struct idmap map;

	if ((r != -EACCES && r != -EPERM) || idmap_get(&map, NULL) < 0 ||
	    idmap_add_ranges(&map, 0, 0, NULL) < 0)
		return r;
	return userns_call_new(&map, ID_VIEW_HOST, remove_tree, &(struct removal){ dir, name },
			       err);
}
