/* A request's fingerprints, taken as its body streams past. */
#pragma once

#include "base/sha256.h"
#include "gateway/exchange/decompress.h"
#include "gateway/exchange/exchange.h"
#include "gateway/recording/volatile.h"

/* From the strictest to the loosest. */
enum fingerprint_kind {
	FINGERPRINT_EXACT,
	FINGERPRINT_STABLE, /* without what changes on each run */
	FINGERPRINT_HEAD,   /* without the body, for a request that was answered in mid-upload */
	FINGERPRINT_KINDS,
};

/* How much of the stable text a recording keeps, to show where another request differs. */
#define FINGERPRINT_TEXT_MAX (4u << 20)

struct fingerprint {
	char digests[FINGERPRINT_KINDS]
		    [SHA256_HEX + 1]; /* these three after fingerprint_finish() */
	struct buf text;	      /* the start of what FINGERPRINT_STABLE is taken over */
	json_t *rpc_id;		      /* of a JSON-RPC call, or NULL */

	struct sha256 hashes[FINGERPRINT_KINDS];
	struct decompressor *decompressor;
	struct volatile_filter volatile_filter;
	struct buf small, piece;
	uint64_t size;
};

void fingerprint_start(struct fingerprint *fp, const struct exchange *x);
void fingerprint_add(struct fingerprint *fp, const char *data, size_t len);
void fingerprint_finish(struct fingerprint *fp);
void fingerprint_free(struct fingerprint *fp);

/* "METHOD HOST:PORT/PATH?QUERY", without values that look like credentials. To be freed. */
char *fingerprint_line(const struct exchange *x);
