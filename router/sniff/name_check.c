#include "router/sniff/name_check.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "router/router.h"
#include "router/upstream/resolve.h"

static size_t unjudged_total;

struct name_check *name_check_new(const char *name)
{
	struct name_check *name_check = xmalloc(sizeof(*name_check));

	*name_check = (struct name_check){ .name = name,
					   .cleared = evbuffer_new(),
					   .held = evbuffer_new() };
	if (!name_check->cleared || !name_check->held)
		abort();
	return name_check;
}

struct name_check *name_check_new_claims(const struct target *target, bool lenient, char **asked)
{
	struct name_check *name_check = name_check_new(NULL);

	name_check->target = target;
	name_check->lenient = lenient;
	name_check->asked = asked;
	return name_check;
}

struct verdict name_check_verdict(const struct target *target, const char *asked,
				  const char *reason)
{
	struct verdict claim, refusal = router_refusal(reason);
	char name[NAME_TEXT_MAX];

	if (!name_normalise(asked, strcspn(asked, ":"), name))
		return refusal;
	claim = decide_asked(router.policy, target, name);
	if (strcmp(claim.reason, REASON_TRIPWIRE) == 0)
		return claim;
	if (!claim.allow)
		refusal.rule = claim.rule;
	return refusal;
}

static void stop_reading(struct name_check *name_check)
{
	sniff_release(&name_check->sniff);
	unjudged_total -= name_check->unjudged;
	name_check->unjudged = 0;
}

void name_check_free(struct name_check *name_check)
{
	if (!name_check)
		return;
	stop_reading(name_check);
	evbuffer_free(name_check->cleared);
	evbuffer_free(name_check->held);
	free(name_check);
}

static void clear_held(struct name_check *name_check)
{
	if (evbuffer_add_buffer(name_check->cleared, name_check->held) < 0)
		abort();
}

/* Passes the stream, unless there is a @reason to refuse it. */
static void decide(struct name_check *name_check, const char *reason)
{
	stop_reading(name_check);
	name_check->state = reason ? NAME_CHECK_REFUSED : NAME_CHECK_PASSED;
	name_check->reason = reason;
	if (!reason)
		clear_held(name_check);
}

static bool may_ask_for(const struct name_check *name_check, const char *text)
{
	char asked[NAME_TEXT_MAX], full[NAME_TEXT_MAX];
	struct addr addr;

	/* A server may take what is neither a name nor an address for a name that is claimed. */
	if (!name_normalise(text, strlen(text), asked))
		return !name_check->name && (name_check->lenient || addr_parse(text, &addr));
	if (name_check->name)
		return strcmp(search_complete(asked, full) ? full : asked, name_check->name) == 0;
	if (!decide_asked(router.policy, name_check->target, asked).allow)
		return false;
	free(*name_check->asked);
	*name_check->asked = xstrdup(asked);
	return true;
}

static const char *objection(const struct name_check *name_check)
{
	const struct sniff *sniff = &name_check->sniff;

	if (sniff->status == SNIFF_NO_NAME || sniff->status == SNIFF_OTHER)
		return NULL;
	if (sniff->status != SNIFF_NAME)
		return name_check->lenient ? NULL : REASON_MALFORMED;
	if (may_ask_for(name_check, sniff->name))
		return NULL;
	return sniff->protocol == SNIFF_TLS ? REASON_SNI : REASON_HOST;
}

/* Some servers take the end of the stream for the end of a request's head, so we do too. */
static void judge_at_end(struct name_check *name_check)
{
	struct sniff *sniff = &name_check->sniff;

	if (sniff->protocol != SNIFF_TLS)
		sniff_feed(sniff, "\r\n\r\n", 4);
	if (sniff->status == SNIFF_MORE && sniff->protocol == SNIFF_UNKNOWN)
		decide(name_check, NULL);
	else
		decide(name_check, objection(name_check));
}

static void add(struct evbuffer *to, const void *data, size_t len)
{
	if (evbuffer_add(to, data, len) < 0)
		abort();
}

static void await_more(struct name_check *name_check, size_t len)
{
	name_check->unjudged += len;
	unjudged_total += len;
	if (unjudged_total > NAME_CHECK_UNJUDGED_MAX)
		decide(name_check, REASON_OVERLOAD);
	else if (name_check->sniff.protocol == SNIFF_UNKNOWN)
		clear_held(name_check); /* it may be another protocol's whole greeting */
}

static void await_next_request(struct name_check *name_check)
{
	name_check->state = NAME_CHECK_READING;
	name_check->body = name_check->sniff.body;
	name_check->sniff = (struct sniff){ 0 };
}

/* Both of these return how many bytes they took. */
static size_t feed_head(struct name_check *name_check, const void *data, size_t len)
{
	enum sniff_status status = sniff_feed(&name_check->sniff, data, len);
	bool is_http = name_check->sniff.protocol == SNIFF_HTTP && status != SNIFF_MALFORMED;

	if (is_http)
		len -= name_check->sniff.unread;
	add(name_check->held, data, len);
	if (status == SNIFF_MORE)
		await_more(name_check, len);
	else
		decide(name_check, objection(name_check));
	if (is_http && name_check->state == NAME_CHECK_PASSED)
		await_next_request(name_check);
	return len;
}

static size_t feed_body(struct name_check *name_check, const void *data, size_t len)
{
	struct cursor in = cursor_of(data, len);

	if (http_body_feed(&name_check->body, &in)) {
		add(name_check->cleared, data, len - cursor_left(&in));
	} else if (name_check->lenient) {
		add(name_check->cleared, data, len);
		decide(name_check, NULL);
		return len;
	} else {
		name_check->sniff.why = "the request's chunks are malformed";
		decide(name_check, REASON_MALFORMED);
	}
	return len - cursor_left(&in);
}

void name_check_feed(struct name_check *name_check, const void *data, size_t len)
{
	if (len == 0)
		judge_at_end(name_check);
	for (size_t at = 0; at < len && name_check->state == NAME_CHECK_READING;) {
		const uint8_t *next = (const uint8_t *)data + at;

		at += name_check->body.state == BODY_OVER ? feed_head(name_check, next, len - at) :
							    feed_body(name_check, next, len - at);
	}
}

uint64_t name_check_opaque(const struct name_check *name_check)
{
	return http_body_opaque(&name_check->body);
}

void name_check_skip(struct name_check *name_check, size_t len)
{
	http_body_skip(&name_check->body, len);
}
