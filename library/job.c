#include "library/sandbox.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "protocol/init.h"

#define KNOWN_FLAGS (AGENTRUN_STDIN | AGENTRUN_MERGE_OUTPUT | AGENTRUN_TERMINAL)
#define TERMINAL_BACKLOG_MAX (256 << 10)

static void put_entry(FILE *list, enum init_tag tag, const char *text)
{
	if (text) {
		(void)fputc(tag, list);
		(void)fwrite(text, 1, strlen(text) + 1, list);
	}
}

/* Returns a file in memory. */
static int make_list(const struct agentrun_command *command, struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("agentrun-job", MFD_CLOEXEC);
	AUTO_FREE char *bytes = NULL;
	size_t len = 0;
	FILE *list = fd < 0 ? NULL : open_memstream(&bytes, &len);

	if (!list)
		return fail_errno(err, "cannot describe the job");
	for (const char *const *word = command->argv; word && *word; word++)
		put_entry(list, JOB_ARGUMENT, *word);
	for (const char *const *word = command->env; word && *word; word++)
		put_entry(list, JOB_VARIABLE, *word);
	put_entry(list, JOB_DIRECTORY, command->cwd);
	put_entry(list, JOB_USER, command->user);
	if ((ferror(list) | fclose(list)) != 0 || write(fd, bytes, len) != (ssize_t)len)
		return no_memory(err);
	return take_fd(&fd);
}

static int make_pipe(struct agentrun_job *job, int stream, int *theirs, struct error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	job->streams[stream] = ends[stream == 0];
	*theirs = ends[stream != 0];
	if (fcntl(job->streams[stream], F_SETFL, O_NONBLOCK) < 0)
		return fail_errno(err, "cannot make a pipe");
	return 0;
}

static json_t *make_request(const struct agentrun_job *job, const struct agentrun_command *command,
			    const char *operation, int streams)
{
	return json_pack("{ss si sI sb si si ss* so*}", "request", "exec", "streams", streams,
			 "timeout_ms", (json_int_t)command->timeout_ms, "terminal", streams == 0,
			 "rows", command->rows ?: 24, "columns", command->columns ?: 80,
			 "operation", operation, "hide_secrets",
			 job->sandbox->hides_secrets ? json_true() : NULL);
}

static int send_request(struct agentrun_job *job, const struct agentrun_command *command,
			const char *operation, struct error *err)
{
	AUTO_CLOSE int list = make_list(command, err), out = -1, errors = -1;
	int fds[4] = { list }, streams = 0, r = MIN(list, 0);
	size_t n_fds = 1;

	if (r == 0 && !job->terminal && command->flags & AGENTRUN_STDIN) {
		r = make_pipe(job, 0, &job->input_reader, err);
		fds[n_fds++] = job->input_reader;
		streams |= 1 << 0;
	}
	if (r == 0 && !job->terminal) {
		r = make_pipe(job, 1, &out, err);
		if (r == 0 && !(command->flags & AGENTRUN_MERGE_OUTPUT))
			r = make_pipe(job, 2, &errors, err);
		fds[n_fds++] = out;
		fds[n_fds++] = errors >= 0 ? errors : out;
		streams |= 1 << 1 | 1 << 2;
	}
	return r     ?:
		       connection_send(job->connection,
				       make_request(job, command, operation, streams), fds, n_fds,
				       err);
}

/* The next message is the job's result, a refusal, or its terminal. */
static void receive_answer(struct agentrun_job *job)
{
	AUTO_JSON json_t *answer = NULL;
	AUTO_CLOSE int master = -1;

	job->failure = connection_receive(job->connection, &answer, &master, &job->why);
	job->over = job->failure < 0 || master < 0;
	if (job->failure == 0 && job->over)
		job->result = take_ptr(answer);
	else if (!job->over && job->streams[1] < 0)
		job->streams[1] = take_fd(&master);
}

static int await_terminal(struct agentrun_job *job, struct error *err)
{
	receive_answer(job);
	if (job->over)
		return fail(err, -job->failure ?: answer_number(job->result, "errno"), "%s",
			    job->result ? answer_text(job->result, "message") : job->why.text);
	if (fcntl(job->streams[1], F_SETFL, O_NONBLOCK) < 0 ||
	    (job->streams[0] = fcntl(job->streams[1], F_DUPFD_CLOEXEC, 0)) < 0)
		return fail_errno(err, "cannot use the job's terminal");
	return 0;
}

