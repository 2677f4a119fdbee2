/* The runtime of Linux namespaces: the supervisor's end of the channel in protocol/init.h. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/msg.h"
#include "base/subprocess.h"
#include "launcher/links/outbox.h"
#include "launcher/links/router_channel.h"
#include "launcher/runtime/builder.h"
#include "launcher/runtime/faked_user.h"
#include "launcher/runtime/sample.h"
#include "launcher/runtime/self_check.h"
#include "netns/netns.h"

#define ANY_LEN SIZE_MAX

struct opening {
	uint32_t thing;
	runtime_opened *done;
	void *arg;
	STAILQ_ENTRY(opening) next;
};

static struct sandbox sandbox = { .proc = -1 };
static struct memory_sources memory = { .tmpfs = -1, .segments = -1 };
static pid_t unreaped; /* init, which may outlast sandbox.pid */
static int channel = -1;
static struct event *readable, *exited;
static struct outbox *outbox;
/* Only the first was sent, so the channel cannot fill. */
static STAILQ_HEAD(, opening) openings = STAILQ_HEAD_INITIALIZER(openings);

static void trust(const char *pem)
{
	outbox_send(outbox, INIT_AUTHORITY, pem, strlen(pem), NULL, 0);
}

static void open_terminal(void)
{
	outbox_send(outbox, INIT_OPEN_TERMINAL, NULL, 0, NULL, 0);
}

static void set_deadline(uint64_t ms)
{
	outbox_send(outbox, INIT_BACKSTOP, &ms, sizeof(ms), NULL, 0);
}

static int start_job(struct init_start start, const struct buf *list, const int *streams)
{
	size_t n_fds = (size_t)__builtin_popcount(start.streams);
	AUTO_BUF struct buf payload = { 0 };
	AUTO_CLOSE int file = -1;
	int fds[4];

	memcpy(fds, streams, n_fds * sizeof(*fds));
	if (list->len > MSG_DATA_MAX - sizeof(start)) {
		file = memory_file("job", list->data, list->len);
		if (file < 0)
			return file;
		fds[n_fds++] = file;
		start.flags |= START_LIST_FILE;
	}
	buf_add(&payload, &start, sizeof(start));
	if (file < 0)
		buf_add(&payload, list->data, list->len);
	outbox_send(outbox, INIT_START, payload.data, payload.len, fds, n_fds);
	return 0;
}

static void signal_job(uint32_t job, int signal, enum signal_scope scope)
{
	const struct init_signal order = { job, signal, scope };

	outbox_send(outbox, INIT_SIGNAL, &order, sizeof(order), NULL, 0);
}

static void shut_down(int signal)
{
	outbox_send(outbox, INIT_SHUT_DOWN, &(int32_t){ signal }, sizeof(int32_t), NULL, 0);
}

static void ask_to_open(void)
{
	const struct opening *first = STAILQ_FIRST(&openings);

	if (first)
		outbox_send(outbox, INIT_OPEN, &first->thing, sizeof(first->thing), NULL, 0);
}

static void open_inside(enum init_thing thing, runtime_opened *done, void *arg)
{
	struct opening *opening = xmalloc(sizeof(*opening));

	*opening = (struct opening){ thing, done, arg, { NULL } };
	STAILQ_INSERT_TAIL(&openings, opening, next);
	if (STAILQ_FIRST(&openings) == opening)
		ask_to_open();
}

static struct opening *take_opening(void)
{
	struct opening *first = STAILQ_FIRST(&openings);

	if (first)
		STAILQ_REMOVE_HEAD(&openings, next);
	return first;
}

static int on_opened(struct supervisor *s, struct msg *msg, struct error *err)
{
	AUTO_FREE struct opening *opening = take_opening();

	if (!opening)
		return fail(err, EBADMSG, "the sandbox's init answered what was not asked");
	ask_to_open();
	opening->done(msg->n_fds ? take_fd(&msg->fds[0]) : -1, opening->arg);
	return 0;
}

static int on_network(struct supervisor *s, struct msg *msg, struct error *err)
{
	return router_channel_give_sockets(msg->fds, msg->n_fds, err);
}

static int on_built(struct supervisor *s, struct msg *msg, struct error *err)
{
	check_namespaces(supervisor_plan(s), &sandbox);
	supervisor_notify(s, NOTICE_MOUNTED);
	if (supervisor_plan(s)->runsc)
		outbox_send(outbox, INIT_BOOT, NULL, 0, NULL, 0);
	return 0;
}

