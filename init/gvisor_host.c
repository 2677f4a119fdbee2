/* The host init's loop, which relays between the supervisor and the guest init. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "init/gvisor.h"
#include "init/intercept.h"
#include "init/process.h"

#define RESIZE_CHECK_MS 100

struct relay {
	const struct gvisor_host *host;
	int guest, log;
	pid_t runsc; /* 0 once it is reaped */
	bool ready;
};

static struct msg msg;

static int tell_supervisor(enum init_message type, const void *payload, size_t len, int fd,
			   struct error *err)
{
	int r = msg_send(INIT_CHANNEL_FD, type, payload, len, &fd, fd >= 0);

	return r < 0 ? fail(err, -r, "init cannot reach the supervisor: %s", strerror(-r)) : 0;
}

/* No job is left, and gVisor holds back no write. Reaping adds its CPU time to ours. */
static _Noreturn void finish(struct error *err)
{
	struct rusage usage;

	copy_up_stop();
	(void)kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
	usage = process_total_usage();
	_exit(tell_supervisor(INIT_EMPTY, &usage, sizeof(usage), -1, err) < 0 ? EXIT_FAILURE :
										EXIT_SUCCESS);
}

static int pass_end(struct error *err)
{
	struct init_ended ended;

	memcpy(&ended, msg.data, sizeof(ended));
	ended.at_ms = clock_now_ms(); /* gVisor's clock starts at its boot */
	host_terminal_close(ended.job);
	return tell_supervisor(INIT_ENDED, &ended, sizeof(ended), -1, err);
}

static int from_guest(struct relay *relay, struct error *err)
{
	const struct gvisor_host *host = relay->host;

	if (msg_recv(relay->guest, &msg) < 0) {
		close_fd(&relay->guest); /* runsc's end follows, with the reason */
		return 0;
	}
	msg_close_fds(&msg);
	if (msg.type == INIT_READY && !relay->ready) {
		relay->ready = true;
		return tell_supervisor(INIT_READY, &host->landlock, sizeof(host->landlock),
				       host->proc, err);
	}
	if (msg.type == INIT_EMPTY)
		finish(err);
	if (msg.type == INIT_FAILED)
		return fail(err, EIO, "%s", (const char *)msg.data);
	if (msg.type == INIT_ENDED && msg.len == sizeof(struct init_ended))
		return pass_end(err);
	if (msg.type == INIT_CONFIRMED || msg.type == INIT_STOPPED)
		return tell_supervisor(msg.type, msg.data, msg.len, -1, err);
	return fail(err, EBADMSG, "unexpected message %u from the init under gVisor", msg.type);
}

static int offer_new_terminal(int guest, const struct init_start *start, struct error *err)
{
	const struct winsize size = { .ws_row = start->rows, .ws_col = start->columns };
	AUTO_CLOSE int master = -1, slave = -1;

	if (terminal_open(&master, &slave) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
	    host_terminal_offer(guest, start->job, 7, slave) < 0)
		return -errno;
	return tell_supervisor(INIT_JOB_TERMINAL, &start->job, sizeof(start->job), master, err);
}

/* Takes the terminal out of the message's streams. */
static int offer_given_terminal(int guest, struct init_start *start)
{
	AUTO_CLOSE int slave = -1;
	uint32_t streams = 0;
	size_t next = 0, kept = 0;

	for (int i = 0; i < 3 && next < msg.n_fds; i++) {
		if (!(start->streams & 1U << i))
			continue;
		int fd = msg.fds[next++];

		if (isatty(fd)) {
			streams |= 1U << i;
			close_fd(&slave);
			slave = fd;
		} else {
			msg.fds[kept++] = fd;
		}
	}
	while (next < msg.n_fds)
		msg.fds[kept++] = msg.fds[next++];
	msg.n_fds = kept;
	start->streams &= ~streams;
	return host_terminal_offer(guest, start->job, streams, slave);
}

static int pass_start(int guest, struct error *err)
{
	struct init_start start;
	int r = 0;

	memcpy(&start, msg.data, sizeof(start));
	if (start.terminal == TERMINAL_NEW)
		r = offer_new_terminal(guest, &start, err);
	else if (start.terminal == TERMINAL_GIVEN)
		r = offer_given_terminal(guest, &start);
	if (start.terminal != TERMINAL_NONE)
		start.terminal = TERMINAL_GIVEN;
	memcpy(msg.data, &start, sizeof(start));
	r = r ?: msg_send(guest, INIT_START, msg.data, msg.len, msg.fds, msg.n_fds);
	if (r < 0) {
		struct init_ended ended = { start.job, 0, JOB_FAILED_SETUP, -r, 0 };

		host_terminal_close(start.job);
		return tell_supervisor(INIT_ENDED, &ended, sizeof(ended), -1, err);
	}
	return 0;
}

