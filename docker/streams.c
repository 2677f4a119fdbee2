#include "docker/streams.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/fields.h"
#include "docker/log.h"
#include "library/sandbox.h"

#define MULTIPLEXED_SINCE 42

int input_init(struct input *input, const char *keys, bool terminal, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(*keys ? keys : "ctrl-p,ctrl-q");

	*input = (struct input){ 0 };
	for (char *rest = copy, *key; (key = strsep(&rest, ","));) {
		const char *letter = text_after(key, "ctrl-") ?: key;

		if (strlen(letter) != 1 || input->n_keys == DETACH_KEYS_MAX)
			return fail(err, EINVAL, "Invalid detach keys (%s) provided", keys);
		input->keys[input->n_keys++] = (char)(letter == key ? *key : *letter & 0x1f);
	}
	if (!terminal)
		input->n_keys = 0;
	return 0;
}

void input_free(struct input *input)
{
	buf_free(&input->pending);
}

void input_begin(struct input *input, struct request *request)
{
	request_take_rest(request, &input->pending);
	input->open = true;
}

void input_watch(const struct input *input, int client, const struct agentrun_job *job,
		 struct pollfd fds[static 2])
{
	const bool has_some = input->pending.len > 0;

	fds[0] = (struct pollfd){ client, input->open && !has_some ? POLLIN : 0, 0 };
	fds[1] = (struct pollfd){ job && has_some ? agentrun_job_stream(job, 0) : -1, POLLOUT, 0 };
}

/* Holds back what may be the start of the keys. True once they are complete. */
static bool take_typed(struct input *input, const char *bytes, size_t len)
{
	if (input->n_keys == 0)
		buf_add(&input->pending, bytes, len);
	for (size_t i = 0; input->n_keys && i < len; i++) {
		if (bytes[i] != input->keys[input->matched]) {
			buf_add(&input->pending, input->keys, input->matched);
			input->matched = 0;
		}
		if (bytes[i] != input->keys[input->matched])
			buf_add_char(&input->pending, bytes[i]);
		else if (++input->matched == input->n_keys)
			return true;
	}
	return false;
}

static void write_pending(struct buf *pending, int fd)
{
	const ssize_t n = write(fd, pending->data, pending->len);
	const size_t done = n >= 0 ? (size_t)n : errno == EAGAIN ? 0 : pending->len;

	memmove(pending->data, pending->data + done, pending->len - done);
	buf_truncate(pending, pending->len - done);
}

enum input_state input_move(struct input *input, int client, const struct agentrun_job *job)
{
	bool detached = false;

	if (input->open && input->pending.len == 0) {
		char bytes[LOG_PIECE_MAX];
		const ssize_t n = recv(client, bytes, sizeof(bytes), MSG_DONTWAIT);

		input->open = n > 0 || (n < 0 && errno == EAGAIN);
		detached = n > 0 && take_typed(input, bytes, (size_t)n);
	}
	if (job && input->pending.len)
		write_pending(&input->pending, agentrun_job_stream(job, 0));
	if (detached)
		return INPUT_DETACHED;
	return input->open || input->pending.len ? INPUT_GOES_ON : INPUT_ENDED;
}

void output_watch(const struct output *output, struct pollfd fds[static 3])
{
	for (int i = 0; i < 2; i++)
		fds[i] = (struct pollfd){
			output->ended[i] ? -1 : agentrun_job_stream(output->job, i + 1), POLLIN, 0
		};
	fds[2] = (struct pollfd){ agentrun_job_fd(output->job), POLLIN, 0 };
}

/* Returns how much there was. */
static size_t move_piece(struct output *output, int i)
{
	char bytes[LOG_PIECE_MAX];
	const ssize_t n = read(agentrun_job_stream(output->job, i + 1), bytes, sizeof(bytes));

	output->ended[i] = n == 0 || (n < 0 && errno != EAGAIN);
	if (n > 0)
		output->sink(i + 1, bytes, (size_t)n, output->arg);
	return (size_t)MAX(n, 0);
}

void output_move(struct output *output, const struct pollfd fds[static 3])
{
	for (int i = 0; i < 2; i++)
		if (fds[i].revents)
			move_piece(output, i);
}

/* What it left in the background may write for ever. */
void output_drain(struct output *output)
{
	for (int i = 0; i < 2; i++) {
		const size_t most = job_backlog_max(agentrun_job_stream(output->job, i + 1));

		for (size_t n, done = 0; !output->ended[i] && done < most; done += n)
			if ((n = move_piece(output, i)) == 0)
				break;
	}
}

const char *output_type(const struct request *request, bool terminal)
{
	return terminal || request->version < MULTIPLEXED_SINCE ?
		       "application/vnd.docker.raw-stream" :
		       "application/vnd.docker.multiplexed-stream";
}

void terminal_choose_size(const json_t *object, struct agentrun_command *command)
{
	const json_t *size = field(object, "ConsoleSize");

	command->rows = (uint16_t)json_integer_value(json_array_get(size, 0)) ?: command->rows;
	command->columns =
		(uint16_t)json_integer_value(json_array_get(size, 1)) ?: command->columns;
}

int resize_terminal(struct request *request, const struct agentrun_job *job, struct error *err)
{
	int64_t rows = -1, columns = -1;
	const int r =
		query_number(request, "h", &rows, err) ?: query_number(request, "w", &columns, err);

	if (r < 0 || rows < 0 || columns < 0 || MAX(rows, columns) > UINT16_MAX)
		return r ?: fail(err, EINVAL, "h and w must be from 0 to %d", UINT16_MAX);
	/* As in Docker, it is no fault if there is no terminal. */
	(void)ioctl(agentrun_job_stream(job, 1), TIOCSWINSZ,
		    &(struct winsize){ .ws_row = (uint16_t)rows, .ws_col = (uint16_t)columns });
	return reply_empty(request, 200);
}

int start_failure(const char *what, const char *name, int error, struct error *err)
{
	AUTO_FREE char *cause = xstrdup(strerror(error));

	*cause = (char)ascii_lower(*cause);
	if (strcmp(what, "user") == 0)
		return fail(err, EINVAL,
			    "unable to find user %s: no matching entries in passwd file", name);
	if (strcmp(what, "folder") == 0)
		return fail(err, EINVAL,
			    "unable to start container process: chdir to cwd (\"%s\") failed: %s",
			    name, cause);
	return fail(err, EINVAL, "unable to start container process: exec: \"%s\": %s", name,
		    error == ENOENT && !strchr(name, '/') ? "executable file not found in $PATH" :
							    cause);
}
