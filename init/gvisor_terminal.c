/* The host's side of a terminal. Echo, line editing and signal keys are all left to the guest's. */
#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "init/gvisor.h"

struct terminal {
	struct guest_terminal told;
	int slave;
	LIST_ENTRY(terminal) link;
};

static LIST_HEAD(, terminal) terminals;

int host_terminal_offer(int guest, uint32_t job, uint32_t streams, int slave)
{
	AUTO_CLOSE int copy = fcntl(slave, F_DUPFD_CLOEXEC, 0);
	struct guest_terminal told = { .job = job, .streams = streams };
	struct terminal *terminal;
	struct termios raw;

	if (copy < 0 || tcgetattr(slave, &told.modes) < 0 ||
	    ioctl(slave, TIOCGWINSZ, &told.size) < 0)
		return -errno;
	raw = told.modes;
	cfmakeraw(&raw);
	if (tcsetattr(slave, TCSANOW, &raw) < 0 ||
	    msg_send(guest, INIT_GUEST_TERMINAL, &told, sizeof(told), &slave, 1) < 0)
		return -errno;
	terminal = xmalloc(sizeof(*terminal));
	*terminal = (struct terminal){ .told = told, .slave = take_fd(&copy) };
	LIST_INSERT_HEAD(&terminals, terminal, link);
	return 0;
}

bool host_terminal_poll(int guest)
{
	struct terminal *t;
	struct winsize size;

	LIST_FOREACH(t, &terminals, link) {
		if (ioctl(t->slave, TIOCGWINSZ, &size) < 0 ||
		    memcmp(&size, &t->told.size, sizeof(size)) == 0)
			continue;
		t->told.size = size;
		(void)!msg_send(guest, INIT_GUEST_RESIZE, &t->told, sizeof(t->told), NULL, 0);
	}
	return !LIST_EMPTY(&terminals);
}

void host_terminal_close(uint32_t job)
{
	struct terminal *t;

	LIST_FOREACH(t, &terminals, link) {
		if (t->told.job == job) {
			LIST_REMOVE(t, link);
			close(t->slave);
			free(t);
			return;
		}
	}
}
