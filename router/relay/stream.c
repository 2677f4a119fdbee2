/*
 * A stream has no buffer of its own. It peeks, sends, and then takes from the source only what was
 * sent, so what a slow reader has not taken stays in the kernel, where it closes the sender's
 * window. Once the bytes come in bulk it splices them through a borrowed pipe instead.
 */
#include "router/relay/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#define STEPS_MAX 16
#define BULK_MIN 16384

static char chunk[65536];

/* Notes why a call failed. */
static void stalled(struct stream_socket *socket, bool *ready)
{
	if (errno == EAGAIN)
		*ready = false;
	else if (!socket->error)
		socket->error = errno;
}

/* Accounts for the result of a write, and returns how many bytes it took. */
static size_t wrote(struct stream *stream, ssize_t n)
{
	if (n < 0) {
		stalled(stream->to, &stream->to->writable);
		return 0;
	}
	stream->bytes += (size_t)n;
	return (size_t)n;
}

static size_t within_quota(const struct stream *stream, size_t len)
{
	return (size_t)MIN(len, stream->quota - stream->bytes);
}

static size_t send_bytes(struct stream *stream, const void *data, size_t len)
{
	size_t sent =
		wrote(stream, send(stream->to->fd, data, within_quota(stream, len), MSG_NOSIGNAL));

	tickets_feed(stream->tickets, stream->side, data, sent);
	if (stream->watched && unguarded_watch(stream->watched, data, sent))
		stream->watched = NULL;
	return sent;
}

/* How much may be taken from the source past the name check, if there is one. */
static size_t allowance(const struct stream *stream, size_t max)
{
	return stream->name_check ? (size_t)MIN(name_check_opaque(stream->name_check), max) : max;
}

static void took(struct stream *stream, size_t len)
{
	if (stream->name_check)
		name_check_skip(stream->name_check, len);
}

static void end(struct stream *stream)
{
	/* EPIPE is a reset that came after a FIN. Any other error must not look like a FIN. */
	if (stream->from->error == 0 || stream->from->error == EPIPE)
		shutdown(stream->to->fd, SHUT_WR);
	stream->ended = true;
}

static void copy_step(struct stream *stream)
{
	struct stream_socket *from = stream->from;
	ssize_t n = recv(from->fd, chunk, allowance(stream, sizeof(chunk)), MSG_PEEK);
	size_t sent;

	if (n < 0)
		stalled(from, &from->readable);
	if (n <= 0) {
		if (from->readable)
			end(stream);
		return;
	}
	sent = send_bytes(stream, chunk, (size_t)n);
	took(stream, sent);
	if (sent > 0 && recv(from->fd, chunk, sent, MSG_TRUNC) != (ssize_t)sent) {
		from->error = EIO;
		end(stream);
	}
	stream->bulk = n >= BULK_MIN && !tickets_watching(stream->tickets, stream->side);
}

static void return_empty_pipe(struct stream *stream)
{
	if (stream->pipe->filled > 0)
		return;
	pipes_return(stream->pipe);
	stream->pipe = NULL;
}

static void drain_pipe(struct stream *stream)
{
	struct lent_pipe *pipe = stream->pipe;

	pipe->filled -=
		wrote(stream, splice(pipe->ends[0], NULL, stream->to->fd, NULL,
				     within_quota(stream, pipe->filled), SPLICE_F_NONBLOCK));
	return_empty_pipe(stream);
}

/* False leaves the step to copy_step(): splice() cannot tell urgent data from the end. */
static bool fill_pipe(struct stream *stream)
{
	ssize_t n;

	stream->pipe = pipes_borrow();
	if (!stream->pipe)
		return false;
	n = splice(stream->from->fd, NULL, stream->pipe->ends[1], NULL,
		   allowance(stream, PIPES_SIZE), SPLICE_F_NONBLOCK);
	if (n < 0 && errno != EAGAIN)
		stalled(stream->from, &stream->from->readable);
	if (n > 0) {
		stream->pipe->filled = (size_t)n;
		took(stream, (size_t)n);
		stream->bulk = n >= BULK_MIN;
	}
	return_empty_pipe(stream);
	return n > 0;
}

static void send_cleared(struct stream *stream)
{
	struct evbuffer *cleared = stream->name_check->cleared;
	size_t len = evbuffer_get_length(cleared);

	evbuffer_drain(cleared, send_bytes(stream, evbuffer_pullup(cleared, -1), len));
}

static void feed_name_check(struct stream *stream)
{
	struct stream_socket *from = stream->from;
	ssize_t n = recv(from->fd, chunk, BULK_MIN, 0);

	if (n < 0)
		stalled(from, &from->readable);
	if (n > 0 || (n == 0 && !from->error))
		name_check_feed(stream->name_check, chunk, (size_t)n);
	else if (from->readable)
		stream->ended = true; /* reset: what the name check holds is dropped unjudged */
}

/* False when the stream must wait. */
static bool name_check_step(struct stream *stream)
{
	struct name_check *name_check = stream->name_check;

	if (name_check->state == NAME_CHECK_REFUSED)
		return false;
	if (evbuffer_get_length(name_check->cleared) > 0) {
		send_cleared(stream);
	} else if (name_check->state == NAME_CHECK_PASSED) {
		name_check_free(name_check);
		stream->name_check = NULL;
	} else if (stream->from->readable) {
		feed_name_check(stream);
	} else {
		return false;
	}
	return true;
}

static bool name_check_has_work(const struct name_check *name_check)
{
	return name_check &&
	       (name_check_opaque(name_check) == 0 || evbuffer_get_length(name_check->cleared) > 0);
}

static bool step(struct stream *stream)
{
	if (stream->to->error)
		stream->ended = true;
	if (stream->ended || !stream->to->writable || stream->bytes == stream->quota)
		return false;
	if (stream->pipe)
		drain_pipe(stream);
	else if (name_check_has_work(stream->name_check))
		return name_check_step(stream);
	else if (!stream->from->readable)
		return false;
	else if (!stream->bulk || !fill_pipe(stream))
		copy_step(stream);
	return true;
}

bool stream_pump(struct stream *stream)
{
	for (int i = 0; i < STEPS_MAX; i++)
		if (!step(stream))
			return false;
	return true;
}

void stream_release(struct stream *stream)
{
	pipes_return(stream->pipe);
	name_check_free(stream->name_check);
	stream->pipe = NULL;
	stream->name_check = NULL;
}
