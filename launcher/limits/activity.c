#include "launcher/limits/activity.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "launcher/helper/process_tree.h"

#define ALARMS_MAX 64	    /* processes; each takes a descriptor and a timer */
#define ALARM_SIGNAL SIGURG /* its default is to be ignored */

struct process {
	pid_t pid;
	clockid_t clock;
	uint64_t cpu_ns;
	int pidfd; /* -1 without an alarm */
	timer_t timer;
};

struct activity {
	struct supervisor *s;
	struct process *processes;
	size_t n;
	bool complete; /* the list was made twice, and nothing ran in between */
	bool alarms_set;
	int signals, alarms; /* a signalfd, and an epoll set of it and the pidfds */
	struct event *event;
};

/* Differs from any real reading if the process has gone. */
static uint64_t read_clock(clockid_t clock)
{
	struct timespec used;

	if (clock_gettime(clock, &used) < 0)
		return UINT64_MAX;
	return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

static void add_process(pid_t pid, pid_t tid, void *arg)
{
	struct process p = { .pid = pid, .pidfd = -1 };
	struct activity *a = arg;

	if (pid != tid || clock_getcpuclockid(pid, &p.clock) != 0)
		return;
	p.cpu_ns = read_clock(p.clock);
	ARRAY_PUSH(a->processes, a->n, p);
}

static bool clocks_stand_still(const struct process *processes, size_t n)
{
	for (size_t i = 0; i < n; i++)
		if (read_clock(processes[i].clock) != processes[i].cpu_ns)
			return false;
	return n > 0;
}

static void clear_alarms(struct activity *a)
{
	struct signalfd_siginfo info;

	if (!a->alarms_set)
		return;
	a->alarms_set = false;
	event_del(a->event);
	for (struct process *p = a->processes; p < a->processes + a->n; p++) {
		if (p->pidfd >= 0)
			timer_delete(p->timer);
		close_fd(&p->pidfd);
	}
	while (read(a->signals, &info, sizeof(info)) > 0)
		continue;
}

/* A walk can miss a process while others exit, but then a second one finds more. */
bool activity_is_idle(struct activity *a)
{
	AUTO_FREE struct process *earlier = NULL;
	size_t n_earlier = a->n;

	if (a->complete && clocks_stand_still(a->processes, a->n))
		return true;
	clear_alarms(a);
	earlier = take_ptr(a->processes);
	a->n = 0;
	process_tree_walk(supervisor_runtime(a->s)->sandbox->pid, add_process, a);
	a->complete = a->n == n_earlier && clocks_stand_still(earlier, n_earlier);
	return a->complete;
}

static bool add_to_alarms(const struct activity *a, int fd)
{
	return epoll_ctl(a->alarms, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN }) == 0;
}

/* An alarm only brings the next look forward, so a process can do without. A zombie needs none. */
static void set_alarm(const struct activity *a, struct process *p)
{
	struct sigevent how = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = ALARM_SIGNAL };
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, p->pid, 0);

	how._sigev_un._tid = gettid();
	if (pidfd < 0 || poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) != 0 ||
	    !add_to_alarms(a, pidfd) || timer_create(p->clock, &how, &p->timer) < 0)
		return;
	(void)timer_settime(p->timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL);
	p->pidfd = take_fd(&pidfd);
}

void activity_set_alarms(struct activity *a)
{
	if (a->alarms_set || !a->event)
		return;
	a->alarms_set = true;
	for (size_t i = 0; i < MIN(a->n, ALARMS_MAX); i++)
		set_alarm(a, &a->processes[i]);
	event_add(a->event, NULL);
}

struct activity *activity_new(struct supervisor *s, event_callback_fn wake, void *arg)
{
	struct activity *a = xcalloc(1, sizeof(*a));
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, ALARM_SIGNAL);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	a->s = s;
	a->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	a->alarms = epoll_create1(EPOLL_CLOEXEC);
	if (add_to_alarms(a, a->signals))
		a->event = allocated(event_new(supervisor_loop(s), a->alarms, EV_READ, wake, arg));
	return a;
}

void activity_stop(struct activity *a)
{
	if (!a)
		return;
	clear_alarms(a);
	supervisor_unwatch(&a->event);
	close_fd(&a->signals);
	close_fd(&a->alarms);
	free(a->processes);
	free(a);
}
