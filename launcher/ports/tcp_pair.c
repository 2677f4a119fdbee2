#include "launcher/ports/tcp_pair.h"

#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"

#define FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
/* On loopback the handshake is over when connect() returns, unless the kernel is far behind. */
#define HANDSHAKE_MS 500

static int open_listener(void)
{
	const struct sockaddr_in any_port = { .sin_family = AF_INET,
					      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | FLAGS, 0);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&any_port, sizeof(any_port)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return -errno;
	return take_fd(&fd);
}

static int own_address(int fd, struct sockaddr_in *address)
{
	return getsockname(fd, (struct sockaddr *)address, &(socklen_t){ sizeof(*address) });
}

/* Any process on the host can connect too, so other connections are closed. */
static int accept_from(int listener, const struct sockaddr_in *expected)
{
	uint64_t deadline = clock_now_ms() + HANDSHAKE_MS;

	do {
		struct sockaddr_in from = { 0 };
		AUTO_CLOSE int fd = -1;

		(void)poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, HANDSHAKE_MS);
		fd = accept4(listener, (struct sockaddr *)&from, &(socklen_t){ sizeof(from) },
			     FLAGS);
		if (fd >= 0 && memcmp(&from, expected, sizeof(from)) == 0)
			return take_fd(&fd);
		if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
			return -errno;
	} while (clock_now_ms() < deadline);
	return -ETIMEDOUT;
}

static int connect_pair(int listener, int pair[static 2])
{
	AUTO_CLOSE int near = socket(AF_INET, SOCK_STREAM | FLAGS, 0);
	struct sockaddr_in to = { 0 }, from = { 0 };
	int far;

	if (near < 0 || own_address(listener, &to) < 0 ||
	    (connect(near, (struct sockaddr *)&to, sizeof(to)) < 0 && errno != EINPROGRESS) ||
	    own_address(near, &from) < 0)
		return -errno;
	far = accept_from(listener, &from);
	if (far < 0)
		return far;
	pair[0] = take_fd(&near);
	pair[1] = far;
	return 0;
}

int tcp_pair(int *listener, int pair[static 2])
{
	int r = *listener >= 0 ? *listener : open_listener();

	if (r < 0)
		return r;
	*listener = r;
	r = connect_pair(*listener, pair);
	/* It may hold a late connection of ours, whose port a stranger could take next. */
	if (r < 0)
		close_fd(listener);
	return r;
}
