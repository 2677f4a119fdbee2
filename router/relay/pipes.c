#include "router/relay/stream.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "router/router.h"

static struct lent_pipe *spare[PIPES_MAX];
static size_t spare_count, open_count;
static bool refused; /* by the kernel, since the last sweep */
static struct event *sweep;

static void destroy(struct lent_pipe *pipe)
{
	close(pipe->ends[0]);
	close(pipe->ends[1]);
	free(pipe);
	open_count--;
}

static void on_sweep(int fd, short what, void *arg)
{
	while (spare_count > 0)
		destroy(spare[--spare_count]);
	refused = false;
	router_unwatch(&sweep);
}

static void sweep_later(void)
{
	if (sweep)
		return;
	sweep = router_timer(on_sweep, NULL);
	router_timer_set(sweep, PIPES_KEEP_MS);
}

static struct lent_pipe *create(void)
{
	struct lent_pipe *pipe = xcalloc(1, sizeof(*pipe));

	if (pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0) {
		free(pipe);
		return NULL;
	}
	open_count++;
	if (fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPES_SIZE) < 0) {
		destroy(pipe);
		return NULL;
	}
	return pipe;
}

struct lent_pipe *pipes_borrow(void)
{
	struct lent_pipe *pipe;

	if (spare_count > 0)
		return spare[--spare_count];
	if (refused || open_count == PIPES_MAX)
		return NULL;
	pipe = create();
	refused = !pipe;
	sweep_later();
	return pipe;
}

void pipes_return(struct lent_pipe *pipe)
{
	if (!pipe)
		return;
	if (pipe->filled > 0) {
		destroy(pipe);
		return;
	}
	spare[spare_count++] = pipe;
	sweep_later();
}
