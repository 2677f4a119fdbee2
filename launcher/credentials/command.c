#include "launcher/credentials/command.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/io.h"
#include "base/subprocess.h"

struct command {
	command_done *done;
	void *arg;
	pid_t pid; /* 0 once reaped */
	int pidfd, pipe;
	struct event *readable, *ended;
	struct error error;
	size_t len;
	char output[COMMAND_OUTPUT_MAX + 1];
};

static void kill_command(struct command *c)
{
	if (c->pid <= 0)
		return;
	kill(-c->pid, SIGKILL);
	subprocess_wait(c->pid);
	c->pid = 0;
}

void command_cancel(struct command *c)
{
	if (!c)
		return;
	kill_command(c);
	event_free(c->readable);
	event_free(c->ended);
	close_fd(&c->pidfd);
	close_fd(&c->pipe);
	explicit_bzero(c->output, c->len);
	free(c);
}

static void on_readable(int fd, short what, void *arg)
{
	struct command *c = arg;
	ssize_t n;

	while ((n = read(fd, c->output + c->len, sizeof(c->output) - c->len)) > 0)
		c->len += (size_t)n;
	if (n == 0)
		event_del(c->readable);
	if (c->len > COMMAND_OUTPUT_MAX)
		event_active(c->ended, EV_TIMEOUT, 0);
}

/* Its exit ends the wait, not the end of its output: it may have started a daemon. */
static int collect(struct command *c, bool exited)
{
	int status = 0;

	if (exited) {
		status = subprocess_wait(c->pid);
		c->pid = 0;
		on_readable(c->pipe, EV_READ, c);
	}
	if (c->len > COMMAND_OUTPUT_MAX || memchr(c->output, '\0', c->len))
		return fail(&c->error, EFBIG, "the command printed too much, or not text");
	if (!exited)
		return fail(&c->error, ETIMEDOUT, "the command took more than %d s",
			    COMMAND_TIMEOUT_S);
	if (WIFSIGNALED(status))
		return fail(&c->error, EIO, "signal %d ended the command", WTERMSIG(status));
	if (status != 0)
		return fail(&c->error, EIO, "the command exited with %d", WEXITSTATUS(status));
	return 0;
}

static void on_ended(int fd, short what, void *arg)
{
	struct command *c = arg;

	if (c->error.text[0] || collect(c, what & EV_READ) < 0)
		c->done(NULL, c->error.text, c->arg);
	else
		c->done(c->output, NULL, c->arg);
	command_cancel(c);
}

static int start_process(struct command *c, char *const *argv, char *const *env, const char *text)
{
	AUTO_CLOSE int input = memory_file("input", text, strlen(text)), output = -1;
	int ends[2];

	if (input < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	c->pipe = ends[0];
	output = ends[1];
	if (set_nonblocking(c->pipe) < 0)
		return -errno;
	c->pid = subprocess_start(&(struct subprocess){ .argv = argv,
							.env = env,
							.dir = "/",
							.new_session = true,
							.death_signal = SIGKILL,
							SUBPROCESS_FDS(input, output, DEV_NULL) },
				  &c->error);
	if (c->pid < 0)
		return c->pid;
	c->pidfd = (int)syscall(SYS_pidfd_open, c->pid, 0);
	return c->pidfd < 0 ? -errno : 0;
}

struct command *command_start(struct event_base *base, char *const *argv, char *const *env,
			      const char *input, command_done *done, void *arg)
{
	struct command *c = xcalloc(1, sizeof(*c));
	int r;

	c->done = done;
	c->arg = arg;
	c->pidfd = c->pipe = -1;
	r = start_process(c, argv, env, input);
	c->readable = event_new(base, c->pipe, EV_READ | EV_PERSIST, on_readable, c);
	c->ended = event_new(base, c->pidfd, EV_READ, on_ended, c);
	if (!c->readable || !c->ended)
		out_of_memory();
	if (r < 0) {
		(void)fail(&c->error, -r, "cannot start the command: %s", strerror(-r));
		event_active(c->ended, EV_TIMEOUT, 0);
	} else if (event_add(c->readable, NULL) < 0 ||
		   event_add(c->ended, &(struct timeval){ .tv_sec = COMMAND_TIMEOUT_S }) < 0) {
		out_of_memory();
	}
	return c;
}
