/* GET /events. */
#include <string.h>

#include "base/text.h"
#include "docker/engine.h"
#include "docker/fields.h"
#include "docker/resource.h"

#define EVENTS_KEPT 4096 /* a client that falls further behind is cut off */
#define NS_PER_SECOND 1000000000
#define NS_PER_MS 1000000

static json_t *kept[EVENTS_KEPT];
static uint64_t n_events;
static struct waiters listeners;

static void hear(const char *type, const char *action, const char *id, json_t *attributes)
{
	const int64_t now = engine_now();
	json_t **slot = &kept[n_events++ % EVENTS_KEPT];

	json_decref(*slot);
	*slot = json_pack("{ss so s{so sO?} ss sI sI}", "Type", type, "Action",
			  json_from_text(action), "Actor", "ID", json_from_text(id), "Attributes",
			  attributes, "scope", "local", "time", (json_int_t)(now / NS_PER_SECOND),
			  "timeNano", (json_int_t)now);
	if (strcmp(type, "container") == 0 || strcmp(type, "image") == 0)
		json_object_update_new(
			*slot, json_pack("{sO so sO*}", "status", field(*slot, "Action"), "id",
					 json_from_text(id), "from", field(attributes, "image")));
	engine_wake(&listeners);
}

/* "exec_start" also stands for "exec_start: ls", and "alpine" for "alpine:3". */
static bool begins_it(const char *wanted, const void *text)
{
	const char *rest = text_after(text, wanted);

	return rest && (!*rest || *rest == ':');
}

static bool names_actor(const char *wanted, const void *actor)
{
	return text_after(field_text(actor, "ID"), wanted) ||
	       begins_it(wanted, field_text(field(actor, "Attributes"), "name"));
}

static bool is_wanted(const json_t *event, const json_t *filters)
{
	static const char *const types[] = { "container", "network", "volume" };
	const json_t *actor = field(event, "Actor"), *attributes = field(actor, "Attributes");
	const char *type = field_text(event, "Type");

	for (size_t i = 0; i < ARRAY_LEN(types); i++)
		if (!filters_any(filters, types[i], names_actor, actor))
			return false;
	if (strcmp(type, "image") == 0 ?
		    !filters_any(filters, "image", names_actor, actor) :
		    !filters_any(filters, "image", begins_it, field_text(attributes, "image")))
		return false;
	return filters_equal(filters, "type", type) && filters_equal(filters, "scope", "local") &&
	       filters_any(filters, "event", begins_it, field_text(event, "Action")) &&
	       filters_labels(filters, attributes);
}

static int send_events(struct request *request, const json_t *filters, uint64_t next, int64_t since,
		       int64_t until)
{
	for (int r = 0; r != -EPIPE;) {
		const int64_t left_ms = until ? (until - engine_now()) / NS_PER_MS + 1 : INT32_MAX;

		if (n_events - next > EVENTS_KEPT)
			return -EOVERFLOW;
		if (next < n_events) {
			json_t *event = kept[next++ % EVENTS_KEPT];
			const int64_t time = field_number(event, "timeNano");

			if (until && time > until)
				return 0;
			if (time >= since && is_wanted(event, filters))
				r = reply_json_line(request, json_incref(event));
		} else if (left_ms <= 0) {
			return 0;
		} else {
			r = engine_wait(&listeners, request->fd, (int)MIN(left_ms, INT32_MAX));
		}
	}
	return -EPIPE;
}

static int follow(struct request *request, struct error *err)
{
	static const char *const known[] = { "container", "event", "image",  "label", "network",
					     "scope",	  "type",  "volume", NULL };
	AUTO_JSON json_t *filters = NULL;
	int64_t since = 0, until = 0;
	uint64_t next = n_events;
	int r = filters_parse(request, known, &filters, err);

	r = r ?: query_time(request, "since", &since, err);
	if ((r = r ?: query_time(request, "until", &until, err)) < 0)
		return r;
	if (until && since > until)
		return fail(err, EINVAL, "`since` time cannot be after `until` time");
	if (since || until)
		next -= MIN(next, EVENTS_KEPT / 2);
	return reply_stream(request, "application/json") ?:
		       send_events(request, filters, next, since, until);
}

static const struct api_route routes[] = { { "GET", "/events", .handle = follow }, { 0 } };

const struct resource events_resource = { .routes = routes, .event = hear };
