/*
 * Between `image pull` and agentrun-fetch, which talks to one registry and sees no file of the
 * host's. Each channel is served by a thread of its own, one request at a time.
 */
#pragma once

#define FETCH_CHANNELS 4

/* The descriptors that the program starts with, after the standard three. */
enum {
	FETCH_FILTER_FD = 3,
	/*
	 * A JSON object: host, repository; plain, insecure and quiet, as booleans; timeout, in
	 * seconds; and any of user, secret, identity_token, and the PEM texts ca, certificate, key.
	 */
	FETCH_SETTINGS_FD,
	FETCH_FIRST_CHANNEL_FD,
};

enum fetch_message {
	/* To the program: a struct fetch_request, and a descriptor to write the body to. */
	FETCH_GET = 1,
	/* From it, once it has closed that descriptor. */
	FETCH_DONE,
	FETCH_FAILED, /* the reason, as text */
};

struct fetch_request {
	unsigned long long max; /* bytes */
	char path[256];		/* after /v2/REPOSITORY/ */
};
