/* Fetching an image from a registry. Only agentrun-tools links this folder. */
#pragma once

#include "store/digest.h"
#include "store/image/image.h"

#define PULL_TIMEOUT_MS 20000

struct pull_request {
	const char *reference;
	const char *name;     /* "image:NAME"; NULL for the one that the reference gives */
	const char *platform; /* NULL for this machine's */
	bool plain_http;
	uint64_t timeout_ms; /* how long a registry may stall; 0 for PULL_TIMEOUT_MS */

	char manifest[DIGEST_SIZE]; /* is set to the digest that the registry has it under */
};

/* The caller must have no other thread. A failure leaves the store as it was. */
MUST_CHECK int image_pull(struct snapshot *image, const char *state, struct pull_request *request,
			  struct error *err);
