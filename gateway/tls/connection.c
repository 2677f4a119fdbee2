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
#define ENCRYPTED_MAX (4 * CONNECTION_BACKLOG)

static void on_readable(int fd, short what, void *arg)
{
	struct connection *c = arg;

	/* If the last event was not followed by a read, stop watching until one is. */
	c->read_paused = c->readable;
	if (c->read_paused)
		event_del(c->read_event);
	c->readable = true;
	c->wake(c->arg);
}

static void on_writable(int fd, short what, void *arg)
{
	struct connection *c = arg;

	c->blocked = false;
	c->wake(c->arg);
}

void connection_open(struct connection *c, int fd, void (*wake)(void *arg), void *arg)
{
	static const int on = 1;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	*c = (struct connection){
		.fd = fd,
		.wake = wake,
		.arg = arg,
		.read_event = router_watch(fd, EV_READ | EV_PERSIST, on_readable, c),
		.write_event = event_new(router.base, fd, EV_WRITE, on_writable, c),
	};
	if (!c->write_event)
		out_of_memory();
}

void connection_hand_over(struct connection *c, void (*wake)(void *arg), void *arg)
{
	c->wake = wake;
	c->arg = arg;
}

int connection_give_back(struct connection *c)
{
	int fd = c->fd;

	event_free(c->read_event);
	event_free(c->write_event);
	*c = (struct connection){ 0 };
	return fd;
}

/* 0 at the end of the stream, clean or not; -1 if nothing is there yet. */
static ssize_t receive(struct connection *c, void *into, size_t max, int flags)
{
	ssize_t n;

	if (!c->readable)
		return -1;
	if (c->read_paused)
		event_add(c->read_event, NULL);
	c->readable = c->read_paused = false;
	n = recv(c->fd, into, max, flags);
	if (n >= 0 || errno == EAGAIN)
		return n;
	c->error = strerror(errno);
	return 0;
}

ssize_t connection_peek(struct connection *c, void *into, size_t max)
{
	ssize_t n = receive(c, into, max, MSG_PEEK);

	c->readable = n >= 0;
	return n;
}

static int bio_read(BIO *bio, char *into, int max)
{
	struct connection *c = BIO_get_data(bio);
	ssize_t n = receive(c, into, (size_t)max, 0);

	BIO_clear_retry_flags(bio);
	if (n < 0)
		BIO_set_retry_read(bio);
	c->ended |= n == 0;
	return (int)n;
}

static int bio_write(BIO *bio, const char *data, int len)
{
	struct connection *c = BIO_get_data(bio);

	buf_add(&c->encrypted, data, (size_t)len);
	return len;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
	const struct connection *c = BIO_get_data(bio);

	return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && c->ended);
}

void connection_start_tls(struct connection *c, SSL *ssl)
{
	static BIO_METHOD *method;
	BIO *bio;

	if (!method) {
		method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "connection");
		if (!method || !BIO_meth_set_read(method, bio_read) ||
		    !BIO_meth_set_write(method, bio_write) ||
		    !BIO_meth_set_ctrl(method, bio_control))
			out_of_memory();
	}
	bio = BIO_new(method);
	if (!bio)
		out_of_memory();
	BIO_set_data(bio, c);
	BIO_set_init(bio, 1);
	SSL_set_bio(ssl, bio, bio);
	c->ssl = ssl;
}

bool connection_in_handshake(const struct connection *c)
{
	return c->ssl && !SSL_is_init_finished(c->ssl);
}

/* After an SSL call that did nothing. */
static void note_tls_stop(struct connection *c)
{
	int why = SSL_get_error(c->ssl, 0);
	long verified = SSL_get_verify_result(c->ssl);

	if (why == SSL_ERROR_WANT_READ && c->encrypted.len < ENCRYPTED_MAX)
		return;
	c->ended = true;
	c->no_shared_protocol =
		ERR_GET_REASON(ERR_peek_error()) == SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL;
	if (verified != X509_V_OK)
		c->error = X509_verify_cert_error_string(verified);
	else if (!c->error && (why != SSL_ERROR_ZERO_RETURN || connection_in_handshake(c)))
		c->error = ERR_reason_error_string(ERR_peek_error()) ?: "TLS broke off";
	c->unwritable |= c->error != NULL;
	ERR_clear_error();
}

