/* A connection from the agent to a service: HTTP/1, with or without TLS, one exchange at a time. */
#pragma once

#include "router/relay/flow.h"

#define CLIENTS_MAX 4096
#define CLIENT_HEAD_MS 10000 /* for a whole handshake or head, from its first byte */
#define CLIENT_BODY_MS 60000 /* between two pieces of a body, until the response begins */

/* As struct gateway in router/relay/flow.h describes them. */
struct client *client_start(int fd, struct flow *flow);
void client_wind_down(struct client *c);
void client_free(struct client *c, const char *why);
