#include "evidence/report/review.h"

#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"

#define ROWS_MAX 10000
#define ROUTINE_ROWS_MAX 300 /* so that a busy run leaves room for what matters */
#define DENIED_MOMENTS_MAX 500
#define TIMELINE_MAX 1000

static char *field(const json_t *event, const char *key)
{
	return xstrndup(json_get_text(event, key, ""), ACTIVITY_TEXT_MAX);
}

static char *joined(const json_t *event, const char *first, const char *second)
{
	const char *a = json_get_text(event, first, ""), *b = json_get_text(event, second, "");

	return xasprintf("%.*s%s%.*s", ACTIVITY_TEXT_MAX, a, *a && *b ? " " : "", ACTIVITY_TEXT_MAX,
			 b);
}

static char *explain(const json_t *event)
{
	const char *rule = json_get_text(event, "rule", "default");
	const char *reason = json_get_text(event, "reason", "");
	const char *more = json_get_text(event, "message", json_get_text(event, "error", NULL));

	if (!more && strcmp(rule, "default") != 0)
		more = rule;
	if (event_is(event, "decision", "allow") || !*reason)
		return xstrndup(more ?: "", ACTIVITY_TEXT_MAX);
	return xasprintf("%.40s%s%.*s", reason, more ? ": " : "", ACTIVITY_TEXT_MAX, more ?: "");
}

static struct tally_row *find_row(struct tally *t, const char *name, const char *detail, bool add)
{
	AUTO_FREE char *key = xasprintf("%zu %s%s", strlen(name), name, detail);
	const json_t *at = json_object_get(t->index, key);

	if (at)
		return &t->v[json_integer_value(at)];
	if (!add || t->n == ROWS_MAX)
		return NULL;
	t->index = t->index ?: json_object();
	json_object_set_new_nocheck(t->index, key, json_integer((json_int_t)t->n));
	ARRAY_PUSH(t->v, t->n,
		   (struct tally_row){ .name = xstrdup(name), .detail = xstrdup(detail) });
	return &t->v[t->n - 1];
}

static struct tally_row *count(struct tally *t, const json_t *event, const char *name_key,
			       const char *detail)
{
	AUTO_FREE char *name = field(event, name_key);
	struct tally_row *row = find_row(t, name, detail, true);
	bool allowed = event_allowed(event);

	if (!row) {
		t->left_out += event_count(event);
		return NULL;
	}
	if (!row->why || (!allowed && !row->denied)) {
		free(row->why);
		row->why = explain(event);
	}
	*(allowed ? &row->allowed : &row->denied) += event_count(event);
	return row;
}

static void add_traffic(struct tally_row *row, const json_t *from, const char *up, const char *down)
{
	if (!row)
		return;
	row->up += event_number(from, up);
	row->down += event_number(from, down);
}

/* What was asked of a service; "" for any other event. */
static char *describe_request(const json_t *event)
{
	if (event_is(event, "event", "mcp"))
		return joined(event, "rpc", "name");
	if (json_object_get(event, "model"))
		return field(event, "model");
	return joined(event, "method", "path");
}

static void tally_event(struct activity *d, const json_t *event, const char *request)
{
	bool allowed = event_allowed(event);

	if (event_is(event, "event", "close")) {
		AUTO_FREE char *target = field(event, "target");

		add_traffic(find_row(&d->reached, target, "", false), event, "bytes_up",
			    "bytes_down");
	} else if (event_is(event, "event", "connect") ||
		   (event_is(event, "event", "dns") && !allowed)) {
		count(allowed ? &d->reached : &d->refused, event, "target", "");
	} else if (event_is(event, "event", "http")) {
		count(&d->requests, event, "target", request);
	} else if (event_is(event, "event", "mcp")) {
		count(&d->tools, event, "service", request);
	} else if (event_is(event, "event", "inference")) {
		add_traffic(count(&d->models, event, "service", request),
			    json_object_get(event, "usage"), "input_tokens", "output_tokens");
	}
}

static void count_warnings(struct activity *d, const json_t *event, bool denied)
{
	uint64_t n = event_count(event);

	if (denied) {
		d->denials += n;
		d->tripwires += event_is(event, "reason", REASON_TRIPWIRE) ? n : 0;
		d->private_attempts += event_is(event, "reason", REASON_PRIVATE) ? n : 0;
	}
	if ((denied || event_is(event, "decision", "rewrite")) &&
	    (event_is(event, "event", "inference") || event_is(event, "event", "mcp")))
		d->guard_denials += n;
	d->policy_changes += !denied && event_is(event, "event", "policy");
	d->lost += event_is(event, "event", "lost") ? n : 0;
}

