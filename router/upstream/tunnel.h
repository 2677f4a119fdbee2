/* A TCP connection through the policy's `proxy`, by CONNECT (RFC 9110, 9.3.6). For dial.c. */
#pragma once

#include "router/upstream/dial.h"

#define TUNNEL_HEAD_MAX 16384
#define TUNNEL_TIMEOUT_MS 60000 /* for all of it */

struct tunnel;

/* As dial_start(). The result's `addr` is the proxy's. */
struct tunnel *tunnel_start(const struct target *upstream, dial_done *done, void *arg);

/* Gives up without calling back. Takes NULL. */
void tunnel_cancel(struct tunnel *tunnel);
