/* A job from start to end, with its input and output in memory. */
#include <poll.h>
#include <string.h>

#include "library/sandbox.h"

#define OUTPUT_MAX_DEFAULT (64U << 20)
#define CHUNK_MAX 65536

struct output {
	char *bytes;
	size_t len, size;
	bool ended;
};

struct collection {
	struct agentrun_job *job;
	const char *input;
	size_t input_left, output_max;
	struct output outputs[2];
	bool truncated;
};

static void write_input(struct collection *c)
{
	ssize_t n = c->input_left ? write(c->job->streams[0], c->input, c->input_left) : 0;

	if (n > 0) {
		c->input += n;
		c->input_left -= (size_t)n;
	}
	if (c->input_left == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
		agentrun_job_close_input(c->job);
}

/* One read. Returns how much it got, kept or not. */
static ssize_t read_output(struct collection *c, int stream)
{
	struct output *o = &c->outputs[stream - 1];
	ssize_t n;

	if (o->size - o->len <= CHUNK_MAX) {
		size_t size = MIN(2 * o->len, c->output_max) + CHUNK_MAX + 1;
		char *bytes = realloc(o->bytes, size);

		if (!bytes)
			return -ENOMEM;
		o->bytes = bytes;
		o->size = size;
	}
	n = TEMP_FAILURE_RETRY(read(c->job->streams[stream], o->bytes + o->len, CHUNK_MAX));
	if (n <= 0) {
		o->ended = n == 0 || errno != EAGAIN;
		return 0;
	}
	c->truncated |= (size_t)n > c->output_max - o->len;
	o->len += MIN((size_t)n, c->output_max - o->len);
	return n;
}

static int drain_output(struct collection *c, int stream)
{
	struct output *o = &c->outputs[stream - 1];
	size_t left = o->ended ? 0 : job_backlog_max(c->job->streams[stream]);
	ssize_t n = 0;
	char *bytes;

	while (left && (n = read_output(c, stream)) > 0)
		left -= MIN(left, (size_t)n);
	if (n < 0 || !(bytes = realloc(o->bytes, o->len + 1)))
		return -ENOMEM;
	o->bytes = bytes;
	o->bytes[o->len] = '\0';
	return 0;
}

static int poll_until_ended(struct collection *c, bool kill_if_truncated, struct error *err)
{
	const int *streams = c->job->streams;

	for (bool over = false; !over;) {
		struct pollfd fds[] = { { streams[0], POLLOUT, 0 },
					{ c->outputs[0].ended ? -1 : streams[1], POLLIN, 0 },
					{ c->outputs[1].ended ? -1 : streams[2], POLLIN, 0 },
					{ c->job->connection, POLLIN, 0 } };

		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_LEN(fds), -1)) < 0)
			return fail_errno(err, "cannot wait for the job");
		if (fds[0].revents)
			write_input(c);
		for (int stream = 1; stream <= 2; stream++) {
			if (fds[stream].revents == POLLHUP && !c->job->terminal)
				c->outputs[stream - 1].ended = true;
			else if (fds[stream].revents && read_output(c, stream) < 0)
				return no_memory(err);
		}
		if (kill_if_truncated && c->truncated)
			return fail(err, EFBIG, "it is larger than %zu bytes", c->output_max);
		over = fds[3].revents;
	}
	return drain_output(c, 1) < 0 || drain_output(c, 2) < 0 ? no_memory(err) : 0;
}

int job_collect(struct agentrun_sandbox *sandbox, const struct agentrun_command *command,
		const char *operation, struct agentrun_result *result, struct error *err)
{
	struct agentrun_command own = { .size = command->size };
	struct collection c = { 0 };
	int r;

	if (command->size == sizeof(own))
		own = *command;
	if (own.input_len)
		own.flags |= AGENTRUN_STDIN;
	r = job_begin(sandbox, &own, operation, &c.job, err);
	if (r < 0)
		return r;
	c.input = own.input;
	c.input_left = own.input_len;
	c.output_max = MIN(own.output_max ?: OUTPUT_MAX_DEFAULT, SIZE_MAX / 4);
	c.outputs[1].ended = c.job->streams[2] < 0;
	r = poll_until_ended(&c, operation != NULL, err);
	r = r ?: agentrun_job_wait(c.job, -1, result, as_public(err));
	agentrun_job_close(c.job);
	if (r == 0) {
		result->out = take_ptr(c.outputs[0].bytes);
		result->out_len = c.outputs[0].len;
		result->err = take_ptr(c.outputs[1].bytes);
		result->err_len = c.outputs[1].len;
		result->truncated = c.truncated;
	}
	free(c.outputs[0].bytes);
	free(c.outputs[1].bytes);
	return r;
}

int agentrun_exec(struct agentrun_sandbox *sandbox, const struct agentrun_command *command,
		  struct agentrun_result *result, struct agentrun_error *error)
{
	return job_collect(sandbox, command, NULL, result, as_error(error));
}
