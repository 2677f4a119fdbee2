/* What both ends of the control socket agree on. docs/library.md describes the messages. */
#pragma once

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CONTROL_SOCKET "control"
#define CONTROL_VERSION 1 /* the type of every base/msg.h message */
#define CONTROL_LIST_MAX (8U << 20)
#define CONTROL_VARIABLES_MAX 4096

/* By way of the run's open directory, since its path may be longer than an address can be. */
static inline struct sockaddr_un control_address(int run_directory)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	(void)snprintf(address.sun_path, sizeof(address.sun_path),
		       "/proc/self/fd/%d/" CONTROL_SOCKET, run_directory);
	return address;
}
