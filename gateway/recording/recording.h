/*
 * A run's HTTP exchanges, recorded or replayed. The hook stands nearest to the origin. So it sees a
 * request as the guards left it but without credentials, and a response with secrets blanked; and
 * in a replay the guards do all their work again. docs/replay.md has the format.
 *
 *	steady	takes dates and ids out of a text
 *	print	what a request is matched by
 *	store	the file of bodies
 *	index	the file of exchanges, which in a bundle is hostile
 */
#pragma once

#include "gateway/exchange/exchange.h"

#define TAPE_FORMAT 1

/* Stands in for a [service] where `allow` or `map` admits the host. It has no name. */
extern const struct service tape_service;

extern const struct exchange_hook tape_recorder, tape_player;

/* Each sets the mode. The files are ROUTER_EXCHANGES_FD and ROUTER_BODIES_FD. */
void tape_record(void);
void tape_replay(void);
