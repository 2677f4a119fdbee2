/* The guest's side of a terminal. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/io.h"
#include "init/gvisor.h"
#include "init/job.h"
#include "init/process.h"

#define CHUNK 4096
#define DRAIN_CHUNKS_MAX 64 /* more than a terminal holds; what the job left may write for ever */

struct pump {
	uint32_t job, streams;
	int host, master, slave;
	int ended;   /* an eventfd */
	bool ending; /* it has been written to */
	atomic_bool hung_up;
	pthread_t thread;
	LIST_ENTRY(pump) link;
};

static LIST_HEAD(, pump) pumps;
static int open_error = EIO;

static struct pump *find(uint32_t job)
{
	struct pump *p;

	LIST_FOREACH(p, &pumps, link)
		if (p->job == job && !p->ending)
			return p;
	return NULL;
}

/* gVisor's terminals send no signal for a hang-up or a new size. */
static void signal_foreground(const struct pump *p, int signal)
{
	pid_t group = tcgetpgrp(p->slave); /* known only for the agent's, which is ours too */

	if (group > 1)
		(void)kill(-group, signal);
	else if (job_leader(p->job) > 1)
		(void)kill(-job_leader(p->job), signal);
}

/* False if there was nothing to copy. Output for a host that has hung up is dropped. */
static bool copy_output(const struct pump *p)
{
	char bytes[CHUNK];
	const ssize_t len = read(p->master, bytes, sizeof(bytes));

	for (ssize_t done = 0, n; done < len; done += MAX(n, 0)) {
		struct pollfd room = { p->host, POLLOUT, 0 };

		n = write(p->host, bytes + done, (size_t)(len - done));
		if (n < 0 && (errno != EAGAIN || poll(&room, 1, -1) < 0 || room.revents & POLLHUP))
			break;
	}
	return len > 0;
}

static void *run(void *arg)
{
	struct pump *p = arg;
	struct guest_keys keys = { 0 };
	char input[CHUNK];
	ssize_t len = 0, done = 0;
	bool connected = true;

	for (;;) {
		const bool pending = done < len;
		struct pollfd events[] = { { p->ended, POLLIN, 0 },
					   { p->master, pending ? POLLIN | POLLOUT : POLLIN, 0 },
					   { connected && !pending ? p->host : -1, POLLIN, 0 } };

		if (poll(events, ARRAY_LEN(events), -1) > 0 && events[0].revents)
			break;
		if (events[1].revents & POLLIN)
			copy_output(p);
		if (events[1].revents & POLLOUT) {
			const ssize_t n = guest_tty_type(p->master, p->slave, &keys, input + done,
							 (size_t)(len - done));

			done += MAX(n, 0);
		}
		if (!events[2].revents)
			continue;
		done = 0;
		len = read(p->host, input, sizeof(input));
		connected = len > 0 || (len < 0 && errno == EAGAIN);
		if (!connected) {
			p->hung_up = true;
			(void)kill(getpid(), SIGCHLD);
		}
	}
	for (int i = 0; i < DRAIN_CHUNKS_MAX && copy_output(p); i++)
		continue;
	close_fd(&p->host);
	return NULL;
}

static void pump_free(struct pump *p)
{
	close_fd(&p->host);
	close_fd(&p->master);
	close_fd(&p->slave);
	close_fd(&p->ended);
	free(p);
}

static void collect(int (*join)(pthread_t thread, void **result))
{
	for (struct pump *p = LIST_FIRST(&pumps), *next; p; p = next) {
		next = LIST_NEXT(p, link);
		if (p->ending && join(p->thread, NULL) == 0) {
			LIST_REMOVE(p, link);
			pump_free(p);
		}
	}
}

/* A link cannot lead each job to its own terminal, so there is one only while there is no choice.
 */
static void link_only_terminal(void)
{
	const struct pump *p;
	int master = -1, count = 0;

	LIST_FOREACH(p, &pumps, link)
		if (!p->ending)
			master = count++ ? -1 : p->master;
	guest_tty_link(master);
}

void guest_terminal_open(const struct guest_terminal *terminal, int host)
{
	struct pump *p = xmalloc(sizeof(*p));

	collect(pthread_tryjoin_np);
	*p = (struct pump){ .job = terminal->job,
			    .streams = terminal->streams,
			    .host = host,
			    .master = -1,
			    .slave = -1,
			    .ended = eventfd(0, EFD_CLOEXEC) };
	if (p->ended < 0 || terminal_open(&p->master, &p->slave) < 0 ||
	    ioctl(p->slave, TCSETS, &terminal->modes) < 0 ||
	    ioctl(p->master, TIOCSWINSZ, &terminal->size) < 0 || set_nonblocking(p->master) < 0 ||
	    set_nonblocking(host) < 0 || (errno = pthread_create(&p->thread, NULL, run, p))) {
		open_error = errno;
		pump_free(p);
		return;
	}
	LIST_INSERT_HEAD(&pumps, p, link);
	link_only_terminal();
}

int guest_terminal_take(uint32_t job, int streams[static 3])
{
	const struct pump *p = find(job);

	if (!p)
		return -open_error;
	for (int i = 0; i < 3; i++) {
		if (p->streams & 1U << i &&
		    (streams[i] = fcntl(p->slave, F_DUPFD_CLOEXEC, 0)) < 0) {
			const int error = errno;

			while (i--)
				close_fd(&streams[i]);
			return -error;
		}
	}
	return 0;
}

void guest_terminal_resize(const struct guest_terminal *terminal)
{
	const struct pump *p = find(terminal->job);

	if (p && ioctl(p->master, TIOCSWINSZ, &terminal->size) == 0)
		signal_foreground(p, SIGWINCH);
}

void guest_terminal_pass_hang_ups(void)
{
	struct pump *p;

	LIST_FOREACH(p, &pumps, link)
		if (!p->ending && atomic_exchange(&p->hung_up, false))
			signal_foreground(p, SIGHUP);
}

void guest_terminal_end(uint32_t job)
{
	struct pump *p = find(job);

	if (!p)
		return;
	p->ending = eventfd_write(p->ended, 1) == 0;
	link_only_terminal();
}

void guest_terminal_wait_for_all(void)
{
	collect(pthread_join);
}
