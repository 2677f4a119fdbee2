/*
 * The SNI and Host check: on a ClientHello, and on each request for as long as the agent speaks
 * HTTP/1. It has no time limit and takes no notice of what the server says, so neither waiting nor
 * letting the server speak first gets round it.
 *
 * Another protocol passes, and so does a message that names no host. One that a server might read
 * otherwise is malformed: over 64 KiB; two names; a URL that disagrees with Host; folded headers,
 * stray spaces or a bare CR; two lengths, bad chunks or another transfer coding; an alert first.
 */
#pragma once

#include <event2/buffer.h>

#include "policy/decide/decide.h"
#include "router/sniff/sniff.h"

/* Unjudged bytes over all connections. */
#define NAME_CHECK_UNJUDGED_MAX (16u << 20)

enum name_check_state { NAME_CHECK_READING, NAME_CHECK_PASSED, NAME_CHECK_REFUSED };

struct name_check {
	enum name_check_state state;
	const char *reason;	  /* refused: a REASON_ text */
	struct sniff sniff;	  /* refused: its `name` or its `why` says more */
	struct evbuffer *cleared; /* what may go upstream; the caller drains it */

	/* Private. */
	const char *name;
	const struct target *target; /* in place of `name`, with the next two */
	char **asked;
	bool lenient;
	struct evbuffer *held;
	size_t unjudged;
	struct http_body body; /* of the last request that passed */
};

/* Passes only @name, which is normalised and outlives the name check. */
struct name_check *name_check_new(const char *name);

/*
 * Passes any name that no rule claims, on a connection to @target. The latest is kept in *@asked,
 * for the caller to free. If @lenient, it passes a malformed message too, and all that follows.
 */
struct name_check *name_check_new_claims(const struct target *target, bool lenient, char **asked);

/*
 * The denial to record when a connection to @target is refused for @reason. If a rule claims
 * @asked, the text of its SNI or Host, that rule is named, and a tripwire is tripped.
 */
struct verdict name_check_verdict(const struct target *target, const char *asked,
				  const char *reason);

/* While it is reading: the agent's next bytes, or none at the end of its stream. */
void name_check_feed(struct name_check *name_check, const void *data, size_t len);

/* How many of the next bytes may go upstream unseen, after `cleared`; and that some of them did. */
uint64_t name_check_opaque(const struct name_check *name_check);
void name_check_skip(struct name_check *name_check, size_t len);

/* Takes NULL. */
void name_check_free(struct name_check *name_check);
