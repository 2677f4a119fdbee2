/* One exchange with a model API: its state, its refusals and its events. */
#pragma once

#include "gateway/exchange/exchange.h"
#include "gateway/model/check.h"
#include "gateway/model/ledger.h"
#include "gateway/model/meter.h"

#define REASON_TOKENS "tokens" /* the budget is spent */

struct call {
	struct exchange *x;
	struct route_match match;
	struct ledger *ledger;
	struct ledger_claim claim;
	struct check check;
	struct meter meter;
	char *model; /* as asked for */
	size_t request_bytes;
	struct buf plain_body; /* without the gateway's stream_options, while that may be needed */
	bool retried;
	unsigned status; /* the provider's */
	bool paused, sent, uploaded;
};

/* Answers with an error in the shape of the service's vendor, and records nothing. */
void model_answer(struct exchange *x, unsigned status, const char *reason, const struct buf *text);

/* Records a denial, and answers in the vendor's shape. */
void call_refuse(struct call *call, unsigned status, const char *reason, const char *format, ...)
	PRINTF_LIKE(4, 5);

/* The same, for what the checker found. */
void call_refuse_checked(struct call *call);

/* Records a call that went to the provider. `error` may be NULL. */
void call_record(struct call *call, const struct usage *usage, const char *error);

/* Has a stream that does not ask for its usage do so, unless the model's server refuses that. */
void stream_options_add(struct call *call, struct jdoc *doc);

/* If the response may be such a refusal, puts the client's own body in x->upload and says so. */
bool stream_options_withdraw(struct call *call);

/* Learns from the final response. */
void stream_options_settle(struct call *call, bool succeeded);

/* Whether a tool is to be refused if LiteLLM would take it for its own search. */
bool litellm_is_likely(const struct call *call);

/* Before a call is sent: records such a tool, if the server may yet prove to be LiteLLM. */
void litellm_note_doubt(const struct call *call);

/* Learns from a response, and refuses the call if it had such a tool after all. */
void litellm_learn(struct call *call);