static int on_ready(struct supervisor *s, struct msg *msg, struct error *err)
{
	int r = check_init(supervisor_plan(s), &sandbox, err);

	if (r < 0)
		return r;
	memcpy(&sandbox.landlock, msg->data, sizeof(sandbox.landlock));
	sandbox.proc = take_fd(&msg->fds[0]);
	supervisor_arrived(s, AWAIT_START);
	return 0;
}

static int on_failed(struct supervisor *s, struct msg *msg, struct error *err)
{
	supervisor_notify(s, NOTICE_GIVING_UP);
	return supervisor_phase(s) >= PHASE_ENDING ? 0 :
						     fail(err, EIO, "%s", (const char *)msg->data);
}

/* Each of these messages starts with its job's number, or is empty and about the agent. */
static int on_job(struct supervisor *s, struct msg *msg, struct error *err)
{
	struct init_ended ended = { .job = INIT_MAIN_JOB };
	struct job_report report = { .kind = JOB_HAS_TERMINAL,
				     .terminal = msg->fds,
				     .ended = &ended };

	memcpy(&ended, msg->data, msg->len);
	report.job = ended.job;
	if (msg->n_fds == 0)
		report.kind = msg->type == INIT_ENDED	? JOB_ENDED :
			      msg->type == INIT_STOPPED ? JOB_STOPPED :
							  JOB_EXECUTED;
	supervisor_report_job(s, &report);
	return 0;
}

static int on_faked_user(struct supervisor *s, struct msg *msg, struct error *err)
{
	struct init_faked_user faked;
	AUTO_FREE char *uid = NULL;

	memcpy(&faked, msg->data, sizeof(faked));
	faked.call[sizeof(faked.call) - 1] = '\0';
	uid = xasprintf("%u", faked.uid);
	faked_user_record(s, faked.call, uid);
	return 0;
}

static void kill_all(void)
{
	if (sandbox.pid)
		kill(sandbox.pid, SIGKILL);
}

