#include "cli/status/overview.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "cli/remote.h"
#include "cli/status/words.h"
#include "evidence/result.h"
#include "overlay/changes/run_files.h"

#define ANSWER_TIMEOUT_MS 1000 /* the supervisor may be stopped */
#define RECENT_MAX 50
#define FILES_INTERVAL_MS 2000
#define FILES_TIME_SHARE 10 /* listing a large workspace gets a tenth of the time at most */

void totals_add(json_t *event, void *arg)
{
	struct totals *totals = arg;

	activity_add_event(event, &totals->activity);
	totals->tokens += event_number(json_object_get(event, "usage"), "total_tokens");
	if (!event_allowed(event))
		return;
	totals->connections += event_is(event, "event", "connect");
	totals->requests += event_is(event, "event", "http");
}

char *totals_format(const struct totals *t)
{
	const struct {
		uint64_t n;
		const char *noun;
	} counts[] = { { t->connections, "connection" },
		       { t->requests, "request" },
		       { t->activity.denials, "denial" },
		       { t->tokens, "token" } };
	struct buf text = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(counts); i++)
		buf_printf(&text, "%s%" PRIu64 " %s%s", i ? ", " : "", counts[i].n, counts[i].noun,
			   counts[i].n == 1 ? "" : "s");
	return buf_take(&text);
}

static void set_number(struct overview *o, const char *key, uint64_t n)
{
	json_object_set_new(o->facts, key, json_integer((json_int_t)MIN(n, INT64_MAX)));
}

static void remember(struct overview *o, const json_t *event)
{
	AUTO_FREE char *words = words_event(event);
	struct strv *recent = &o->recent;
	char time[WORDS_MAX];

	if (!words)
		return;
	if (recent->n && strcmp(strchr(recent->v[recent->n - 1], ' ') + 2, words) == 0) {
		free(recent->v[--recent->n]);
	} else if (recent->n == RECENT_MAX) {
		free(recent->v[0]);
		memmove(recent->v, recent->v + 1, recent->n-- * sizeof(*recent->v));
	}
	strv_take(recent, xasprintf("%s  %s", words_time(event, time), words));
}

static int read_record(struct overview *o, struct error *err)
{
	struct record_entry entry;
	int r = o->reader ? 0 : record_reader_open(&o->reader, o->run, err);

	if (r < 0)
		return r == -ENOENT ? 0 : r; /* it has not got that far, or never did */
	while ((r = record_read(o->reader, &entry, err)) > 0) {
		totals_add(entry.event, &o->totals);
		remember(o, entry.event);
		if (event_is(entry.event, "event", "publish"))
			json_array_append_new(json_object_get(o->facts, "published"),
					      json_pack("{sO* sO*}", "address",
							json_object_get(entry.event, "address"),
							"port",
							json_object_get(entry.event, "port")));
	}
	return r;
}

/* Newest first. */
static void list_rows(const struct tally *tally, bool denied, json_t *list)
{
	for (size_t i = tally->n; i-- && json_array_size(list) < OVERVIEW_ROWS_MAX;) {
		const struct tally_row *row = &tally->v[i];
		const uint64_t count = denied ? row->denied : row->allowed;
		AUTO_FREE char *target =
			xasprintf("%s%s%s", row->name, *row->detail ? " " : "", row->detail);

		if (count)
			json_array_append_new(
				list, json_pack("{so sI so*}", "target", json_from_text(target),
						"count", (json_int_t)count, "why",
						denied ? json_from_text(row->why) : NULL));
	}
}

static void set_totals(struct overview *o)
{
	const struct activity *a = &o->totals.activity;
	const struct tally *refusing[] = { &a->refused, &a->requests, &a->models, &a->tools };
	json_t *reached = json_array(), *denied = json_array();

	set_number(o, "connections", o->totals.connections);
	set_number(o, "requests", o->totals.requests);
	set_number(o, "denials", a->denials);
	set_number(o, "tokens", o->totals.tokens);
	list_rows(&a->reached, false, reached);
	for (size_t i = 0; i < ARRAY_LEN(refusing); i++)
		list_rows(refusing[i], true, denied);
	json_object_set_new(o->facts, "reached", reached);
	json_object_set_new(o->facts, "denied", denied);
}

