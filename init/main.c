/*
 * agentrun-init: process 1 of a sandbox. It starts jobs, reaps, and passes signals on.
 *
 * It is freshly executed, so it holds nothing of the caller's, and not dumpable, so the agent can
 * neither trace it nor reach its channel. The kernel drops any signal from inside for which process
 * 1 has no handler, and it has none. When it exits, the kernel kills the rest of the sandbox.
 */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/msg.h"
#include "init/gvisor.h"
#include "init/intercept.h"
#include "init/job.h"
#include "init/landlock.h"
#include "init/privileges.h"
#include "init/process.h"
#include "protocol/init_list.h"

#define THREAD_STACK_SIZE (256U << 10)

static struct sock_fprog filter;
static uint64_t deadline_ms;
static bool shutting_down;
static int listener = -1;

/* Exits, and so ends the sandbox, if the supervisor has gone. */
static void send_message(enum init_message type, const void *payload, size_t len, const int *fds,
			 size_t n)
{
	if (msg_send(INIT_CHANNEL_FD, type, payload, len, fds, n) < 0)
		_exit(EXIT_FAILURE);
}

static void shut_down(int signal)
{
	siginfo_t child;

	shutting_down = true;
	job_wait_for_pids();
	/* The kernel looks at every process of the machine for each of these. */
	if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 && errno == ECHILD)
		return;
	(void)kill(-1, signal);
	(void)kill(-1, SIGCONT);
}

static void report_end(uint32_t id, int status)
{
	struct init_ended ended = job_end(id, status);

	guest_terminal_end(id);
	send_message(INIT_ENDED, &ended, sizeof(ended), NULL, 0);
}

static void reap(void)
{
	uint32_t id;
	int status;
	pid_t pid;

	guest_terminal_pass_hang_ups();
	while (job_of(-1, &id))
		report_end(id, 0);
	while ((pid = hold_waitpid(&status, WNOHANG | WUNTRACED | __WALL)) > 0) {
		if (!job_of(pid, &id))
			continue;
		if (WIFSTOPPED(status)) {
			if (id == INIT_MAIN_JOB)
				send_message(INIT_STOPPED, &id, sizeof(id), NULL, 0);
			continue;
		}
		if (id == INIT_MAIN_JOB && !shutting_down)
			shut_down(SIGKILL);
		report_end(id, status);
	}
	if (pid < 0 && shutting_down) {
		const struct rusage usage = process_total_usage();

		copy_up_stop();
		guest_terminal_wait_for_all();
		send_message(INIT_EMPTY, &usage, sizeof(usage), NULL, 0);
		_exit(EXIT_SUCCESS);
	}
}

static int on_open_terminal(struct msg *msg, struct error *err)
{
	AUTO_CLOSE int master = -1, slave = -1;

	if (terminal_open(&master, &slave) < 0)
		return fail_errno(err, "cannot open a terminal in the sandbox");
	send_message(INIT_TERMINAL, NULL, 0, (int[]){ master, slave }, 2);
	return 0;
}

static int give_terminal(const struct init_start *start, int streams[static 3])
{
	const struct winsize size = { .ws_row = start->rows, .ws_col = start->columns };
	AUTO_CLOSE int master = -1;

	if (terminal_open(&master, &streams[0]) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
	    (streams[1] = fcntl(streams[0], F_DUPFD_CLOEXEC, 0)) < 0 ||
	    (streams[2] = fcntl(streams[0], F_DUPFD_CLOEXEC, 0)) < 0) {
		for (int i = 0; i < 3; i++)
			close_fd(&streams[i]);
		return -errno;
	}
	send_message(INIT_JOB_TERMINAL, &start->job, sizeof(start->job), &master, 1);
	return 0;
}

static int start_job(const struct init_start *start, struct msg *msg)
{
	AUTO_BUF struct buf description = { 0 };
	struct job_request request = { start, &description, { -1, -1, -1 }, &filter };
	size_t next = 0;
	int r = shutting_down ? -ESHUTDOWN : 0;

	buf_add(&description, msg->data + sizeof(*start), msg->len - sizeof(*start));
	if (r == 0 && start->flags & START_LIST_FILE)
		r = read_all(msg->fds[msg->n_fds - 1], INIT_LIST_MAX, &description);
	if (r == 0 && start->terminal == TERMINAL_NEW)
		r = give_terminal(start, request.streams);
	if (r == 0 && start->terminal == TERMINAL_GIVEN && guest_is_running())
		r = guest_terminal_take(start->job, request.streams);
	if (r < 0)
		return r;
	for (int i = 0; i < 3; i++)
		if (start->streams & 1U << i)
			request.streams[i] = take_fd(&msg->fds[next++]);
	return job_start(&request);
}

