/* What one of our processes hears from another. Every input is tried as each kind. */
#include "base/io.h"
#include "base/json.h"
#include "base/msg.h"
#include "evidence/summary.h"
#include "launcher/control/job_list.h"
#include "protocol/schema.h"
#include "router/credential.h"
#include "router/relay/stream.h"
#include "tests/fuzz/fuzz.h"

static void require_harmless_summary(const struct summary *summary)
{
	AUTO_FREE char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	summary_print(summary, &(struct result){ .outcome = OUTCOME_EXITED }, 1, out);
	require(fclose(out) == 0);
	require_plain_text(text, len);
}

/* What is copied into the record is what parsing and printing it would have put there. */
static void require_same_when_parsed(const char *line)
{
	AUTO_JSON json_t *event = NULL;
	AUTO_FREE char *printed = NULL;

	require(router_event_parse(line, strlen(line), &event, NULL) == 0);
	printed = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);
	require(strcmp(printed, line) == 0);
	require(strcmp(json_get_text(event, "decision", "allow"), "allow") == 0);
}

/* A router can forge neither the supervisor's events nor a place in the chain. */
static void try_events(struct cursor in)
{
	static const char *const reserved[] = { "seq", "prev", "run", "time", "format" };
	struct summary *summary = summary_new();

	while (in.left > 0) {
		AUTO_FREE char *line = fuzz_line(&in);
		AUTO_JSON json_t *event = NULL;

		if (router_event_is_routine(line, strlen(line)))
			require_same_when_parsed(line);
		if (router_event_parse(line, strlen(line), &event, NULL) < 0)
			break;
		for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
			require(!json_object_get(event, reserved[i]));
		require(strcmp(json_get_text(event, "event", "start"), "start") != 0);
		require(strcmp(json_get_text(event, "event", "exit"), "exit") != 0);
		summary_add(summary, event);
	}
	require_harmless_summary(summary);
	summary_free(summary);
}

/* Whatever a job's words are, the record can hold them; and of its variables, only the names. */
static void try_job(const char *data, size_t len)
{
	AUTO_CLOSE int fd = memory_file("list", data, len);
	AUTO_JSON json_t *event = json_object(), *name = NULL;
	struct job_list list = { 0 };

	if (job_list_read(fd, &list, NULL) == 0) {
		const json_t *names;

		job_list_describe(&list, event);
		name = json_from_text(list.command);
		require(len > MSG_DATA_MAX ||
			json_equal(name, json_array_get(json_object_get(event, "command"), 0)));
		require(json_dumpb(event, NULL, 0, 0) > 0);
		names = json_object_get(event, "env");
		for (size_t i = 0; i < json_array_size(names); i++)
			require(!strchr(json_string_value(json_array_get(names, i)), '='));
	}
	job_list_free(&list);
}

/* For one service only, since the router keeps each one's credential. */
static void try_credential(const char *data, size_t len)
{
	if (len > 1 && memcmp(data, "s", 2) == 0)
		(void)!credential_receive(data, len, NULL);
}

/* The two sides take turns, a line each. */
static void watch_tickets(struct pieces *in, struct buf *out)
{
	enum tickets_side side = TICKETS_CLIENT;
	struct tickets tickets = { 0 };

	while (pieces_next(in)) {
		for (struct cursor *c = &in->piece; c->left > 0;) {
			const uint8_t *end = memchr(c->at, '\n', c->left);
			size_t len = end ? (size_t)(end - c->at) : c->left;

			tickets_feed(&tickets, side, c->at, len);
			side = end ? !side : side;
			require(cursor_skip(c, len + (end != NULL)));
		}
	}
	buf_printf(out, "%d", tickets_only(&tickets));
}

void fuzz(const char *data, size_t len)
{
	AUTO_BUF struct buf tickets = { 0 };

	try_events(cursor_of(data, len));
	try_job(data, len);
	try_credential(data, len);
	if (len > 0 && *data < ' ')
		require_cuts_do_not_matter(watch_tickets, data, len, &tickets);
}
