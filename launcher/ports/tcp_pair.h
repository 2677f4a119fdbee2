/* Connected TCP sockets on the host's loopback. Unlike a Unix pair, they can pass on a reset. */
#pragma once

#include "base/cleanup.h"

/*
 * Both are non-blocking. `listener` starts as -1 and is the caller's to close; keeping it spares
 * the host a bound port for each pair. Returns 0 or a negative errno.
 */
MUST_CHECK int tcp_pair(int *listener, int pair[static 2]);