static json_t *ask(struct overview *o, const char *request)
{
	AUTO_JSON json_t *answer = NULL;
	struct error ignored;

	if (!o->sandbox && remote_attach(o->run, &o->sandbox, &ignored) < 0)
		return NULL;
	if (sandbox_ask(o->sandbox, json_pack("{ss}", "request", request), -1, ANSWER_TIMEOUT_MS,
			&answer, &ignored) < 0)
		return NULL;
	return take_ptr(answer);
}

/* Returns the run's state, in the words of `ps`. */
static const char *read_state(struct overview *o)
{
	AUTO_JSON json_t *status = run_status(o->run) == RUN_LIVE ? ask(o, "status") : NULL;
	AUTO_JSON json_t *pending = status ? ask(o, "pending") : NULL, *result = NULL;
	const enum run_status now = run_status(o->run);

	o->live = now == RUN_LIVE;
	json_object_del(o->facts, "left_ms");
	json_object_set_new(o->facts, "questions", json_array());
	if (o->live && pending)
		json_object_update(o->facts, pending);
	if (o->live && !status)
		return "unresponsive";
	if (o->live)
		return event_is(status, "phase", "quarantined") ? "quarantined" :
		       event_is(status, "phase", "ending")	? "ending" :
								  "running";
	if (now != RUN_FINISHED || run_load(o->run, RESULT_FILE, RESULT_FORMAT, &result, NULL) < 0)
		return "crashed";
	set_number(o, "elapsed_ms", event_number(json_object_get(result, "resources"), "wall_ms"));
	set_number(o, "exit_code", event_number(result, "exit_code"));
	json_object_set(o->facts, "outcome", json_object_get(result, "outcome"));
	return "ended";
}

static json_t *list_files(const struct run *run)
{
	AUTO_CHANGES struct changes changes = CHANGES_INIT;
	json_int_t count = 0;
	struct error err;
	json_t *files;
	int r = run_changes_open(&changes, run->id, NULL, NULL, &err);

	if (r < 0)
		return json_pack("{so}", "error", json_from_text(err.text));
	files = json_array();
	for (const struct change *c = changes.v; c && c < changes.v + changes.n; c++)
		if (change_counts(&changes, c) && !change_in_git(c) && ++count <= OVERVIEW_ROWS_MAX)
			json_array_append_new(files,
					      json_pack("{so ss}", "path", json_from_text(c->path),
							"kind", change_kind_names[change_kind(c)]));
	return json_pack("{sI so}", "count", count, "files", files);
}

static void update_files(struct overview *o)
{
	const uint64_t began_ms = clock_now_ms();

	if (o->live && began_ms < o->files_due_ms)
		return;
	json_object_set_new(o->facts, "changes", list_files(o->run));
	o->files_due_ms =
		began_ms + MAX(FILES_INTERVAL_MS, FILES_TIME_SHARE * (clock_now_ms() - began_ms));
}

int overview_update(struct overview *o, struct error *err)
{
	int r = 0;

	if (!o->facts) {
		r = run_load(o->run, "run.json", RUN_FORMAT, &o->facts, err);
		if (r < 0)
			return r;
		json_object_del(o->facts, "format");
		json_object_set_new(o->facts, "published", json_array());
	}
	/* First, so that the record of a run that is said to have ended is read to its end. */
	json_object_set_new(o->facts, "state", json_string(read_state(o)));
	r = read_record(o, err);
	if (r < 0)
		return r;
	if (event_number(o->facts, "elapsed_ms") == 0)
		set_number(o, "elapsed_ms", o->totals.activity.span_ms);
	set_totals(o);
	update_files(o);
	return 0;
}

void overview_free(struct overview *o)
{
	agentrun_close(o->sandbox);
	json_decref(o->facts);
	activity_free(&o->totals.activity);
	strv_free(&o->recent);
	record_reader_close(o->reader);
}
