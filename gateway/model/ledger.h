/*
 * What a run has had from one service. It is kept by name, and so outlasts a change of policy.
 *
 * A call's cost is known only at its end. So that many at once cannot outrun a budget, each holds
 * a guess while it runs, and new ones wait while the guesses cover all that is left.
 */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "gateway/model/issued.h"

/* Lives in a call. Set the first group and zero the rest. */
struct ledger_claim {
	uint64_t guess, budget; /* a budget of 0 is none */
	void (*decided)(void *arg, bool granted);
	void *arg;

	enum { CLAIM_IDLE, CLAIM_WAITING, CLAIM_HELD } state;
	TAILQ_ENTRY(ledger_claim) link;
};

struct ledger {
	char *service;
	struct issued issued;
	uint64_t spent;
	struct issued with_options, without_options; /* models, by how their streams succeeded */
	bool is_litellm;			     /* as a reply has shown */

	/* Private. */
	uint64_t held;
	TAILQ_HEAD(, ledger_claim) waiting;
	struct ledger *next;
};

struct ledger *ledger_of(const char *service);

/* Calls `decided`, now or from a later ledger_settle(). */
void ledger_claim(struct ledger *ledger, struct ledger_claim *claim);

/* Ends a claim in any state. */
void ledger_settle(struct ledger *ledger, struct ledger_claim *claim, uint64_t used);