static int on_start(struct msg *msg, struct error *err)
{
	struct init_start start;
	int r;

	memcpy(&start, msg->data, sizeof(start));
	if ((int)msg->n_fds !=
	    __builtin_popcount(start.streams & 7) + !!(start.flags & START_LIST_FILE))
		return fail(err, EBADMSG, "a job came without its streams");
	r = start_job(&start, msg);
	if (r > 0)
		send_message(INIT_CONFIRMED, NULL, 0, NULL, 0);
	if (r < 0) {
		struct init_ended ended = { start.job, 0, JOB_FAILED_SETUP, -r, 0 };

		guest_terminal_end(start.job);
		send_message(INIT_ENDED, &ended, sizeof(ended), NULL, 0);
	}
	return 0;
}

static int on_backstop(struct msg *msg, struct error *err)
{
	memcpy(&deadline_ms, msg->data, sizeof(deadline_ms));
	return 0;
}

static int on_signal(struct msg *msg, struct error *err)
{
	struct init_signal request;

	memcpy(&request, msg->data, sizeof(request));
	job_signal(request.job, request.signal, request.scope);
	return 0;
}

static int on_shut_down(struct msg *msg, struct error *err)
{
	int32_t signal;

	memcpy(&signal, msg->data, sizeof(signal));
	shut_down(signal);
	reap();
	return 0;
}

static int on_open(struct msg *msg, struct error *err)
{
	AUTO_CLOSE int fd = -1;
	uint32_t what;

	memcpy(&what, msg->data, sizeof(what));
	if (what == INIT_OPEN_SEGMENTS)
		fd = open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC);
	else
		fd = socket(what == INIT_OPEN_TCP6 ? AF_INET6 : AF_INET,
			    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	send_message(fd < 0 ? INIT_NOT_OPENED : INIT_OPENED, NULL, 0, &fd, fd >= 0);
	return 0;
}

static int on_guest_terminal(struct msg *msg, struct error *err)
{
	struct guest_terminal terminal;

	memcpy(&terminal, msg->data, sizeof(terminal));
	if (msg->type == INIT_GUEST_RESIZE)
		guest_terminal_resize(&terminal);
	else if (msg->n_fds == 1)
		guest_terminal_open(&terminal, take_fd(&msg->fds[0]));
	return 0;
}

static const struct handler {
	enum init_message type;
	size_t len; /* at least */
	int (*handle)(struct msg *msg, struct error *err);
} handlers[] = {
	{ INIT_OPEN_TERMINAL, 0, on_open_terminal },
	{ INIT_START, sizeof(struct init_start), on_start },
	{ INIT_SIGNAL, sizeof(struct init_signal), on_signal },
	{ INIT_BACKSTOP, sizeof(uint64_t), on_backstop },
	{ INIT_SHUT_DOWN, sizeof(int32_t), on_shut_down },
	{ INIT_OPEN, sizeof(uint32_t), on_open },
	{ INIT_GUEST_TERMINAL, sizeof(struct guest_terminal), on_guest_terminal },
	{ INIT_GUEST_RESIZE, sizeof(struct guest_terminal), on_guest_terminal },
};

static int dispatch(struct msg *msg, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(handlers); i++)
		if (handlers[i].type == msg->type && handlers[i].len <= msg->len)
			return handlers[i].handle(msg, err);
	return fail(err, EBADMSG, "init got the unknown message %u", msg->type);
}

static int handle_message(struct error *err)
{
	static struct msg msg;
	int r = msg_recv(INIT_CHANNEL_FD, &msg);

	if (r < 0)
		return fail(err, -r, "init cannot hear the supervisor: %s", strerror(-r));
	r = dispatch(&msg, err);
	msg_close_fds(&msg);
	return r;
}

static int serve(int children, struct error *err)
{
	struct pollfd events[] = { { children, POLLIN, 0 },
				   { INIT_CHANNEL_FD, POLLIN, 0 },
				   { listener, POLLIN, 0 } };
	struct notification notification;
	struct signalfd_siginfo info;
	int r = 0;

	while (r == 0) {
		uint64_t now = clock_now_ms();

		if (deadline_ms && now >= deadline_ms)
			return fail(err, ETIMEDOUT,
				    "the deadline passed with no word from agentrun");
		if (poll(events, ARRAY_LEN(events),
			 deadline_ms ? (int)MIN(deadline_ms - now, INT_MAX) : -1) < 0 &&
		    errno != EINTR)
			return fail_errno(err, "init cannot wait");
		if (events[0].revents && read(children, &info, sizeof(info)) > 0)
			reap();
		if (events[2].revents & POLLIN && notification_receive(listener, &notification))
			intercept_handle(&notification);
		if (events[1].revents)
			r = handle_message(err);
	}
	return r;
}

/* The caller's choice to ignore a signal would pass through exec to the agent. */
static int reset_signals(void)
{
	static const uint64_t default_action[4]; /* as the kernel lays it out */
	sigset_t set;

	/* signal() refuses the two that libc reserves, and posix_spawn() leaves them ignored. */
	for (int number = 1; number < NSIG; number++)
		(void)syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGTTOU); /* for a job that takes over the terminal */
	if (guest_is_running())
		sigfillset(&set); /* gVisor does not shield process 1 */
	if (sigprocmask(SIG_SETMASK, &set, NULL) < 0)
		return -1;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* The default size is RLIMIT_STACK, which would count against a limit on address space. */
