/*
 * stream serve                                     listens on loopback and prints its port
 * stream relay PORT                                the same, but splices downloads from PORT
 * stream download|upload HOST PORT MILLISECONDS    prints the bytes a second that were delivered
 *
 * The client's first byte gives the direction. An upload is timed until the server has read it all.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static char block[128 * 1024];

static double now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

static void serve_client(int fd)
{
	uint64_t total = 0;
	char direction;
	ssize_t n;

	if (read(fd, &direction, 1) != 1)
		return;
	if (direction == 'd') {
		while (send(fd, block, sizeof(block), MSG_NOSIGNAL) > 0)
			;
		return;
	}
	while ((n = read(fd, block, sizeof(block))) > 0)
		total += (uint64_t)n;
	(void)send(fd, &total, sizeof(total), MSG_NOSIGNAL);
}

static int dial(const char *host, const char *port)
{
	struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM }, *found;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (getaddrinfo(host, port, &hints, &found) != 0)
		errx(1, "cannot resolve %s", host);
	if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) < 0)
		err(1, "cannot connect to %s", host);
	freeaddrinfo(found);
	return fd;
}

/* The least that the router can do for a download: a second connection, and a pipe between them. */
static void relay_client(int fd, const char *port)
{
	const int pipe_size = 512 << 10, server = dial("127.0.0.1", port);
	char direction;
	int ends[2];
	ssize_t n, sent = 0;

	if (pipe(ends) < 0 || fcntl(ends[0], F_SETPIPE_SZ, pipe_size) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno")) < 0 ||
	    read(fd, &direction, 1) != 1 || write(server, &direction, 1) != 1)
		err(1, "cannot relay");
	while (sent >= 0 && (n = splice(server, NULL, ends[1], NULL, pipe_size, 0)) > 0)
		while (n > 0 && (sent = splice(ends[0], NULL, fd, NULL, (size_t)n, 0)) > 0)
			n -= sent;
	close(ends[0]);
	close(ends[1]);
	close(server);
}

static int serve(const char *relayed_port)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(addr);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	int fd;

	if (listener < 0 || bind(listener, (struct sockaddr *)&addr, size) < 0 ||
	    listen(listener, 8) < 0 || getsockname(listener, (struct sockaddr *)&addr, &size) < 0)
		err(1, "cannot listen");
	dprintf(STDOUT_FILENO, "%u\n", ntohs(addr.sin_port));
	while ((fd = accept(listener, NULL, NULL)) >= 0) {
		if (relayed_port)
			relay_client(fd, relayed_port);
		else
			serve_client(fd);
		close(fd);
	}
	err(1, "cannot accept");
}

static double transfer(int fd, char direction, double seconds)
{
	uint64_t total = 0, delivered;
	double start = now();

	if (write(fd, &direction, 1) != 1)
		err(1, "cannot write");
	do {
		ssize_t n = direction == 'd' ? read(fd, block, sizeof(block)) :
					       write(fd, block, sizeof(block));

		if (n <= 0)
			errx(1, "the stream broke");
		total += (uint64_t)n;
	} while (now() - start < seconds);
	if (direction == 'u' &&
	    (shutdown(fd, SHUT_WR) < 0 ||
	     recv(fd, &delivered, sizeof(delivered), MSG_WAITALL) != sizeof(delivered) ||
	     delivered != total))
		errx(1, "the server did not get all that was sent");
	return (double)total / (now() - start);
}

int main(int argc, char **argv)
{
	memset(block, 'x', sizeof(block)); /* or every page of it is the one page of zeros */
	if (argc == 2 && strcmp(argv[1], "serve") == 0)
		return serve(NULL);
	if (argc == 3 && strcmp(argv[1], "relay") == 0 && signal(SIGPIPE, SIG_IGN) != SIG_ERR)
		return serve(argv[2]);
	if (argc != 5 || (strcmp(argv[1], "download") != 0 && strcmp(argv[1], "upload") != 0))
		errx(2,
		     "usage: stream serve | relay PORT | download|upload HOST PORT MILLISECONDS");
	printf("%.0f\n", transfer(dial(argv[2], argv[3]), argv[1][0], strtod(argv[4], NULL) / 1e3));
	return 0;
}
