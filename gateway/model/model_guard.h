/*
 * The guard of the kinds openai, anthropic and gemini.
 *
 *	guard	the hook: routes, headers and the order of things
 *	check	walks a body by the tables in openai_*.c, anthropic.c and gemini.c
 *	meter	reads the reply, and ledger keeps the sums and the issued ids
 *	call	refusals and events
 */
#pragma once

#include "gateway/exchange/exchange.h"

extern const struct exchange_hook model_guard;

/* For a service of kind http: notes requests that call for the guard. */
extern const struct exchange_hook model_lookout;

/* Answers with an error in the shape of the service's vendor, and records nothing. */
void model_answer(struct exchange *x, unsigned status, const char *reason, const struct buf *text);
