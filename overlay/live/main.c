/* agentrun-live. It reads the agent's files, so it has no key or secret. See protocol.h. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/msg.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "evidence/project.h"
#include "overlay/live/guard.h"
#include "overlay/live/protocol.h"
#include "overlay/live/store.h"

#define UNCOVERED_NOTED_MAX 100

/* These last as long as the process. */
static struct layers layers = LAYERS_INIT;
static struct guard guard = { .layers = &layers };
static struct live_store stores[LIVE_LAYERS_MAX];
static struct state state = STATE_INIT;
static struct run run = RUN_INIT;

/* A repository's work trees share their branches, and so what is known of their commits. */
static int open_history(struct error *err)
{
	const struct layer *last = &layers.v[layers.n - 1];
	AUTO_FREE char *owner = xstrdup(last->source), *project = NULL;
	int r;

	if (last->repository && text_ends_with(owner, "/.git"))
		owner[strlen(owner) - strlen(".git")] = '\0';
	r = project_folder(&state, owner, true, &project, err);
	if (r == 0)
		live_history_open(&guard.history, layers.v->source, project);
	return r;
}

static int open_run(const char *id, struct error *err)
{
	int r = state_open(&state, false, err) ?: run_open(&run, &state, id, err);

	r = r ?: layers_open(&layers, run.path, NULL, err);
	if (r < 0)
		return r;
	if (!layers.live || layers.n > LIVE_LAYERS_MAX)
		return fail(err, EINVAL, "run %s has no live workspace", id);
	if (mkdirat(run.fd, LIVE_FOLDER, 0700) < 0 ||
	    (guard.live = kernel_open(run.fd, LIVE_FOLDER, O_RDONLY | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot make %s/" LIVE_FOLDER, run.path);
	(void)flock(guard.live, LOCK_EX);
	for (size_t i = 0; r == 0 && i < layers.n; i++)
		r = live_store_open(&stores[i], &state, guard.live, &layers.v[i], err);
	r = r ?: open_history(err);
	/* There we may mount, and no mode that the agent sets keeps us out. */
	if (r == 0 && geteuid() != 0 && setns(LIVE_INIT_FD, CLONE_NEWUSER) < 0)
		return fail_errno(err, "cannot join the sandbox's user namespace");
	return r;
}

static void note_uncovered(const struct live_store *store)
{
	AUTO_INVENTORY struct inventory start = { 0 };
	size_t noted = 0;

	if (inventory_load(&start, store->packs, INVENTORY_START, NULL) < 0)
		return;
	for (size_t i = 0; i < start.n && noted < UNCOVERED_NOTED_MAX; i++) {
		if (start.v[i].state != ITEM_UNKEPT)
			continue;
		guard_note(&guard, store->layer, NOTE_UNCOVERED, item_path(&start, &start.v[i]));
		noted++;
	}
}

static bool take_inventories(const char *name)
{
	struct error err;

	for (size_t i = 0; i < layers.n; i++) {
		if (live_store_take(&stores[i], name, &err) < 0) {
			if (strcmp(name, INVENTORY_START) == 0)
				guard_fail(&guard, "%s", err.text);
			return false;
		}
	}
	return true;
}

/* A child does this while the guard looks through the workspace, and syncs while the agent works.
 */
_Noreturn static void keep_start(int done)
{
	if (!take_inventories(INVENTORY_START))
		_exit(1);
	for (size_t i = 0; i < layers.n; i++)
		note_uncovered(&stores[i]);
	(void)!write(done, "", 1);
	for (size_t i = 0; i < layers.n; i++)
		live_store_publish(&stores[i], INVENTORY_START);
	_exit(0);
}

static bool start(pid_t *keeper)
{
	struct error err;
	int done[2];
	char byte;

	if (pipe2(done, O_CLOEXEC) < 0 ||
	    (*keeper = subprocess_fork(&(struct subprocess){ .death_signal = SIGKILL }, &err)) <
		    0) {
		guard_fail(&guard, "cannot start a process: %s", strerror(errno));
		return false;
	}
	if (*keeper == 0)
		keep_start(done[1]);
	close(done[1]);
	guard_start(&guard, LIVE_INIT_FD);
	if (!guard.failed && TEMP_FAILURE_RETRY(read(done[0], &byte, 1)) != 1)
		guard_fail(&guard, "cannot keep a copy for undo");
	close(done[0]);
	if (!guard.failed)
		guard_furnish(&guard);
	return !guard.failed && msg_send(LIVE_CHANNEL_FD, LIVE_READY, "", 0, NULL, 0) == 0;
}

int main(int argc, char **argv)
{
	static const int ignored[] = { SIGPIPE, SIGIO, SIGXFSZ, SIGHUP, SIGINT, SIGTERM };
	struct error err;
	pid_t keeper;

	if (argc != 2 || set_nonblocking(LIVE_CHANNEL_FD) < 0)
		return 2;
	for (size_t i = 0; i < ARRAY_LEN(ignored); i++)
		(void)signal(ignored[i], SIG_IGN);
	if (open_run(argv[1], &err) < 0)
		guard_fail(&guard, "%s", err.text);
	if (guard.failed || !start(&keeper))
		return 1;
	guard_run(&guard, LIVE_INIT_FD);
	(void)subprocess_wait(keeper);
	if (take_inventories(INVENTORY_END)) {
		for (size_t i = 0; i < layers.n; i++) {
			closing_check_objects(&guard, &layers.v[i], stores[i].packs);
			live_store_publish(&stores[i], INVENTORY_END);
		}
	}
	return 0;
}