static size_t read_tls(struct connection *c, char *into)
{
	size_t len = 0, n;

	while (len < READ_MAX && !c->ended && (c->readable || SSL_has_pending(c->ssl))) {
		if (!SSL_read_ex(c->ssl, into + len, READ_MAX - len, &n)) {
			note_tls_stop(c);
			break;
		}
		len += n;
	}
	return len;
}

static size_t read_plain(struct connection *c, char *into)
{
	ssize_t n = receive(c, into, READ_MAX, 0);

	c->ended = n == 0;
	return n > 0 ? (size_t)n : 0;
}

bool connection_fill(struct connection *c)
{
	char *into;

	if (c->ended || cursor_left(&c->in) > 0)
		return false;
	into = buf_reserve(&c->received, READ_MAX);
	c->in = cursor_of(into, c->ssl ? read_tls(c, into) : read_plain(c, into));
	return c->ended || cursor_left(&c->in) > 0;
}

bool connection_is_quiet(struct connection *c)
{
	c->readable = true;
	connection_fill(c);
	return !c->ended && cursor_left(&c->in) == 0;
}

/* Forgets what was used, once that is all or moving the rest costs no more than using it did. */
static void drop_used(struct buf *buf, size_t *used)
{
	size_t left = buf->len - *used;

	if (*used == 0 || left > *used)
		return;
	memmove(buf->data, buf->data + *used, left);
	buf_truncate(buf, left);
	if (left == 0 && buf->size > ENCRYPTED_MAX)
		buf_free(buf);
	*used = 0;
}

static bool encrypt_pending(struct connection *c)
{
	size_t len = MIN(c->out.len - c->out_taken, 2 * CONNECTION_BACKLOG), n;

	if (len == 0 || c->encrypted.len > 0 || c->unwritable)
		return false;
	if (!SSL_write_ex(c->ssl, c->out.data + c->out_taken, len, &n)) {
		note_tls_stop(c);
		return c->unwritable;
	}
	c->out_taken += n;
	return true;
}

static bool transmit(struct connection *c, struct buf *buf, size_t *sent)
{
	size_t len = buf->len - *sent;
	ssize_t n;

	if (len == 0 || c->blocked)
		return false;
	n = send(c->fd, buf->data + *sent, len, MSG_NOSIGNAL);
	if (n < 0 && errno != EAGAIN) {
		/* The peer may have answered before it closed, so reading goes on. */
		c->error = c->error ?: strerror(errno);
		c->unwritable = true;
		n = (ssize_t)len;
	} else if (n < (ssize_t)len) {
		c->blocked = true;
		event_add(c->write_event, NULL);
	}
	*sent += (size_t)MAX(n, 0);
	drop_used(buf, sent);
	return n > 0;
}

bool connection_flush(struct connection *c)
{
	bool progress = c->ssl && encrypt_pending(c);

	if (c->unwritable) {
		progress |= c->out_taken < c->out.len;
		c->out_taken = c->out.len;
	}
	drop_used(&c->out, &c->out_taken);
	progress |= c->ssl ? transmit(c, &c->encrypted, &c->encrypted_sent) :
			     transmit(c, &c->out, &c->out_taken);
	return progress;
}

bool connection_handshake(struct connection *c)
{
	if (!c->ended && SSL_do_handshake(c->ssl) <= 0)
		note_tls_stop(c);
	transmit(c, &c->encrypted, &c->encrypted_sent);
	return c->ended || !connection_in_handshake(c);
}

size_t connection_unsent(const struct connection *c)
{
	return c->out.len - c->out_taken + c->encrypted.len - c->encrypted_sent;
}

void connection_shut_down(struct connection *c)
{
	if (c->ssl && !c->error && !connection_in_handshake(c)) {
		SSL_shutdown(c->ssl);
		ERR_clear_error();
		transmit(c, &c->encrypted, &c->encrypted_sent);
	}
	shutdown(c->fd, SHUT_WR);
}

void connection_close(struct connection *c, bool clean)
{
	if (!c->read_event)
		return;
	event_free(c->read_event);
	event_free(c->write_event);
	SSL_free(c->ssl);
	if (clean)
		close(c->fd);
	else
		relay_reset_socket(c->fd);
	buf_free(&c->out);
	buf_free(&c->received);
	buf_free(&c->encrypted);
	*c = (struct connection){ 0 };
}
