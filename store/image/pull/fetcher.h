/* Running agentrun-fetch for one source. Nothing that it delivers is trusted. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "protocol/fetch.h"
#include "store/image/pull/settings.h"

struct fetcher {
	pid_t pid;
	int channels[FETCH_CHANNELS];
};

MUST_CHECK int fetcher_start(struct fetcher *fetcher, const struct source *source,
			     uint64_t timeout_ms, struct error *err);

/* Makes every download end, from any thread. */
void fetcher_cancel(const struct fetcher *fetcher);

void fetcher_end(struct fetcher *fetcher);
#define AUTO_FETCHER __attribute__((cleanup(fetcher_end)))

/*
 * Asks for "manifests/NAME" or "blobs/DIGEST", and returns a pipe with the body. Once that is read
 * or closed, fetcher_finish() tells whether it was whole: -EREMOTE is the source's failure.
 */
MUST_CHECK int fetcher_get(int channel, const char *kind, const char *name, uint64_t max,
			   struct error *err);
MUST_CHECK int fetcher_finish(int channel, struct error *err);
