/* An exchange as seen by the code that speaks to the client, in whichever version of HTTP. */
#pragma once

#include "gateway/exchange/exchange.h"
#include "router/relay/flow.h"

struct exchange_downstream {
	void (*head)(void *arg); /* x->response is final */
	void (*data)(const char *data, size_t len, void *arg);
	bool (*congested)(void *arg);
	void (*wake)(void *arg); /* call exchange_step() soon */
};

/* An exchange serves one request after another. A flow may have several at once. */
struct exchange *exchange_new(struct flow *flow, const struct exchange_downstream *downstream,
			      void *arg);

/* Starts with the head in x->request. */
void exchange_begin(struct exchange *x);

/* The request cannot be read: in place of exchange_begin(), or later. @reason is a REASON_ text. */
void exchange_reject(struct exchange *x, unsigned status, const char *reason, const char *why);

/* Does what can be done without blocking, and returns whether that was anything. */
bool exchange_step(struct exchange *x);

/* Give the body, or a WebSocket's frames, only while it is wanted; then set x->upload_done. */
bool exchange_wants_upload(const struct exchange *x);
void exchange_upload(struct exchange *x, const char *data, size_t len);

/* Whether the exchange is to go on without its client. */
bool exchange_outlives(const struct exchange *x);

enum exchange_outcome { EXCHANGE_RUNNING, EXCHANGE_COMPLETE, EXCHANGE_BROKEN };
enum exchange_outcome exchange_outcome(const struct exchange *x);

/* Ends the exchange, and makes it ready for the next. @why is for one that was still running. */
void exchange_finish(struct exchange *x, const char *why);
void exchange_free(struct exchange *x);
