/*
 * A run's HTTP exchanges, recorded or replayed. The hook stands nearest to the origin. So it sees a
 * request as the guards left it but without credentials, and a response with secrets redacted; and
 * in a replay the guards do all their work again. docs/replay.md has the format.
 *
 *	volatile	takes dates and ids out of a text
 *	fingerprint	what a request is matched by
 *	bodies		the file of bodies
 *	dialogue	a call whose response came while its request was still going on
 *	index		the file of exchanges, which in a bundle is hostile
 */
#pragma once

#include "gateway/exchange/exchange.h"

#define RECORDING_FORMAT 1

/* Each sets the mode. The files are ROUTER_EXCHANGES_FD and ROUTER_BODIES_FD. */
void recorder_start(void);
void player_start(void);

/* In a replay: whether the recorded run spoke HTTP/2 to @target. */
bool player_spoke_http2(const struct target *target);
