/* A container's output as `attach` and `logs` give it, and its input. */
#include <string.h>

#include "base/text.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/resource.h"
#include "docker/streams.h"

struct viewer {
	struct request *request;
	bool terminal, wanted[3];

	/* For logs, which go by lines. */
	bool by_line, timestamps, mid_line[3], hidden[3];
	int64_t since_ns, until_ns, lines, skipped;
};

static struct viewer viewer_of(struct request *request, const struct container *c)
{
	return (struct viewer){ request,
				field_flag(c->config, "Tty"),
				{ false, query_flag(request, "stdout"),
				  query_flag(request, "stderr") },
				.until_ns = INT64_MAX };
}

static int send_bytes(const struct viewer *v, int stream, const char *bytes, size_t len)
{
	return v->terminal ? reply_write(v->request, bytes, len) :
			     reply_frame(v->request, stream, bytes, len);
}

static int send_lines(struct viewer *v, const struct log_piece *piece)
{
	const int stream = (int)piece->stream;
	AUTO_BUF struct buf line = { 0 };
	int r = 0;

	for (size_t at = 0, len; r == 0 && at < piece->len; at += len) {
		const char *end = memchr(piece->bytes + at, '\n', piece->len - at);
		const bool begins = !v->mid_line[stream];

		len = end ? (size_t)(end - piece->bytes) + 1 - at : piece->len - at;
		v->mid_line[stream] = !end;
		if (begins)
			v->hidden[stream] = piece->time_ns < v->since_ns ||
					    piece->time_ns > v->until_ns || v->lines++ < v->skipped;
		if (v->hidden[stream])
			continue;
		buf_truncate(&line, 0);
		if (begins && v->timestamps)
			buf_printf(&line, "%s ", TIME_TEXT(piece->time_ns));
		buf_add(&line, piece->bytes + at, len);
		r = send_bytes(v, stream, line.data, line.len);
	}
	return r;
}

/* Returns 1 if there was a piece before `end`. */
static int send_next(struct viewer *v, struct log_reader *reader, off_t end)
{
	struct log_piece piece;

	if (reader->at >= end || !log_read(reader, &piece))
		return 0;
	if (!v->wanted[piece.stream])
		return 1;
	return (v->by_line ? send_lines(v, &piece) : send_bytes(v, (int)piece.stream, piece.bytes, piece.len)) ?:
		       1;
}

static int send_until(struct viewer *v, struct log_reader *reader, off_t end)
{
	int r;

	while ((r = send_next(v, reader, end)) > 0)
		;
	return r;
}

static int64_t count_lines(struct viewer v, struct log *log)
{
	AUTO_LOG_READER struct log_reader reader;

	log_open(&reader, log, log->start);
	v.skipped = INT64_MAX;
	(void)send_until(&v, &reader, log->end);
	return v.lines;
}

/* How long to wait for more, or 0 if no more is to come. */
static int patience(const struct viewer *v, const struct container *c)
{
	if (c->state != CONTAINER_RUNNING || engine_now() > v->until_ns)
		return 0;
	return (int)MIN((v->until_ns - engine_now()) / 1000000 + 1, INT32_MAX);
}

static int logs(struct request *request, struct container *c, struct error *err)
{
	struct viewer v = viewer_of(request, c);
	AUTO_LOG_READER struct log_reader reader;
	const off_t end = c->log.end;
	uint64_t tail;
	int r, ms;

	log_open(&reader, &c->log, c->log.start);
	if (query_time(request, "since", &v.since_ns, err) < 0 ||
	    query_time(request, "until", &v.until_ns, err) < 0)
		return -EINVAL;
	if (!v.wanted[1] && !v.wanted[2])
		return fail(err, EINVAL, "Bad parameters: you must choose at least one stream");
	if (strcmp(field_text(field(c->host_config, "LogConfig"), "Type"), "none") == 0)
		return fail(err, ENOSYS, "configured logging driver does not support reading");
	v.by_line = true;
	v.timestamps = query_flag(request, "timestamps");
	v.until_ns = v.until_ns ?: INT64_MAX;
	if (text_to_u64(query_text(request, "tail", "all"), INT64_MAX, &tail))
		v.skipped = count_lines(v, &c->log) - (int64_t)tail;
	r = reply_stream(request, output_type(request, v.terminal)) ?: send_until(&v, &reader, end);
	while (r >= 0 && query_flag(request, "follow")) {
		if ((r = send_next(&v, &reader, c->log.end)) != 0)
			continue;
		if ((ms = patience(&v, c)) == 0 ||
		    engine_wait(&c->log.grown, request->fd, ms) == -EPIPE)
			break;
	}
	return MIN(r, 0);
}

/* Until the command's next end. A container that is not running yet is waited for. */
static int relay(struct viewer *v, struct container *c, unsigned exits, struct log_reader *reader,
		 struct input *input)
{
	const int client = v->request->fd;
	bool closes = input->open && field_flag(c->config, "StdinOnce") && !v->terminal;
	struct pollfd fds[2];
	bool gone = false;
	int r;

	while (c->exits == exits && !c->removed) {
		const enum input_state state = input_move(input, client, c->job);

		if (state == INPUT_DETACHED) {
			container_event(c, "detach", NULL);
			return 0;
		}
		if (state == INPUT_ENDED && closes && c->job) {
			agentrun_job_close_input(c->job);
			closes = false;
		}
		if (gone && (!c->job || state == INPUT_ENDED))
			break;
		/* What a client wrote before it left still goes to the command. */
		if (gone)
			log_close(reader);
		r = gone ? 0 : send_next(v, reader, c->log.end);
		input_watch(input, client, c->job, fds);
		if (gone && !fds[0].events)
			fds[0].fd = -1;
		(void)engine_poll(&c->log.grown, fds, ARRAY_LEN(fds), r ? 0 : -1);
		gone |= r < 0 || fds[0].revents & POLLHUP;
	}
	return gone ? -EPIPE : send_until(v, reader, c->log.end);
}

static int attach(struct request *request, struct container *c, struct error *err)
{
	struct viewer v = viewer_of(request, c);
	AUTO_LOG_READER struct log_reader reader;
	AUTO_INPUT struct input input;
	const unsigned exits = c->exits;
	int r = input_init(&input, query_text(request, "detachKeys", ""), v.terminal, err);

	log_open(&reader, &c->log, query_flag(request, "logs") ? c->log.start : c->log.end);
	if (r == 0 && c->hold >= 0)
		r = fail(err, EBUSY, "container %s is paused, unpause the container before attach",
			 c->id);
	if (r < 0)
		return r;
	container_event(c, "attach", NULL);
	r = reply_take_over(request, output_type(request, v.terminal));
	if (r < 0 || !query_flag(request, "stream"))
		return r ?: send_until(&v, &reader, c->log.end);
	if (query_flag(request, "stdin") && field_flag(c->config, "OpenStdin"))
		input_begin(&input, request);
	return relay(&v, c, exits, &reader, &input);
}

static const struct api_route routes[] = {
	{ "GET", "/containers/*/logs", .on_container = logs },
	{ "POST", "/containers/*/attach", .on_container = attach },
	{ 0 },
};

const struct resource attach_resource = { .routes = routes };
