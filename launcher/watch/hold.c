#include "launcher/watch/hold.h"

#include <poll.h>
#include <string.h>

#include "base/alloc.h"
#include "base/subprocess.h"
#include "launcher/control/control.h"
#include "launcher/helper/helper.h"

struct holder {
	struct client *client; /* NULL once it has its answer, or has left */
	int socket;
	struct event *closed;
	LIST_ENTRY(holder) link;
};

/* Clients that ask at the same time share one freezer. */
static struct {
	LIST_HEAD(, holder) holders;
	pid_t freezer;
	int channel;
	struct event *reported;
	bool frozen;
} hold;

static void forget_client(void *pending)
{
	((struct holder *)pending)->client = NULL;
}

static void end_holder(struct holder *holder, int code, const char *why)
{
	if (holder->client) {
		holder->client->abandon = NULL;
		holder->client->pending = NULL;
		control_refuse(holder->client, code, why);
	}
	LIST_REMOVE(holder, link);
	event_free(holder->closed);
	close(holder->socket);
	free(holder);
}

static void end_all(int code, const char *why)
{
	for (struct holder *h = LIST_FIRST(&hold.holders), *next; h; h = next) {
		next = LIST_NEXT(h, link);
		end_holder(h, code, why);
	}
	if (!hold.freezer)
		return;
	supervisor_unwatch(&hold.reported);
	(void)!write(hold.channel, "", 1);
	subprocess_wait(hold.freezer);
	close(hold.channel);
	hold.freezer = 0;
	hold.frozen = false;
}

void hold_end_all(void)
{
	end_all(ECANCELED, "the run ended, or was put in quarantine");
}

static void on_closed(int fd, short what, void *arg)
{
	end_holder(arg, ECANCELED, "the hold's socket was closed");
	if (LIST_EMPTY(&hold.holders))
		hold_end_all();
}

static void answer_holders(struct supervisor *s)
{
	const size_t phases = json_array_size(supervisor_result(s)->phases);
	struct holder *holder;

	LIST_FOREACH(holder, &hold.holders, link)
		if (holder->client)
			control_answer(take_ptr(holder->client),
				       json_pack("{sI}", "phases", (json_int_t)phases));
}

static void on_reported(int fd, short what, void *arg)
{
	struct supervisor *s = arg;
	struct freezer_report report;
	AUTO_FREE char *why = NULL;

	if (read(fd, &report, sizeof(report)) != sizeof(report))
		report.error = ESRCH;
	if (report.error) {
		why = xasprintf("cannot stop the run's processes: ptrace: %s",
				strerror(report.error));
		end_all(report.error, why);
	} else if (supervisor_record(s, json_pack("{ss sI}", "event", "hold", "tasks",
						  (json_int_t)report.tasks))) {
		hold.frozen = true;
		answer_holders(s);
	}
}

static int start_freezer(struct supervisor *s, struct error *err)
{
	const struct sandbox *sandbox = supervisor_runtime(s)->sandbox;
	AUTO_FREE char *init = xasprintf("%d", sandbox->pid);
	pid_t pid = helper_start((char *[]){ "agentrun-helper", "freeze", init, NULL },
				 sandbox->proc, &hold.channel, err);

	if (pid < 0)
		return pid;
	hold.freezer = pid;
	hold.reported = supervisor_watch(s, hold.channel, EV_READ | EV_PERSIST, on_reported, s);
	return 0;
}

static int on_request(const struct request *request, struct error *err)
{
	struct supervisor *s = request->s;
	struct holder *holder;
	int r;

	if (supervisor_paused(s))
		return fail(err, EBUSY, "run %s is in quarantine", supervisor_plan(s)->run.id);
	if (!hold.freezer && (r = start_freezer(s, err)) < 0)
		return r;
	holder = xmalloc(sizeof(*holder));
	*holder = (struct holder){ request->client, .socket = take_fd(&request->msg->fds[0]) };
	holder->closed = supervisor_watch(s, holder->socket, EV_READ, on_closed, holder);
	request->client->abandon = forget_client;
	request->client->pending = holder;
	LIST_INSERT_HEAD(&hold.holders, holder, link);
	if (hold.frozen)
		answer_holders(s);
	return 0;
}

/* If this run is a fork, its files are whole only if its parent stood still throughout. */
static int check_parent_was_held(struct supervisor *s, struct error *err)
{
	const struct fork_request *fork = supervisor_plan(s)->options->fork;

	if (fork && poll(&(struct pollfd){ fork->hold, POLLIN, 0 }, 1, 0) != 0)
		return fail(err, ECANCELED,
			    "run %s ended, or was put in quarantine, while it was being copied",
			    fork->parent);
	return 0;
}

static void stop(struct supervisor *s)
{
	hold_end_all();
}

static const struct request_kind requests[] = { { "hold", 0, 1, 1, on_request }, { 0 } };

const struct supervisor_part hold_part = { .ready = check_parent_was_held,
					   .requests = requests,
					   .stop = stop };
