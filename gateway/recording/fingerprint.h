/* A request's fingerprints, taken as its body streams past. */
#pragma once

#include "gateway/exchange/decompress.h"
#include "gateway/exchange/exchange.h"
#include "gateway/recording/hash.h"
#include "gateway/recording/volatile.h"

/* From the strictest to the loosest. */
enum print_kind {
	PRINT_EXACT,
	PRINT_STEADY, /* without what changes on each run */
	PRINT_HEAD,   /* without the body: for a request that was answered before it had all gone */
	PRINT_KINDS,
};

/* How much of the steady text a recording keeps, to show where another request differs. */
#define PRINT_TEXT_MAX (4u << 20)

struct print {
	char digests[PRINT_KINDS][HASH_HEX + 1]; /* these three after print_finish() */
	struct buf text;			 /* the start of what PRINT_STEADY is taken over */
	json_t *rpc_id;				 /* of a JSON-RPC call, or NULL */

	EVP_MD_CTX *hashes[PRINT_KINDS];
	struct gunzip *gunzip;
	struct steady steady;
	struct buf small, piece;
	uint64_t size;
};

void print_start(struct print *p, const struct exchange *x);
void print_add(struct print *p, const char *data, size_t len);
void print_finish(struct print *p);
void print_free(struct print *p);

/* "METHOD HOST:PORT/PATH?QUERY", without values that look like credentials. To be freed. */
char *print_line(const struct exchange *x);
