/* Things on the host that attestation makes, so that it has something of its own to reach for. */
#pragma once

#include "base/buf.h"
#include "launcher/core/plan.h"
#include "policy/decide/boundary.h"

struct canaries {
	int tcp, abstract; /* listeners */
	uint16_t port;
	bool tries_router, router_refused;
	struct strv reached; /* the probe's findings, each with its tag */
};

/* Adds the probe's arguments to `list`. Close the canaries even after a failure. */
MUST_CHECK int canaries_open(struct canaries *c, const struct launch_plan *plan, struct buf *list,
			     struct error *err);

/* A new object that says of each canary whether it "held". Any that did not makes `b` open. */
json_t *canaries_judge(const struct canaries *c, struct boundary *b);

void canaries_close(struct canaries *c);
