#include "router/sniff/name_check.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "router/router.h"

static size_t unjudged_total;

struct guard *guard_new(const char *name)
{
	struct guard *guard = xmalloc(sizeof(*guard));

	*guard = (struct guard){ .name = name, .cleared = evbuffer_new(), .held = evbuffer_new() };
	if (!guard->cleared || !guard->held)
		abort();
	return guard;
}

static void stop_reading(struct guard *guard)
{
	sniff_release(&guard->sniff);
	unjudged_total -= guard->unjudged;
	guard->unjudged = 0;
}

void guard_free(struct guard *guard)
{
	if (!guard)
		return;
	stop_reading(guard);
	evbuffer_free(guard->cleared);
	evbuffer_free(guard->held);
	free(guard);
}

static void clear_held(struct guard *guard)
{
	if (evbuffer_add_buffer(guard->cleared, guard->held) < 0)
		abort();
}

/* Passes the stream, unless there is a @reason to refuse it. */
static void decide(struct guard *guard, const char *reason)
{
	stop_reading(guard);
	guard->state = reason ? GUARD_REFUSED : GUARD_PASSED;
	guard->reason = reason;
	if (!reason)
		clear_held(guard);
}

static bool may_ask_for(const struct guard *guard, const char *text)
{
	char asked[NAME_TEXT_MAX];

	if (!name_normalise(text, strlen(text), asked))
		return !guard->name;
	if (guard->name)
		return strcmp(asked, guard->name) == 0;
	return !decide_claim(router.policy, &(struct target){ .name = asked });
}

static const char *objection(const struct guard *guard)
{
	const struct sniff *sniff = &guard->sniff;

	if (sniff->status == SNIFF_NO_NAME || sniff->status == SNIFF_OTHER)
		return NULL;
	if (sniff->status != SNIFF_NAME)
		return REASON_MALFORMED;
	if (may_ask_for(guard, sniff->name))
		return NULL;
	return sniff->protocol == SNIFF_TLS ? REASON_SNI : REASON_HOST;
}

/* Some servers take the end of the stream for the end of a request's head, so we do too. */
static void judge_at_end(struct guard *guard)
{
	struct sniff *sniff = &guard->sniff;

	if (sniff->protocol != SNIFF_TLS)
		sniff_feed(sniff, "\r\n\r\n", 4);
	if (sniff->status == SNIFF_MORE && sniff->protocol == SNIFF_UNKNOWN)
		decide(guard, NULL);
	else
		decide(guard, objection(guard));
}

static void add(struct evbuffer *to, const void *data, size_t len)
{
	if (evbuffer_add(to, data, len) < 0)
		abort();
}

static void await_more(struct guard *guard, size_t len)
{
	guard->unjudged += len;
	unjudged_total += len;
	if (unjudged_total > GUARD_UNJUDGED_MAX)
		decide(guard, REASON_OVERLOAD);
	else if (guard->sniff.protocol == SNIFF_UNKNOWN)
		clear_held(guard); /* it may be another protocol's whole greeting */
}

static void await_next_request(struct guard *guard)
{
	guard->state = GUARD_READING;
	guard->body = guard->sniff.body;
	guard->sniff = (struct sniff){ 0 };
}

/* Both of these return how many bytes they took. */
static size_t feed_head(struct guard *guard, const void *data, size_t len)
{
	enum sniff_status status = sniff_feed(&guard->sniff, data, len);
	bool is_http = guard->sniff.protocol == SNIFF_HTTP;

	if (is_http)
		len -= guard->sniff.unread;
	add(guard->held, data, len);
	if (status == SNIFF_MORE)
		await_more(guard, len);
	else
		decide(guard, objection(guard));
	if (is_http && guard->state == GUARD_PASSED)
		await_next_request(guard);
	return len;
}

static size_t feed_body(struct guard *guard, const void *data, size_t len)
{
	struct cursor in = cursor_of(data, len);

	if (http_body_feed(&guard->body, &in)) {
		add(guard->cleared, data, len - cursor_left(&in));
	} else {
		guard->sniff.why = "the request's chunks are malformed";
		decide(guard, REASON_MALFORMED);
	}
	return len - cursor_left(&in);
}

void guard_feed(struct guard *guard, const void *data, size_t len)
{
	if (len == 0)
		judge_at_end(guard);
	for (size_t at = 0; at < len && guard->state == GUARD_READING;) {
		const uint8_t *next = (const uint8_t *)data + at;

		at += guard->body.state == BODY_OVER ? feed_head(guard, next, len - at) :
						       feed_body(guard, next, len - at);
	}
}

uint64_t guard_opaque(const struct guard *guard)
{
	return http_body_opaque(&guard->body);
}

void guard_skip(struct guard *guard, size_t len)
{
	http_body_skip(&guard->body, len);
}
