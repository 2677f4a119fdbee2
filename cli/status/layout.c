#include "cli/status/layout.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "cli/status/words.h"
#include "evidence/event.h"

void layout_heading(const struct overview *o, struct strv *lines)
{
	const json_t *facts = o->facts, *port;
	const char *name = json_get_text(facts, "name", NULL);
	AUTO_FREE char *command =
		event_command(json_object_get(facts, "command"), WORDS_COMMAND_MAX);
	struct buf line = { 0 };
	char time[WORDS_MAX];
	size_t i;

	buf_printf(&line, "run %s%s%s: %s", o->run->id, name ? " " : "", name ?: "",
		   json_get_text(facts, "outcome", answer_text(facts, "state")));
	if (json_object_get(facts, "exit_code"))
		buf_printf(&line, " with status %d", answer_number(facts, "exit_code"));
	buf_printf(&line, " %s %s", o->live ? "for" : "after",
		   words_duration(event_number(facts, "elapsed_ms"), time));
	if (json_object_get(facts, "left_ms"))
		buf_printf(&line, ", %s left",
			   words_duration(event_number(facts, "left_ms"), time));
	strv_take(lines, buf_take(&line));
	if (*command)
		strv_take(lines, xasprintf("$ %s", command));
	strv_take(lines, totals_format(&o->totals));
	json_array_foreach(json_object_get(facts, "published"), i, port)
		if (o->live)
			strv_take(lines, xasprintf("port %d is published on %s",
						   answer_number(port, "port"),
						   answer_text(port, "address")));
}

char *layout_wait(const json_t *question)
{
	const uint64_t left_ms = event_number(question, "left_ms");
	char time[WORDS_MAX];

	return left_ms ? xasprintf("waits %s more", words_duration(left_ms, time)) :
			 xstrdup("was not answered in time");
}

static char *question_row(const json_t *question)
{
	AUTO_FREE char *wait = layout_wait(question);

	return xasprintf("  %s %s", answer_text(question, "target"), wait);
}

static char *target_row(const json_t *row)
{
	const char *why = answer_text(row, "why");

	return xasprintf("%6" PRIu64 "  %s%s%s%s", event_number(row, "count"),
			 answer_text(row, "target"), *why ? "  (" : "", why, *why ? ")" : "");
}

static char *file_row(const json_t *file)
{
	return xasprintf("  %-8s  %s", answer_text(file, "kind"), answer_text(file, "path"));
}

/* `total` may be more than the list holds. */
static void add_list(const char *title, const json_t *list, size_t total,
		     char *(*row)(const json_t *item), size_t rows, struct strv *lines)
{
	const size_t shown = MIN(json_array_size(list), rows);

	if (total == 0)
		return;
	strv_push(lines, "");
	strv_take(lines, shown < total ? xasprintf("%s (%zu of %zu)", title, shown, total) :
					 xasprintf("%s (%zu)", title, total));
	for (size_t i = 0; i < shown; i++)
		strv_take(lines, row(json_array_get(list, i)));
}

void layout_questions(const struct overview *o, size_t rows, struct strv *lines)
{
	const json_t *list = json_object_get(o->facts, "questions");

	add_list("Asked for", list, json_array_size(list), question_row, rows, lines);
}

void layout_lists(const struct overview *o, size_t rows, struct strv *lines)
{
	const json_t *denied = json_object_get(o->facts, "denied"),
		     *reached = json_object_get(o->facts, "reached"),
		     *changes = json_object_get(o->facts, "changes");

	add_list("Denied", denied, json_array_size(denied), target_row, rows, lines);
	add_list("Reached", reached, json_array_size(reached), target_row, rows, lines);
	add_list("Changed files", json_object_get(changes, "files"), event_number(changes, "count"),
		 file_row, rows, lines);
	if (event_number(changes, "count"))
		return;
	strv_push(lines, "");
	strv_take(lines,
		  json_object_get(changes, "error") ?
			  xasprintf("No list of changed files: %s", answer_text(changes, "error")) :
			  xstrdup("No files changed"));
}
