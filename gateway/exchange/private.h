/* The state of an exchange. Only the files of this folder may include it. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/cursor.h"
#include "base/strv.h"
#include "gateway/exchange/decompress.h"
#include "gateway/exchange/downstream.h"
#include "gateway/exchange/message.h"
#include "gateway/exchange/upstream.h"
#include "policy/decide/service.h"
#include "router/credential.h"

/* scrub.c: what is taken out of a request before any hook, the record or the origin sees it. Pure.
 */

/*
 * Drops the client's own credentials, unless @service passes them, and the fields with which a
 * server could be told another host or path. False if the request names a second method.
 */
MUST_CHECK bool scrub_request(struct request *request, const struct service *service);

/*
 * range.c: a secret that is served in parts could not be redacted. So the origin is asked for a
 * margin on each side of the part that the client wants, and the margins are cut off after
 * redaction. Pure.
 */

/* Starts as { 0 }. */
struct range {
	bool asked, from_end, cutting;
	uint64_t first, last; /* as the client asked; `from_end`, `last` is a length */
	uint64_t margin, skip, left;
};

/* Anything but one range of a GET is dropped, which asks for the whole. */
void range_widen(struct range *range, struct request *request, uint64_t margin);

/* Makes a 206 say what the client is to get. False if it has nothing that can be checked. */
MUST_CHECK bool range_narrow(struct range *range, struct response *response);

/* What the client is to get of the next piece of the body. */
struct cursor range_cut(struct range *range, struct cursor piece);

/*
 * redact.c: overwrites secrets with as many asterisks, so that lengths stay true. A stream is
 * delayed only while its last line, near its end, has the first two bytes of one. Pure.
 */
void redact_in_place(const struct strv *secrets, char *text, size_t len);

/* The most of a secret that can lie on one side of a cut. */
size_t redact_margin(const struct strv *secrets);

/* Set `secrets` and zero the rest. */
struct redactor {
	const struct strv *secrets;
	struct buf text;
	size_t held; /* at the end of `text` */
};

/* Returns what may go on, borrowed until the next call. With @last, nothing is held back. */
struct cursor redact_feed(struct redactor *r, const void *data, size_t len, bool last);

/* The same for the frames that a WebSocket server sends. Starts as { 0 }. */
struct frames {
	unsigned char head[10];
	size_t head_len;
	uint64_t left;	      /* of the payload, once the head is whole */
	unsigned char opcode; /* for the next fragment that goes out */
	struct buf control;
};

/* Adds to @out what may go on. False for a frame that is masked, compressed or malformed. */
MUST_CHECK bool redact_frames(struct frames *f, struct redactor *r, struct cursor in,
			      struct buf *out);

/* grpc.c: what gRPC needs beyond HTTP/2 and trailers. Pure. */

#define GRPC_PREFIX_LEN 5 /* whether a message is compressed, and its length */

/* Starts as { 0 }. */
struct grpc_messages {
	size_t prefix_len; /* 0 between messages */
	uint32_t left;	   /* of the message, once its prefix is whole */
};

/* Strict, so that an agent cannot have another response read as messages that cut a secret up. */
bool grpc_is_call(const struct request *request, const struct response *response);

/* These also hold for gRPC-Web and Connect, whose messages are framed in the same way. */
void grpc_decline_compression(struct fields *request);
/* If messages may be compressed, takes the field that says so, and returns what undoes that. */
struct grpc_unpacker *grpc_take_compression(struct fields *response);

/* Takes the next piece of a response. False at a message that is compressed. */
MUST_CHECK bool grpc_follow(struct grpc_messages *m, struct cursor in);

/* Adds the fields from which a client learns that its call failed, as HTTP's @status says. */
void grpc_add_failure(struct fields *fields, unsigned status, const char *text);

/* grpc_unpack.c: gives each compressed message as a plain one. It is used as a decompressor is. */
#define GRPC_MESSAGE_MAX (64u << 20) /* if it is compressed: before that is undone, and after */

struct grpc_unpacker *grpc_unpack_new(const char *encoding);
void grpc_unpack_add(struct grpc_unpacker *u, struct cursor piece);
bool grpc_unpack_busy(const struct grpc_unpacker *u);
/* Returns static text if the messages cannot go on, else NULL. */
MUST_CHECK const char *grpc_unpack_next(struct grpc_unpacker *u, struct cursor *piece);
bool grpc_unpack_complete(const struct grpc_unpacker *u);
void grpc_unpack_free(struct grpc_unpacker *u);

enum exchange_phase {
	PHASE_IDLE,
	PHASE_REQUEST, /* passing hook.request */
	PHASE_HOLDING,
	PHASE_BODY, /* passing hook.body */
	PHASE_RECORDING,
	PHASE_RECORDED, /* passing hook.recorded */
	PHASE_CREDENTIAL,
	PHASE_ORIGIN,
	PHASE_RETRYING,
	PHASE_ANSWERING, /* the gateway's own answer is ready */
	PHASE_COMPLETE,
	PHASE_BROKEN,
};

/* What one request and its response need. Zeroed between requests. */
struct exchange_state {
	enum exchange_phase phase;
	bool paused, holds_body, decodes_body, origin_started, origin_ended, head_sent, waiting;
	bool is_grpc;			/* the response, if it is redacted */
	unsigned attempts;		/* to send the request, after the first */
	struct destination destination; /* from the verdict on the connection */

	const struct exchange_hook *hooks[EXCHANGE_HOOKS_MAX];
	void *hook_states[EXCHANGE_HOOKS_MAX];
	struct buf pieces[EXCHANGE_HOOKS_MAX]; /* what each hook.data gave */
	int n_hooks, reached, next;

	size_t hold_max, hold_start, held;
	bool drains;
	json_t *notes;
	struct audit_wait record;
	struct credential_wait credential_wait;
	struct credential *credential;

	struct decompressor *decompressor;
	struct grpc_unpacker *unpacker;
	struct frames frames;
	struct grpc_messages messages;
	struct range range;
	struct buf answer;
	char *error; /* why the origin's whole response did not come */
};

struct exchange_private {
	struct flow *flow;
	const struct exchange_downstream *downstream;
	void *arg;
	struct redactor redactor;
	struct exchange_state state;
};

void exchange_enter(struct exchange *x, enum exchange_phase phase);

/* exchange_refuse(), where no rule is the cause. @reason is a REASON_ text. */
void exchange_refuse_for(struct exchange *x, unsigned status, const char *reason, const char *why);

/* upload.c */
void exchange_start_holding(struct exchange *x);
void exchange_release_held(struct exchange_state *state);
void exchange_show_upload(struct exchange *x, const char *data, size_t len);

/* Whether there are secrets to keep out of the response. */
bool exchange_redacts(const struct exchange *x);

/* A service's `upstream` redirects to its real name, which the sandbox cannot reach. */
void upstream_restore_location(struct exchange *x);

/* These record that the request is allowed, and the status of the origin's response. */
void exchange_record_request(const struct exchange *x, struct audit_wait *wait);
void exchange_record_response(const struct exchange *x);

/* These return whether they did anything, as exchange_step() does. */
bool exchange_step_holding(struct exchange *x);
bool exchange_step_response(struct exchange *x);
bool exchange_step_answer(struct exchange *x);

/* Whether a credential's header is an AWS key to sign with, and whether that has all its parts. */
bool sigv4_is_key(const char *value);
bool sigv4_key_is_whole(const char *value);

/* Calls @add on the fields that sign the request, whose whole body is in x->upload. */
void sigv4_sign(struct exchange *x, const char *value,
		void (*add)(void *arg, const char *name, const char *value), void *arg);
