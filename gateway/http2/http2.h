/*
 * HTTP/2 with nghttp2, to the agent and to upstream servers. Each stream is an exchange of its own.
 *
 *	head		header blocks, to and from the model of message.h
 *	session		what the two sides share: the limits, and moving a session's bytes
 *	client		a connection from the agent
 *	stream		one of its requests
 *	pool		connections to upstream servers, each shared by many exchanges
 *	upstream	one request on such a connection
 *
 * nghttp2's callbacks only take note, and the exchanges are stepped afterwards.
 */
#pragma once

#include "gateway/tls/link.h"
#include "router/relay/flow.h"

#define HTTP2_PREFACE_START "PRI "

/* Borrows @conn, and calls flow_cut() when it is done with it. */
struct http2_client *http2_client_start(struct connection *conn, struct flow *flow);
void http2_client_wind_down(struct http2_client *c);
/* Returns whether the connection is to end without a reset. */
bool http2_client_free(struct http2_client *c, const char *why);

/* Takes @link, and makes it the origin of @x, which may be NULL. */
void http2_pool_adopt(struct link *link, struct exchange *x);

/* Makes an open connection to @site the origin of @x, if one has room. */
bool http2_pool_take(const struct site *site, struct exchange *x);

void http2_pool_close_idle(void);
