/*
 * Attestation: the boundary class of a built sandbox, from its policy, its variables, and what a
 * probe finds from inside. It comes between the sandbox being ready and the agent's start.
 */
#pragma once

#include "launcher/supervisor.h"
#include "policy/decide/boundary.h"

/* Without a probe: sets l->class to what the policy, the variables and the command show. */
void attest_estimate(struct launch *l);

/* Starts the probe, if this run wants one and has had none. AWAIT_ATTESTATION then arrives. */
bool attest_begin(struct supervisor *s);

void attest_probe_ended(struct supervisor *s);

/* True if a router's event is the probe's doing, and so none of the agent's. */
bool attest_takes_event(struct supervisor *s, const json_t *event);

/* Queues the `attest` event, if there was a probe. */
void attest_record(struct launch *l);

/* Fails if a later policy would loosen the run beyond what it was started to expect. */
MUST_CHECK int attest_admit_policy(struct launch *l, const struct policy *next, struct error *err);

void attest_free(struct supervisor *s);
