/*
 * The hook that guards model services. policy/decide/provider_reach.c describes each API.
 *
 *	check	walks a body by the tables in openai_*.c, anthropic.c and gemini.c
 *	meter	reads the reply, and ledger keeps the sums and the issued ids
 *	call	refusals and events
 */
#pragma once

#include "gateway/exchange/exchange.h"

extern const struct exchange_hook model_guard;

/* For a service of kind http: records requests that look like model calls. */
extern const struct exchange_hook unguarded_model_hook;

/* Answers with an error in the shape of the service's vendor, and records nothing. */
void model_answer(struct exchange *x, unsigned status, const char *reason, const struct buf *text);