static int from_supervisor(struct relay *relay, struct error *err)
{
	int r = msg_recv(INIT_CHANNEL_FD, &msg);

	if (r < 0)
		return fail(err, -r, "init cannot hear the supervisor: %s", strerror(-r));
	if (msg.type == INIT_START && msg.len >= sizeof(struct init_start))
		r = pass_start(relay->guest, err);
	else if (msg.type == INIT_SIGNAL || msg.type == INIT_SHUT_DOWN)
		(void)!msg_send(relay->guest, msg.type, msg.data, msg.len, NULL, 0);
	else
		r = relay->host->handle(&msg, err);
	msg_close_fds(&msg);
	return r;
}

static void reap(struct relay *relay)
{
	struct signalfd_siginfo info;

	(void)!read(relay->host->children, &info, sizeof(info));
	for (pid_t pid; (pid = hold_waitpid(NULL, WNOHANG | __WALL)) > 0;)
		if (pid == relay->runsc)
			relay->runsc = 0;
}

/* While the guest does not read, neither do we, so that no send can keep us from the deadline. */
static int step(struct relay *relay, struct error *err)
{
	struct pollfd room = { relay->guest, POLLOUT, 0 };
	const bool full = relay->guest >= 0 && poll(&room, 1, 0) == 0;
	struct pollfd events[] = { { relay->guest, full ? POLLIN | POLLOUT : POLLIN, 0 },
				   { INIT_CHANNEL_FD, full ? 0 : POLLIN, 0 },
				   { relay->host->children, POLLIN, 0 },
				   { relay->host->listener, POLLIN, 0 } };
	struct notification notification;
	const uint64_t deadline = *relay->host->deadline_ms, now = clock_now_ms();
	uint64_t wait_ms = !full && host_terminal_poll(relay->guest) ? RESIZE_CHECK_MS : INT_MAX;

	if (deadline && now >= deadline)
		return fail(err, ETIMEDOUT, "the deadline passed with no word from agentrun");
	if (deadline)
		wait_ms = MIN(wait_ms, deadline - now);
	if (poll(events, ARRAY_LEN(events), relay->runsc ? (int)wait_ms : 0) < 0 && errno != EINTR)
		return fail_errno(err, "init cannot wait");
	if (events[1].revents & POLLHUP && full)
		return fail(err, EPIPE, "the supervisor has gone");
	if (events[3].revents & POLLIN && notification_receive(events[3].fd, &notification))
		intercept_handle(&notification);
	if (events[1].revents && from_supervisor(relay, err) < 0)
		return -EIO;
	if (events[0].revents & ~POLLOUT)
		return from_guest(relay, err);
	if (!relay->runsc)
		return runsc_explain(relay->log, relay->ready, err);
	if (events[2].revents)
		reap(relay);
	return 0;
}

/* Processes that runsc had started by then would stay outside the sandbox's cgroup. */
static int wait_for_boot(const struct gvisor_host *host, struct error *err)
{
	int r;

	while ((r = msg_recv(INIT_CHANNEL_FD, &msg)) >= 0 && msg.type != INIT_BOOT) {
		if (msg.type == INIT_SHUT_DOWN)
			finish(err);
		if ((r = host->handle(&msg, err)) < 0)
			return r;
	}
	return r < 0 ? fail(err, -r, "init cannot hear the supervisor: %s", strerror(-r)) : 0;
}

int gvisor_host_serve(const struct gvisor_host *host, struct error *err)
{
	struct relay relay = { .host = host, .log = memory_file("runsc", "", 0) };
	int pair[2], r = wait_for_boot(host, err);

	if (r < 0)
		return r;
	if (relay.log < 0 || msg_pair(pair) < 0)
		return fail_errno(err, "cannot make a channel to gVisor");
	relay.guest = pair[0];
	relay.runsc = runsc_start(pair[1], relay.log, err);
	if (relay.runsc < 0)
		return relay.runsc;
	close(pair[1]);
	while (r == 0)
		r = step(&relay, err);
	return r;
}
