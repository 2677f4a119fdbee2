/*
 * One request and its response, between a client and an origin that speak any version of HTTP.
 * Guards, the monitor and recording join in as hooks, listed in hooks.c. The order is:
 *
 *	the service's `deny` and `allow`; the client's own credentials are dropped
 *	hook.request	the head is known
 *	hook.body	the whole body is too, if a hook asked for that
 *	the `http` event goes into the record
 *	hook.recorded	nothing has left the host yet
 *	credentials are attached, which no hook sees, and the origin gets the request
 *	hook.response	its head, with secrets redacted
 *	hook.data	its body, piece by piece, with secrets redacted
 *	hook.end	always, once, for each hook whose `request` was reached
 *
 * The functions here only take note, and the work follows in the same turn of the loop. So no hook
 * is ever called from within one of them, and they may be called from any callback until `end`.
 */
#pragma once

#include <jansson.h>

#include "gateway/exchange/message.h"
#include "policy/decide/decide.h"

/* Reasons for a denial, beside those of router/router.h. */
#define REASON_TOO_LARGE "too-large" /* a head, or a body that a guard must hold */
#define REASON_TOO_SLOW "too-slow"

#define EXCHANGE_HOOKS_MAX 6
/* Held request bodies, over all connections. Past this, a request is answered with 503. */
#define EXCHANGE_HELD_MAX (512u << 20)
/* With this much of a body awaiting the origin, the client waits. */
#define EXCHANGE_UPLOAD_BACKLOG 32768

struct exchange;

/*
 * Any function may be NULL. @state is the hook's own pointer for this exchange, at first NULL.
 * Requests pass the hooks in order, and responses in reverse.
 */
struct exchange_hook {
	/* Whether the hook takes part in this exchange. NULL: always. */
	bool (*wanted)(const struct exchange *x);

	/* These three may refuse, answer or pause. The first two may change the request. */
	void (*request)(struct exchange *x, void **state);
	void (*body)(struct exchange *x, void **state);
	void (*recorded)(struct exchange *x, void **state);

	/* Sees a request body on its way to the origin, held or not. */
	void (*upload)(struct exchange *x, void **state, const char *data, size_t len);

	/*
	 * Sees only the status of a remote origin's response, before all else. If it returns true,
	 * that response is dropped, and the request goes again with what it has put in x->upload.
	 */
	bool (*retry)(struct exchange *x, void **state);
	/* Sees an interim response in x->response. Only HTTP/2 that is observed has any. */
	void (*interim)(struct exchange *x, void **state);
	/*
	 * May change x->response, or answer instead. If `data` will change the body's length, set
	 * x->response.length to LENGTH_UNKNOWN. Not called for answers that the gateway makes.
	 */
	void (*response)(struct exchange *x, void **state);
	/*
	 * Adds to @out what is to go on, now or later; it goes at once. After the last piece of a
	 * complete body comes a call with @len 0. Not called for the frames of a WebSocket.
	 */
	void (*data)(struct exchange *x, void **state, const char *data, size_t len,
		     struct buf *out);

	/* @error is NULL if the origin's whole response came, else why not. Free the state here. */
	void (*end)(struct exchange *x, void **state, const char *error);
};

/* Where a request goes: the upstream server, unless a hook puts something else in its place. */
struct exchange_origin {
	/*
	 * Does what can be done without blocking, and returns whether that was anything. It takes
	 * the request's body out of x->upload, and gives the response with the origin_*() calls
	 * while !origin_congested(). Called until the response is over, and again after each
	 * exchange_wake().
	 */
	bool (*step)(struct exchange *x);
	/* The exchange is over. May be NULL. */
	void (*release)(struct exchange *x);
	bool remote; /* it sends the request out, so it gets the credentials: see upstream.h */
};

struct exchange {
	uint64_t id, flow;	     /* `request` and `flow` in events */
	struct target target;	     /* where the client connected to */
	const struct policy *policy; /* these two last as long as the exchange does */
	const struct service *service;
	struct verdict verdict; /* of the service's rules */
	struct request request;
	struct response response;

	/* In hook.body, the whole body, to be read or rewritten. Else what awaits the origin. */
	struct buf upload;
	bool upload_done; /* nothing more will be added to it */

	/* A hook may set these until the origin has the request. */
	bool read_response; /* hook.data needs the body without its Content-Encoding */
	bool outlive;	    /* if the client leaves, still read the response to its end */
	const struct exchange_origin *origin;
	void *origin_state;

	struct exchange_private *private;
};

/* Whether no service claims the host, and the request is here only to be recorded or replayed. */
bool exchange_is_observed(const struct exchange *x);

/* From hook.request: collect the body for hook.body. One above @max bytes is refused with 413. */
void exchange_hold_body(struct exchange *x, size_t max);
/* The same, and hook.body and the origin get it without its Content-Encoding. */
void exchange_hold_plain_body(struct exchange *x, size_t max);
/* Unless a hook holds it all, hook.body comes once there are @len bytes, and the rest streams. */
void exchange_hold_start(struct exchange *x, size_t len);

/* The exchange stays at this point until exchange_resume(), or until the client leaves. */
void exchange_pause(struct exchange *x);
void exchange_resume(struct exchange *x);

/* An object whose fields join the `http` event; protocol/schema.c must know them. */
json_t *exchange_notes(struct exchange *x);

/* A new decision event of this @kind with the exchange's target, service, method, path and ids. */
json_t *exchange_event(const struct exchange *x, const char *kind, const struct verdict *verdict);

/*
 * Records an `http` denial, and answers with a text that names the rule, in the vendor's shape if
 * the service is a model. @detail may be NULL.
 */
void exchange_refuse(struct exchange *x, unsigned status, const struct verdict *verdict,
		     const char *detail);

/*
 * Answers in place of the origin, and records nothing. Fields may be added to x->response
 * afterwards. If the client already has the head of a response, this breaks it off instead.
 */
void exchange_answer(struct exchange *x, unsigned status, const char *content_type,
		     const void *body, size_t len);

/* After one of those two: the answer waits while the rest of the body is read and dropped. */
void exchange_drain_first(struct exchange *x);

/* Ends the exchange as failed: with @status, or by breaking off a response that has begun. */
void exchange_fail(struct exchange *x, unsigned status, const char *why);

/* The same with no answer, even if none has begun. In HTTP/2, set the response's reset first. */
void exchange_break_off(struct exchange *x, const char *why);

/* Has the origin's `step` called soon. */
void exchange_wake(struct exchange *x);

/* For an origin: fill in x->response and call the first; or exchange_fail() at any point. */
void origin_head(struct exchange *x);
void origin_interim(struct exchange *x); /* before that, in the same way; it may be dropped */
void origin_data(struct exchange *x, const char *data, size_t len);
void origin_end(struct exchange *x); /* after adding any trailers to x->response */
/* The client is behind, or the exchange wants nothing more. */
bool origin_congested(const struct exchange *x);

/* hooks.c: the hooks that an exchange passes. */
extern const struct exchange_hook model_guard, mcp_guard, unguarded_model_hook, approver_hook,
	recorder_hook, player_hook;

/* Stores those that take part in @x, in order. Returns how many; -1 if its kind has no guard. */
int hooks_select(const struct exchange *x,
		 const struct exchange_hook *out[static EXCHANGE_HOOKS_MAX]);
