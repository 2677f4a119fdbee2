/*
 * A secret that is served in parts could not be redacted. So the origin is asked for a margin on
 * each side of the part that the client wants, and the margins are cut off after redaction. Pure.
 */
#pragma once

#include "base/cursor.h"
#include "gateway/exchange/message.h"

/* Starts as { 0 }. */
struct range {
	bool asked, from_end, cutting;
	uint64_t first, last; /* as the client asked; `from_end`, `last` is a length */
	uint64_t margin, skip, left;
};

/* Anything but one range of a GET is dropped, which asks for the whole. */
void range_widen(struct range *range, struct request *request, uint64_t margin);

/* Makes a 206 say what the client is to get. False if it has nothing that can be checked. */
MUST_CHECK bool range_narrow(struct range *range, struct response *response);

/* What the client is to get of the next piece of the body. */
struct cursor range_cut(struct range *range, struct cursor piece);
