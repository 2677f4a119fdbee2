/*
 * Connections between the runs of a group. The caller's supervisor checks its router's request
 * against the policy, makes a connected pair of sockets, and offers one end on the target's control
 * socket. Each router then relays its own half, so that each run counts and records it.
 */
#pragma once

#include "launcher/control/requests.h"
#include "protocol/router.h"

/* The calling side, for ROUTER_JOIN. Fails only on a request that no sound router would make. */
MUST_CHECK int peers_join(struct supervisor *s, const struct router_join *request,
			  struct error *err);

/* The called side: the `connect` request. */
MUST_CHECK int peers_answer(const struct request *request, struct error *err);

/* Drops the calls that still wait for an answer. */
void peers_close(struct supervisor *s);
