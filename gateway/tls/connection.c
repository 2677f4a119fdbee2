/*
 * OpenSSL never touches the socket. It writes to a buffer, so that several records leave in one
 * call, and it reads only when the loop has said that there is something to read.
 */
#include "gateway/tls/connection.h"

#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "router/relay/relay.h"
#include "router/router.h"

#define READ_MAX 65000 /* with a buffer's NUL, still 16 pages */
/* Only a peer that provokes alerts and does not read them gets this far. */
#define SEALED_MAX (4 * WIRE_BACKLOG)

static void on_readable(int fd, short what, void *arg)
{
	struct wire *w = arg;

	/* Nobody wanted to read last time. Stay silent until somebody does. */
	w->muted = w->readable;
	if (w->muted)
		event_del(w->read_event);
	w->readable = true;
	w->wake(w->arg);
}

static void on_writable(int fd, short what, void *arg)
{
	struct wire *w = arg;

	w->blocked = false;
	w->wake(w->arg);
}

void wire_open(struct wire *w, int fd, void (*wake)(void *arg), void *arg)
{
	static const int on = 1;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	*w = (struct wire){
		.fd = fd,
		.wake = wake,
		.arg = arg,
		.read_event = router_watch(fd, EV_READ | EV_PERSIST, on_readable, w),
		.write_event = event_new(router.base, fd, EV_WRITE, on_writable, w),
	};
	if (!w->write_event)
		out_of_memory();
}

/* 0 at the end of the stream, clean or not; -1 if nothing is there yet. */
static ssize_t receive(struct wire *w, void *into, size_t max, int flags)
{
	ssize_t n;

	if (!w->readable)
		return -1;
	if (w->muted)
		event_add(w->read_event, NULL);
	w->readable = w->muted = false;
	n = recv(w->fd, into, max, flags);
	if (n >= 0 || errno == EAGAIN)
		return n;
	w->error = strerror(errno);
	return 0;
}

int wire_peek(struct wire *w)
{
	unsigned char first;
	ssize_t n = receive(w, &first, 1, MSG_PEEK);

	if (n < 0)
		return -EAGAIN;
	w->readable = true;
	return n > 0 ? first : -EPIPE;
}

static int bio_read(BIO *bio, char *into, int max)
{
	struct wire *w = BIO_get_data(bio);
	ssize_t n = receive(w, into, (size_t)max, 0);

	BIO_clear_retry_flags(bio);
	if (n < 0)
		BIO_set_retry_read(bio);
	w->ended |= n == 0;
	return (int)n;
}

static int bio_write(BIO *bio, const char *data, int len)
{
	struct wire *w = BIO_get_data(bio);

	buf_add(&w->sealed, data, (size_t)len);
	return len;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
	const struct wire *w = BIO_get_data(bio);

	return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && w->ended);
}

void wire_secure(struct wire *w, SSL *ssl)
{
	static BIO_METHOD *method;
	BIO *bio;

	if (!method) {
		method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "wire");
		if (!method || !BIO_meth_set_read(method, bio_read) ||
		    !BIO_meth_set_write(method, bio_write) ||
		    !BIO_meth_set_ctrl(method, bio_control))
			out_of_memory();
	}
	bio = BIO_new(method);
	if (!bio)
		out_of_memory();
	BIO_set_data(bio, w);
	BIO_set_init(bio, 1);
	SSL_set_bio(ssl, bio, bio);
	w->ssl = ssl;
}

bool wire_in_handshake(const struct wire *w)
{
	return w->ssl && !SSL_is_init_finished(w->ssl);
}

/* After an SSL call that did nothing. */
static void note_tls_stop(struct wire *w)
{
	int why = SSL_get_error(w->ssl, 0);
	long verified = SSL_get_verify_result(w->ssl);

	if (why == SSL_ERROR_WANT_READ && w->sealed.len < SEALED_MAX)
		return;
	w->ended = true;
	if (verified != X509_V_OK)
		w->error = X509_verify_cert_error_string(verified);
	else if (!w->error && (why != SSL_ERROR_ZERO_RETURN || wire_in_handshake(w)))
		w->error = ERR_reason_error_string(ERR_peek_error()) ?: "TLS broke off";
	w->unwritable |= w->error != NULL;
	ERR_clear_error();
}

