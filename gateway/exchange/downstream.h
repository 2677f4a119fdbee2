/* An exchange as seen by the code that speaks to the client, in whichever version of HTTP. */
#pragma once

#include "gateway/exchange/exchange.h"
#include "router/relay/flow.h"

#define CLIENT_HEAD_MS 10000	/* for a whole handshake or head, from its first byte */
#define CLIENT_BODY_MS 60000	/* between two pieces of a body, until the response begins */
#define CLIENT_CLOSE_MS 5000	/* for the client to close, after our last byte */
#define CLIENT_WIND_DOWN_MS 100 /* of silence, once the run is over */

/* Stands in for a [service] when a run records or replays traffic that `allow` or `map` admits. */
extern const struct service unnamed_service;

/* What the policy now says of a connection to @target. The service may be the unnamed one. */
struct verdict exchange_judge_connection(const struct target *target);

struct exchange_downstream {
	void (*head)(void *arg); /* x->response is final */
	void (*data)(const char *data, size_t len, void *arg);
	bool (*congested)(void *arg);
	void (*wake)(void *arg);    /* call exchange_step() soon */
	void (*interim)(void *arg); /* x->response is one; may be NULL */
};

/* An exchange serves one request after another. A flow may have several at once. */
struct exchange *exchange_new(struct flow *flow, const struct exchange_downstream *downstream,
			      void *arg);

/* Starts with the head in x->request. */
void exchange_begin(struct exchange *x);

/* The request cannot be read: in place of exchange_begin(), or later. */
void exchange_reject(struct exchange *x, unsigned status, const char *why);

/* Does what can be done without blocking, and returns whether that was anything. */
bool exchange_step(struct exchange *x);

/* Give the body, or a WebSocket's frames, only while it is wanted; then end it. */
bool exchange_wants_upload(const struct exchange *x);
void exchange_end_upload(struct exchange *x, const struct fields *trailers);
void exchange_upload(struct exchange *x, const char *data, size_t len);

/* Whether the exchange is to go on without its client. */
bool exchange_outlives(const struct exchange *x);

enum exchange_outcome { EXCHANGE_RUNNING, EXCHANGE_COMPLETE, EXCHANGE_BROKEN };
enum exchange_outcome exchange_outcome(const struct exchange *x);

/* Ends the exchange, and makes it ready for the next. @why is for one that was still running. */
void exchange_finish(struct exchange *x, const char *why);
void exchange_free(struct exchange *x);
