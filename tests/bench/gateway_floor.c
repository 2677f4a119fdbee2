/*
 * gateway_floor PORT ORIGIN_PORT CERTIFICATE RECORD
 *
 * The least that a request through this design can cost: TLS on both sides, and a wait until
 * another process has appended a line to a file. It takes each read for a whole message, and
 * parses, judges, verifies and hashes nothing. Each client has its own connection to the origin.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define MUST(call) ((call) < 0 ? err(1, "%s", #call) : (void)0)

#define FDS_MAX 256
#define LINE_LEN 260 /* the mean of a request's two lines in the record */

static struct end {
	SSL *ssl;
	int peer;
	bool is_client;
	int len;
	unsigned long batch; /* which must be recorded before its message goes on, or 0 */
} ends[FDS_MAX];

static char messages[FDS_MAX][1500];
static char lines[FDS_MAX * LINE_LEN];
static unsigned long batches, recorded;
static int poller;

static _Noreturn void be_recorder(int channel, const char *path)
{
	int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);

	for (ssize_t n; (n = read(channel, lines, sizeof(lines))) > 0;) {
		batches++;
		MUST(write(file, lines, (size_t)n));
		MUST(write(channel, &batches, sizeof(batches)));
	}
	_exit(0);
}

static void watch(int fd)
{
	MUST(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }));
}

static int open_socket(const char *port, typeof(connect) *attach)
{
	const uint16_t number = (uint16_t)strtoul(port, NULL, 10);
	struct sockaddr_in addr = { AF_INET, htons(number), { htonl(INADDR_LOOPBACK) }, { 0 } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	MUST(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	MUST(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno")));
	MUST(attach(fd, (struct sockaddr *)&addr, sizeof(addr)));
	return fd;
}

static void open_end(SSL_CTX *context, int fd, int peer, bool is_client)
{
	if (fd < 0 || fd >= FDS_MAX)
		errx(1, "too many connections");
	ends[fd] = (struct end){ .ssl = SSL_new(context), .peer = peer, .is_client = is_client };
	SSL_set_fd(ends[fd].ssl, fd);
	MUST(fcntl(fd, F_SETFL, O_NONBLOCK));
	(is_client ? SSL_accept : SSL_connect)(ends[fd].ssl); /* SSL_read() does the rest */
	watch(fd);
}

static void close_end(int fd)
{
	SSL_free(ends[fd].ssl);
	ends[fd] = (struct end){ 0 };
	close(fd);
	ERR_clear_error();
}

static void pass_on(struct end *end)
{
	SSL_write(ends[end->peer].ssl, messages[end - ends], end->len);
	end->batch = 0;
}

/* Returns whether there was a message. */
static bool receive(int fd)
{
	struct end *end = &ends[fd];

	end->len = SSL_read(end->ssl, messages[fd], sizeof(messages[fd]));
	if (end->len > 0 && end->is_client) {
		end->batch = batches + 1;
	} else if (end->len > 0) {
		pass_on(end);
	} else if (SSL_get_error(end->ssl, end->len) != SSL_ERROR_WANT_READ) {
		close_end(end->peer);
		close_end(fd);
	}
	return end->len > 0;
}

static void pass_on_recorded(void)
{
	for (struct end *end = ends; end < ends + FDS_MAX; end++)
		if (end->batch && end->batch <= recorded &&
		    SSL_is_init_finished(ends[end->peer].ssl))
			pass_on(end);
}

static void turn(SSL_CTX *context, int listener, int channel, const char *origin_port)
{
	struct epoll_event ready[FDS_MAX];
	int n = epoll_wait(poller, ready, FDS_MAX, -1);
	size_t events = 0;

	for (int i = 0; i < n; i++) {
		int fd = ready[i].data.fd;

		if (fd == listener) {
			int client = accept(listener, NULL, NULL);
			int origin = open_socket(origin_port, connect);

			open_end(context, client, origin, true);
			open_end(context, origin, client, false);
		} else if (fd == channel) {
			MUST(read(channel, &recorded, sizeof(recorded)));
		} else if (ends[fd].ssl) {
			events += receive(fd);
		}
	}
	pass_on_recorded();
	if (events > 0) {
		MUST(write(channel, lines, events * LINE_LEN));
		batches++;
	}
}

int main(int argc, char **argv)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	int listener, channel[2];

	if (argc != 5)
		errx(2, "usage: gateway_floor PORT ORIGIN_PORT CERTIFICATE RECORD");
	if (!SSL_CTX_use_certificate_chain_file(context, argv[3]) ||
	    !SSL_CTX_use_PrivateKey_file(context, argv[3], SSL_FILETYPE_PEM))
		errx(1, "cannot load %s", argv[3]);
	SSL_CTX_set_read_ahead(context, 1);
	SSL_CTX_set_num_tickets(context, 0);
	signal(SIGPIPE, SIG_IGN);
	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
	if (fork() == 0) {
		close(channel[0]);
		be_recorder(channel[1], argv[4]);
	}
	MUST(listen(listener = open_socket(argv[1], bind), SOMAXCONN));
	MUST(poller = epoll_create1(0));
	watch(listener);
	watch(channel[0]);
	for (;;)
		turn(context, listener, channel[0], argv[2]);
}
