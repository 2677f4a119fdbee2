/*
 * While recording: a connection to an allowed host that is not HTTP/2. It has an upstream
 * connection of its own, and its bytes pass unchanged both ways. Whatever of them reads as HTTP/1
 * is shown to an exchange, to be judged and recorded. From the first byte that does not, the rest
 * only passes.
 */
#pragma once

#include "gateway/tls/link.h"
#include "router/relay/flow.h"

/*
 * Borrows @agent, takes @link unless that is NULL, and calls flow_cut() at the end. If the agent's
 * first bytes are HTTP and @is_http is not NULL, it calls that instead, with nothing taken.
 */
struct tap *tap_start(struct connection *agent, struct flow *flow, struct link *link,
		      void (*is_http)(void *arg), void *arg);
void tap_wind_down(struct tap *t);

/* Returns whether the agent's connection is to end without a reset. */
bool tap_free(struct tap *t, const char *why);
