/* A connection from the agent that speaks HTTP/1: one exchange at a time. */
#pragma once

#include "gateway/tls/connection.h"
#include "router/relay/flow.h"

/* Borrows @conn, and calls flow_cut() when it is done with it. */
struct http1_client *http1_client_start(struct connection *conn, struct flow *flow);
void http1_client_wind_down(struct http1_client *c);
/* Returns whether the connection is to end without a reset. */
bool http1_client_free(struct http1_client *c, const char *why);
