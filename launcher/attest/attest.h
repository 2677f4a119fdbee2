/*
 * Attestation: the boundary class of a built sandbox, from its policy, its variables, and what a
 * probe finds from inside. It comes between the sandbox being ready and the agent's start.
 */
#pragma once

#include "launcher/core/supervisor.h"
#include "policy/decide/boundary.h"

/* Fails if a later policy would loosen the run beyond what it was started to expect. */
MUST_CHECK int attest_admit_policy(struct supervisor *s, const struct policy *next,
				   struct error *err);
