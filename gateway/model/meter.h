/* Reads a reply as it passes: who served it, what it used, and the ids that it issued. Pure. */
#pragma once

#include "gateway/exchange/sse.h"
#include "gateway/model/issued.h"
#include "policy/decide/provider.h"

/* For estimates, where a provider has not said. */
#define BYTES_PER_TOKEN 4

/* Set the first group and zero the rest. */
struct meter {
	const struct provider *provider;
	struct issued *issued; /* or NULL */
	bool hide_usage;       /* the client did not ask for the chunk that has it */
	unsigned flags;	       /* the route's, which may say what form the reply has */

	enum {
		REPLY_UNSEEN,
		REPLY_WHOLE,
		REPLY_EVENTS,
		REPLY_LINES,
		REPLY_FRAMES,
		REPLY_TOO_LARGE
	} form;
	char *model;
	uint64_t pieces; /* events that had output, and so at least a token each */

	/* Private. */
	uint64_t counts[COUNTS], output_bytes, stream_bytes, steps;
	bool has_usage, has_events, finished;
	struct buf whole;
	struct sse sse;
};

struct usage {
	uint64_t input, output, total;
	uint64_t cached; /* part of `input` */
	bool estimated;
};

/* Takes the next piece, or `len` 0 after the last, and adds to `out` what the client is to get. */
void meter_feed(struct meter *m, const char *data, size_t len, struct buf *out);

/* At any point. What the provider has not reported for good is estimated. */
struct usage meter_usage(const struct meter *m, size_t request_bytes);

void meter_free(struct meter *m);
