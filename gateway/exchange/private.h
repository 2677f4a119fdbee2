/* The state of an exchange. Only the files of this folder may include it. */
#pragma once

#include "gateway/exchange/decompress.h"
#include "gateway/exchange/downstream.h"
#include "gateway/exchange/range.h"
#include "gateway/exchange/redact.h"
#include "router/credential.h"

enum exchange_phase {
	PHASE_IDLE,
	PHASE_REQUEST, /* passing hook.request */
	PHASE_HOLDING,
	PHASE_BODY, /* passing hook.body */
	PHASE_RECORDING,
	PHASE_RECORDED, /* passing hook.recorded */
	PHASE_CREDENTIAL,
	PHASE_ORIGIN,
	PHASE_ANSWERING, /* the gateway's own answer is ready */
	PHASE_COMPLETE,
	PHASE_BROKEN,
};

/* What one request and its response need. Zeroed between requests. */
struct exchange_state {
	enum exchange_phase phase;
	bool paused, holds_body, decodes_body, origin_started, origin_ended, head_sent, waiting;
	struct target upstream; /* from the verdict on the connection */

	const struct exchange_hook *hooks[EXCHANGE_HOOKS_MAX];
	void *hook_states[EXCHANGE_HOOKS_MAX];
	struct buf pieces[EXCHANGE_HOOKS_MAX]; /* what each hook.data gave */
	int n_hooks, reached, next;

	size_t hold_max, held;
	json_t *notes;
	struct audit_wait record;
	struct credential_wait credential_wait;
	struct credential *credential;

	struct decompressor *decompressor;
	struct frames frames;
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

/* Stands in for a [service] when a run records or replays traffic that `allow` or `map` admits. */
extern const struct service unnamed_service;

/* Whether there are secrets to keep out of the response. */
bool exchange_redacts(const struct exchange *x);

/* A service's `upstream` redirects to its real name, which the sandbox cannot reach. */
void upstream_restore_location(struct exchange *x);

/* Records the status of the origin's response. */
void exchange_record_response(const struct exchange *x);

/* These return whether they did anything, as exchange_step() does. */
bool exchange_step_response(struct exchange *x);
bool exchange_step_answer(struct exchange *x);
