/*
 * A run's HTTP exchanges, recorded or replayed. The hook stands nearest to the origin. So it sees a
 * request as the guards left it but without credentials, and a response with secrets redacted; and
 * in a replay the guards do all their work again.
 *
 *	volatile	takes dates and ids out of a text
 *	fingerprint	what a request is matched by
 *	bodies		the file of bodies
 *	dialogue	a call whose response came while its request was still going on
 *	index		the file of exchanges, which in a bundle is hostile
 *
 * runs/ID/recording/ holds stdin, stdout, stderr, bodies and exchanges.jsonl. After {"format":1},
 * each line of the last is an exchange, written as it ends:
 *
 *	number, target, line	its place among the requests; HOST:PORT; the method and URL
 *	exact, steady		the SHA-256 of the request, and of it without what is volatile
 *	head			stands for both, if the answer came before the whole body
 *	request, response	the bodies: `sha256`, and `extents`, pairs of offset and length
 *	text			in the same form, the first 4 MiB of what `steady` covers
 *	status, headers, length	the response's head; with `trailers`
 *	interim			in HTTP/2, `status` and `headers` of the first 1xx responses
 *	wire			in HTTP/1, `heads` as they were written; `chunked`, `last`, `reset`
 *	rpc_id, http2		the request's JSON-RPC id; whether the client spoke HTTP/2
 *	stream			for an HTTP/2 body of no declared length, the head's SHA-256
 *	turns			if its answer began early, pairs of bytes received and sent
 *	error, left		why it broke off; whether the client left first
 *	reset			the code with which its server reset a stream of HTTP/2
 */
#pragma once

#include "gateway/exchange/exchange.h"

#define RECORDING_FORMAT 1

/* Each sets the mode. The files are ROUTER_EXCHANGES_FD and ROUTER_BODIES_FD. */
void recorder_start(void);
void player_start(void);

/* In a replay: whether the recorded run spoke HTTP/2 to @target. */
bool player_spoke_http2(const struct target *target);