int job_begin(struct agentrun_sandbox *sandbox, const struct agentrun_command *command,
	      const char *operation, struct agentrun_job **out, struct error *err)
{
	struct agentrun_job *job;
	int r;

	if (command->size != sizeof(*command) || command->flags & ~(unsigned)KNOWN_FLAGS)
		return fail(err, EINVAL, "agentrun_command has the wrong size or an unknown flag");
	job = malloc(sizeof(*job));
	if (!job)
		return no_memory(err);
	*job = (struct agentrun_job){ .sandbox = sandbox,
				      .connection = sandbox_borrow(sandbox, err),
				      .streams = { -1, -1, -1 },
				      .input_reader = -1,
				      .terminal = command->flags & AGENTRUN_TERMINAL,
				      .reusable = true };
	r = job->connection < 0 ? job->connection : send_request(job, command, operation, err);
	if (r == 0 && job->terminal)
		r = await_terminal(job, err);
	if (r < 0)
		agentrun_job_close(job);
	else
		*out = job;
	return r;
}

int agentrun_job_start(struct agentrun_sandbox *sandbox, const struct agentrun_command *command,
		       struct agentrun_job **job, struct agentrun_error *error)
{
	return job_begin(sandbox, command, NULL, job, as_error(error));
}

int agentrun_job_stream(const struct agentrun_job *job, int stream)
{
	return stream >= 0 && stream < 3 ? job->streams[stream] : -1;
}

void agentrun_job_close_input(struct agentrun_job *job)
{
	if (job->terminal && job->streams[0] >= 0)
		(void)!write(job->streams[0], "\004", 1);
	close_fd(&job->streams[0]);
	close_fd(&job->input_reader);
}

int agentrun_job_fd(const struct agentrun_job *job)
{
	return job->connection;
}

int job_send_signal(struct agentrun_job *job, int signal, bool leader, struct error *err)
{
	if (signal < 1 || signal >= NSIG)
		return fail(err, EINVAL, "%d is not a signal", signal);
	if (job->over)
		return 0;
	return connection_send(
		job->connection,
		json_pack("{ss si sb}", "request", "signal", "signal", signal, "leader", leader),
		NULL, 0, err);
}

int agentrun_job_signal(struct agentrun_job *job, int signal, struct agentrun_error *error)
{
	return job_send_signal(job, signal, false, as_error(error));
}

int agentrun_job_wait(struct agentrun_job *job, int timeout_ms, struct agentrun_result *result,
		      struct agentrun_error *error)
{
	while (!job->over) {
		int r = timeout_ms < 0 ?
				0 :
				connection_await(job->connection, timeout_ms, as_error(error));

		if (r < 0)
			return r;
		receive_answer(job);
	}
	if (!job->result)
		return fail(as_error(error), -job->failure, "%s", job->why.text);
	return result ? answer_to_result(job->result, result, as_error(error)) : 0;
}

size_t job_backlog_max(int stream)
{
	int size = fcntl(stream, F_GETPIPE_SZ);

	return size > 0 ? (size_t)size : TERMINAL_BACKLOG_MAX;
}

/* Hands over the pipes that something in the background still holds. */
static void discard_output(struct agentrun_job *job)
{
	struct pollfd pipes[] = { { job->streams[1], 0, 0 }, { job->streams[2], 0, 0 } };
	size_t n_open = 0;
	int open[2];

	(void)poll(pipes, ARRAY_LEN(pipes), 0);
	for (size_t i = 0; i < ARRAY_LEN(pipes); i++)
		if (pipes[i].fd >= 0 && !(pipes[i].revents & POLLHUP))
			open[n_open++] = pipes[i].fd;
	if (n_open == 0)
		return;
	job->reusable = false;
	(void)!connection_send(job->connection, json_pack("{ss}", "request", "discard"), open,
			       n_open, NULL);
}

void agentrun_job_close(struct agentrun_job *job)
{
	if (!job)
		return;
	if (!job->over && job->connection >= 0 && connection_await(job->connection, 0, NULL) == 0)
		receive_answer(job);
	if (job->result && !job->terminal)
		discard_output(job);
	if (job->result && job->reusable)
		sandbox_give_back(job->sandbox, &job->connection);
	connection_hang_up(&job->connection);
	for (int i = 0; i < 3; i++)
		close_fd(&job->streams[i]);
	close_fd(&job->input_reader);
	json_decref(job->result);
	free(job);
}