static int use_small_thread_stacks(void)
{
	pthread_attr_t attributes;

	errno = pthread_attr_init(&attributes)					  ?:
			pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE) ?:
			pthread_setattr_default_np(&attributes);
	return errno ? -1 : 0;
}

static bool is_set(const struct buf *settings, enum init_tag tag)
{
	AUTO_STRV struct strv found = { 0 };

	init_list_select(settings, tag, &found);
	return found.n > 0;
}

static int confine(const struct buf *settings, int32_t *landlock, struct error *err)
{
	AUTO_STRV struct strv writable = { 0 }, live = { 0 };

	init_list_select(settings, SETTING_WRITABLE, &writable);
	init_list_select(settings, SETTING_LIVE, &live);
	if (is_set(settings, SETTING_MANY_USERS) && privileges_init_many() < 0)
		return fail_errno(err, "init cannot drop capabilities");

	const struct landlock_request paths = { (const char *const *)writable.v, writable.n,
						is_set(settings, SETTING_PERMIT_MOUNTS),
						live.n ? live.v[0] : NULL };
	const struct intercept_request calls = {
		is_set(settings, SETTING_OWNERSHIP),  is_set(settings, SETTING_RENAMES),
		is_set(settings, SETTING_NO_SETUID),  is_set(settings, SETTING_NO_CAPABILITIES),
		is_set(settings, SETTING_NO_FOLDERS), .hosts_gvisor = getenv(INIT_GVISOR_VARIABLE)
	};
	return landlock_restrict(&paths, landlock, err) ?:
							  intercept_install(&calls, &listener, err);
}

/* The host init has done the rest, to gVisor as a whole. */
static int confine_guest(const struct buf *settings, struct error *err)
{
	const struct intercept_request calls = { .ownership = is_set(settings, SETTING_OWNERSHIP),
						 .under_gvisor = true };
	AUTO_STRV struct strv directory = { 0 };

	init_list_select(settings, SETTING_DIRECTORY, &directory);
	if (directory.n != 1 || chdir(directory.v[0]) < 0)
		return fail_errno(err, "cannot enter the working directory under gVisor");
	return intercept_install(&calls, &listener, err);
}

/* Both files are left at their start, for the guest init. */
static int apply_settings(int32_t *landlock, struct error *err)
{
	AUTO_BUF struct buf settings = { 0 };
	struct buf code = { 0 };

	if (read_all(INIT_FILTER_FD, BPF_MAXINSNS * sizeof(struct sock_filter), &code) < 0 ||
	    read_all(INIT_SETTINGS_FD, INIT_LIST_MAX, &settings) < 0 ||
	    lseek(INIT_FILTER_FD, 0, SEEK_SET) < 0 || lseek(INIT_SETTINGS_FD, 0, SEEK_SET) < 0)
		return fail_errno(err, "init cannot read its settings");
	filter.len = (unsigned short)(code.len / sizeof(struct sock_filter));
	filter.filter = (void *)code.data;
	return guest_is_running() ? confine_guest(&settings, err) :
				    confine(&settings, landlock, err);
}

static int run(bool hosts_gvisor, struct error *err)
{
	int children = reset_signals(), proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int32_t landlock = 0;
	int r;

	if (children < 0 || proc < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
	    prctl(PR_SET_NAME, "agentrun-init") < 0 || use_small_thread_stacks() < 0)
		return fail_errno(err, "cannot set up init");
	r = apply_settings(&landlock, err);
	if (r < 0)
		return r;
	if (hosts_gvisor)
		return gvisor_host_serve(&(struct gvisor_host){ children, listener, proc, landlock,
								&deadline_ms, dispatch },
					 err);
	close(INIT_FILTER_FD);
	close(INIT_SETTINGS_FD);
	send_message(INIT_READY, &landlock, sizeof(landlock), &proc, !guest_is_running());
	close_fd(&proc);
	return serve(children, err);
}

int main(int argc, char **argv)
{
	const bool hosts_gvisor = getenv(INIT_GVISOR_VARIABLE);
	const bool guest = argc == 4 && strcmp(argv[1], GVISOR_GUEST_ARGUMENT) == 0;
	struct error err = { "" };

	/* Anywhere else, kill(-1) would reach all that the user has running. */
	if (getpid() != 1) {
		fputs("agentrun-init is started by agentrun, not by hand\n", stderr);
		return EXIT_FAILURE;
	}
	if (self_check_descriptors(hosts_gvisor ? INIT_GVISOR_FDS : INIT_FDS, &err) < 0 ||
	    (guest && guest_enter(argv[2], argv[3], &err) < 0) || run(hosts_gvisor, &err) < 0)
		send_message(INIT_FAILED, err.text, strlen(err.text), NULL, 0);
	return EXIT_FAILURE;
}