static void report_exit(struct supervisor *s, const struct rusage *usage)
{
	struct result *result = supervisor_result(s);

	sandbox.pid = 0;
	event_del(readable);
	event_del(exited);
	result->cpu_ms = (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000 +
			 (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1000;
	result->max_rss_bytes = (uint64_t)usage->ru_maxrss * 1024;
	supervisor_sandbox_exited(s);
}

/* Init takes a while to unmount everything, and the run can be finished meanwhile. */
static int on_empty(struct supervisor *s, struct msg *msg, struct error *err)
{
	struct rusage usage;

	memcpy(&usage, msg->data, sizeof(usage));
	kill_all(); /* so that the end does not rest on init's word */
	report_exit(s, &usage);
	root_drop_work(supervisor_plan(s)->root); /* while the router winds down */
	return 0;
}

static const struct report {
	enum init_message type;
	enum phase last_phase; /* after which it is of no interest */
	size_t len, n_fds;
	int (*handle)(struct supervisor *s, struct msg *msg, struct error *err);
} reports[] = {
	{ INIT_NETWORK, PHASE_BUILDING, 0, NETNS_SOCKETS, on_network },
	{ INIT_BUILT, PHASE_BUILDING, 0, 0, on_built },
	{ INIT_READY, PHASE_BUILDING, sizeof(int32_t), 1, on_ready },
	{ INIT_TERMINAL, PHASE_BUILDING, 0, 2, on_job },
	{ INIT_FAILED, PHASE_RUNNING, ANY_LEN, 0, on_failed },
	{ INIT_STOPPED, PHASE_RUNNING, sizeof(uint32_t), 0, on_job },
	{ INIT_ENDED, PHASE_ENDING, sizeof(struct init_ended), 0, on_job },
	{ INIT_JOB_TERMINAL, PHASE_RUNNING, sizeof(uint32_t), 1, on_job },
	{ INIT_CONFIRMED, PHASE_ENDING, 0, 0, on_job },
	{ INIT_FAKED_USER, PHASE_ENDING, sizeof(struct init_faked_user), 0, on_faked_user },
	{ INIT_EMPTY, PHASE_ENDING, sizeof(struct rusage), 0, on_empty },
	{ INIT_OPENED, PHASE_ENDING, 0, 1, on_opened },
	{ INIT_NOT_OPENED, PHASE_ENDING, 0, 0, on_opened },
};

static int handle(struct supervisor *s, struct msg *msg, struct error *err)
{
	for (const struct report *r = reports; r < reports + ARRAY_LEN(reports); r++)
		if (r->type == msg->type && r->n_fds == msg->n_fds &&
		    (r->len == ANY_LEN || r->len == msg->len))
			return supervisor_phase(s) <= r->last_phase ? r->handle(s, msg, err) : 0;
	return fail(err, EBADMSG, "unexpected message %u from the sandbox's init", msg->type);
}

/* False when there is nothing more to read. */
static bool receive(struct supervisor *s)
{
	static struct msg msg;
	struct error err;
	int r = msg_recv(channel, &msg);

	if (r == -EAGAIN)
		return false;
	if (r < 0) {
		event_del(readable);
		if (r != -EPIPE)
			supervisor_fail(s, "cannot hear the sandbox's init (out of descriptors?)");
		return false;
	}
	if (handle(s, &msg, &err) < 0)
		supervisor_fail(s, err.text);
	msg_close_fds(&msg);
	return true;
}

static void on_readable(int fd, short what, void *arg)
{
	receive(arg);
}

static void on_exited(int fd, short what, void *s)
{
	struct rusage usage = { 0 };

	while (receive(s))
		continue;
	if (!sandbox.pid)
		return; /* it said so itself */
	(void)wait4(unreaped, NULL, 0, &usage);
	unreaped = 0;
	report_exit(s, &usage);
}

static int create(struct supervisor *s, struct error *err)
{
	pid_t pid = builder_start(s, &channel, err);
	int pidfd;

	if (pid < 0)
		return pid;
	sandbox.pid = unreaped = pid;
	supervisor_await(s, AWAIT_START);
	(void)evutil_make_socket_nonblocking(channel);
	readable = supervisor_watch(s, channel, EV_READ | EV_PERSIST, on_readable, s);
	outbox = outbox_new(s, channel, "the sandbox's init");
	pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd < 0)
		return fail_errno(err, "cannot watch the sandbox");
	exited = supervisor_watch(s, pidfd, EV_READ, on_exited, s);
	return 0;
}

static struct sandbox_usage measure(void)
{
	struct sample sum = sample_take(sandbox.proc);

	return (struct sandbox_usage){ sum.cpu_ms, sum.tasks };
}

static void on_segments(int fd, void *arg)
{
	memory.segments = fd;
}

static int track_memory(struct error *err)
{
	memory.init = sandbox.pid;
	memory.proc = sandbox.proc;
	memory.tmpfs = openat(sandbox.proc, "1/root/dev", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (memory.tmpfs < 0)
		return fail_errno(err,
				  "cannot apply limits.memory: cannot open the sandbox's /dev");
	memory.tmpfs_base = sample_tmpfs(memory.tmpfs);
	open_inside(INIT_OPEN_SEGMENTS, on_segments, NULL);
	return 0;
}

static struct memory_usage measure_memory(uint64_t limit)
{
	return sample_memory(&memory, limit);
}

static bool kill_largest(struct killed_process *out)
{
	return sample_kill_largest(sandbox.pid, out);
}

/* The kernel kills the rest of a pid namespace along with its first process. */
static void reap(void)
{
	if (unreaped)
		subprocess_wait(unreaped);
	unreaped = 0;
}

static void destroy(void)
{
	if (sandbox.pid)
		reap();
	while (!STAILQ_EMPTY(&openings))
		free(take_opening());
	outbox_free(take_ptr(outbox));
	supervisor_unwatch(&readable);
	if (exited)
		close(event_get_fd(exited));
	supervisor_unwatch(&exited);
	close_fd(&channel);
	close_fd(&memory.tmpfs);
	close_fd(&memory.segments);
	close_fd(&sandbox.proc);
	json_decref(sandbox.check);
	sandbox = (struct sandbox){ .proc = -1 };
}

const struct runtime runtime_namespaces = {
	.sandbox = &sandbox,
	.create = create,
	.trust = trust,
	.open_terminal = open_terminal,
	.open = open_inside,
	.start = start_job,
	.signal = signal_job,
	.set_deadline = set_deadline,
	.measure = measure,
	.track_memory = track_memory,
	.measure_memory = measure_memory,
	.kill_largest = kill_largest,
	.shut_down = shut_down,
	.kill = kill_all,
	.destroy = destroy,
	.reap = reap,
};