static size_t read_tls(struct wire *w, char *into)
{
	size_t len = 0, n;

	while (len < READ_MAX && !w->ended && (w->readable || SSL_has_pending(w->ssl))) {
		if (!SSL_read_ex(w->ssl, into + len, READ_MAX - len, &n)) {
			note_tls_stop(w);
			break;
		}
		len += n;
	}
	return len;
}

static size_t read_plain(struct wire *w, char *into)
{
	ssize_t n = receive(w, into, READ_MAX, 0);

	w->ended = n == 0;
	return n > 0 ? (size_t)n : 0;
}

bool wire_fill(struct wire *w)
{
	char *into;

	if (w->ended || cursor_left(&w->in) > 0)
		return false;
	into = buf_reserve(&w->received, READ_MAX);
	w->in = cursor_of(into, w->ssl ? read_tls(w, into) : read_plain(w, into));
	return w->ended || cursor_left(&w->in) > 0;
}

bool wire_is_quiet(struct wire *w)
{
	w->readable = true;
	wire_fill(w);
	return !w->ended && cursor_left(&w->in) == 0;
}

/* Forgets what was used, once that is all or moving the rest costs no more than using it did. */
static void drop_used(struct buf *buf, size_t *used)
{
	size_t left = buf->len - *used;

	if (*used == 0 || left > *used)
		return;
	memmove(buf->data, buf->data + *used, left);
	buf_truncate(buf, left);
	if (left == 0 && buf->size > SEALED_MAX)
		buf_free(buf);
	*used = 0;
}

static bool seal(struct wire *w)
{
	size_t len = MIN(w->out.len - w->out_taken, 2 * WIRE_BACKLOG), n;

	if (len == 0 || w->sealed.len > 0 || w->unwritable)
		return false;
	if (!SSL_write_ex(w->ssl, w->out.data + w->out_taken, len, &n)) {
		note_tls_stop(w);
		return w->unwritable;
	}
	w->out_taken += n;
	return true;
}

static bool transmit(struct wire *w, struct buf *buf, size_t *sent)
{
	size_t len = buf->len - *sent;
	ssize_t n;

	if (len == 0 || w->blocked)
		return false;
	n = send(w->fd, buf->data + *sent, len, MSG_NOSIGNAL);
	if (n < 0 && errno != EAGAIN) {
		/* The peer may have answered before it closed, so reading goes on. */
		w->error = w->error ?: strerror(errno);
		w->unwritable = true;
		n = (ssize_t)len;
	} else if (n < (ssize_t)len) {
		w->blocked = true;
		event_add(w->write_event, NULL);
	}
	*sent += (size_t)MAX(n, 0);
	drop_used(buf, sent);
	return n > 0;
}

bool wire_flush(struct wire *w)
{
	bool progress = w->ssl && seal(w);

	if (w->unwritable) {
		progress |= w->out_taken < w->out.len;
		w->out_taken = w->out.len;
	}
	drop_used(&w->out, &w->out_taken);
	progress |= w->ssl ? transmit(w, &w->sealed, &w->sealed_sent) :
			     transmit(w, &w->out, &w->out_taken);
	return progress;
}

size_t wire_unsent(const struct wire *w)
{
	return w->out.len - w->out_taken + w->sealed.len - w->sealed_sent;
}

void wire_shut_down(struct wire *w)
{
	if (w->ssl && !w->error && !wire_in_handshake(w)) {
		SSL_shutdown(w->ssl);
		ERR_clear_error();
		transmit(w, &w->sealed, &w->sealed_sent);
	}
	shutdown(w->fd, SHUT_WR);
}

void wire_close(struct wire *w, bool clean)
{
	if (!w->read_event)
		return;
	event_free(w->read_event);
	event_free(w->write_event);
	SSL_free(w->ssl);
	if (clean)
		close(w->fd);
	else
		relay_reset_socket(w->fd);
	buf_free(&w->out);
	buf_free(&w->received);
	buf_free(&w->sealed);
	*w = (struct wire){ 0 };
}
