/* Some ids are tokens of many kilobytes, so the set holds their hashes. */
#include "gateway/model/issued.h"

#include <search.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"

#define DIGEST_LEN crypto_generichash_BYTES_MIN

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, DIGEST_LEN);
}

static void digest_of(enum issued_kind kind, const char *id, unsigned char *out)
{
	crypto_generichash(out, DIGEST_LEN, (const unsigned char *)id, strlen(id), NULL, 0);
	out[0] = (unsigned char)kind;
}

bool issued_has(const struct issued *issued, enum issued_kind kind, const char *id)
{
	unsigned char digest[DIGEST_LEN];

	digest_of(kind, id, digest);
	return tfind(digest, &issued->tree, compare);
}

void issued_add(struct issued *issued, enum issued_kind kind, const char *id)
{
	if (issued->n == ISSUED_MAX || issued_has(issued, kind, id))
		return;

	unsigned char *digest = xmalloc(DIGEST_LEN);
	digest_of(kind, id, digest);
	if (!tsearch(digest, &issued->tree, compare))
		out_of_memory();
	issued->n++;
}

void issued_free(struct issued *issued)
{
	tdestroy(issued->tree, free);
	*issued = (struct issued){ 0 };
}
