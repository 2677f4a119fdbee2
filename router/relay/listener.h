/* Accepts connections from the sandbox. */
#pragma once

#include "policy/decide/addr.h"

struct listener {
	/* Takes a non-blocking socket. */
	void (*accepted)(int fd, const struct endpoint *from);

	/* Private. */
	struct event *event, *pause;
};

void listener_start(struct listener *listener, int fd);

/* Accepts what is waiting, and then no more. */
void listener_stop(struct listener *listener);