/* Milliseconds since the first event. It never decreases, even if the clock did. */
static uint64_t elapsed(struct activity *d, const json_t *event)
{
	struct tm tm = { 0 };
	const char *rest = strptime(json_get_text(event, "time", ""), "%Y-%m-%dT%H:%M:%S.", &tm);
	uint64_t ms;

	if (!rest)
		return d->span_ms;
	ms = (uint64_t)MAX(timegm(&tm), 0) * 1000 + strtoul(rest, NULL, 10) / 1000 % 1000;
	d->first_ms = d->first_ms ?: ms;
	if (ms > d->first_ms)
		d->span_ms = MAX(d->span_ms, ms - d->first_ms);
	return d->span_ms;
}

static struct bucket *bucket_at(struct activity *d, uint64_t ms)
{
	for (d->bucket_ms = d->bucket_ms ?: 1; ms / d->bucket_ms >= ACTIVITY_BUCKETS;
	     d->bucket_ms *= 2) {
		for (size_t i = 1; i < ACTIVITY_BUCKETS; i++) {
			d->buckets[i / 2].allowed += d->buckets[i].allowed;
			d->buckets[i / 2].denied += d->buckets[i].denied;
			d->buckets[i] = (struct bucket){ 0 };
		}
	}
	return &d->buckets[ms / d->bucket_ms];
}

static void timeline_row_clear(struct timeline_row *m)
{
	free(m->kind);
	free(m->decision);
	free(m->subject);
	free(m->detail);
}

static bool has_room(struct activity *d, const json_t *event)
{
	bool decision = json_object_get(event, "decision");

	if (event_is(event, "event", "exit") || event_is(event, "event", "abort") ||
	    event_is(event, "reason", REASON_TRIPWIRE))
		return d->n_timeline < TIMELINE_MAX + 16;
	if (event_is(event, "decision", "allow"))
		return d->n_routine < ROUTINE_ROWS_MAX;
	if (decision)
		return d->n_denials < DENIED_MOMENTS_MAX;
	return d->n_timeline < TIMELINE_MAX;
}

static char *describe_subject(const json_t *event)
{
	static const char *const keys[] = { "target", "class", "change", "outcome", "service" };
	const json_t *words =
		event_is(event, "event", "exec") ? json_object_get(event, "command") : NULL;
	struct buf line = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		if (json_get_text(event, keys[i], NULL))
			return field(event, keys[i]);
	for (size_t i = 0; i < json_array_size(words) && line.len < ACTIVITY_TEXT_MAX; i++)
		buf_printf(&line, "%s%.*s", i ? " " : "", ACTIVITY_TEXT_MAX - (int)line.len,
			   json_string_value(json_array_get(words, i)) ?: "");
	return buf_take(&line);
}

static void add_to_timeline(struct activity *d, const json_t *event, uint64_t ms,
			    const char *request)
{
	struct timeline_row *last = d->n_timeline ? &d->timeline[d->n_timeline - 1] : NULL;
	struct timeline_row m = { .ms = ms, .count = event_count(event) };
	AUTO_FREE char *subject = NULL;

	if (!has_room(d, event)) {
		d->timeline_left_out += m.count;
		return;
	}
	subject = describe_subject(event);
	m.kind = field(event, "event");
	m.decision = field(event, "decision");
	m.subject = xasprintf("%s%s%s", subject, *request ? " " : "", request);
	m.detail = explain(event);
	if (last && strcmp(last->kind, m.kind) == 0 && strcmp(last->decision, m.decision) == 0 &&
	    strcmp(last->subject, m.subject) == 0 && strcmp(last->detail, m.detail) == 0) {
		last->count += m.count;
		timeline_row_clear(&m);
		return;
	}
	if (*m.decision)
		++*(strcmp(m.decision, "allow") == 0 ? &d->n_routine : &d->n_denials);
	ARRAY_PUSH(d->timeline, d->n_timeline, m);
}

void activity_add_event(json_t *event, void *activity)
{
	struct activity *d = activity;
	uint64_t ms = elapsed(d, event);
	struct bucket *bucket = bucket_at(d, ms);
	bool denied = event_is(event, "decision", "deny");
	AUTO_FREE char *request = describe_request(event);

	d->events++;
	if (!d->boundary && event_is(event, "event", "attest"))
		d->boundary = field(event, "class");
	if (denied || event_allowed(event))
		*(denied ? &bucket->denied : &bucket->allowed) += event_count(event);
	count_warnings(d, event, denied);
	tally_event(d, event, request);
	if (!event_is(event, "event", "close") || json_object_get(event, "error"))
		add_to_timeline(d, event, ms, request);
}

static void tally_free(struct tally *t)
{
	for (size_t i = 0; i < t->n; i++) {
		free(t->v[i].name);
		free(t->v[i].detail);
		free(t->v[i].why);
	}
	free(t->v);
	json_decref(t->index);
}

void activity_free(struct activity *d)
{
	struct tally *tallies[] = { &d->reached, &d->refused, &d->requests, &d->models, &d->tools };

	for (size_t i = 0; i < ARRAY_LEN(tallies); i++)
		tally_free(tallies[i]);
	for (size_t i = 0; i < d->n_timeline; i++)
		timeline_row_clear(&d->timeline[i]);
	free(d->timeline);
	free(d->boundary);
	*d = (struct activity){ 0 };
}
