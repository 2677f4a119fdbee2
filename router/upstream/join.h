/* Connects to another run, by asking the supervisor: the router can reach no sandbox by itself. */
#pragma once

#include "base/error.h"
#include "base/msg.h"
#include "router/upstream/dial.h"

struct join;

/* Whether `upstream` is another run. */
bool join_serves(const struct target *upstream);

/* As dial_start(), for such an `upstream`. */
struct join *join_start(const struct target *upstream, uint64_t flow, dial_done *done, void *arg);

/* Gives up without calling back. Takes NULL. */
void join_cancel(struct join *join);

/* For ROUTER_JOINED and ROUTER_NOT_JOINED. */
MUST_CHECK int join_take_answer(struct msg *msg, struct error *err);
