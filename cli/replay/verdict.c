#include "cli/replay/verdict.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/replay/job_verdict.h"
#include "evidence/event.h"
#include "overlay/changes/run_summary.h"

#define SHOWN_MAX 5
#define EXCERPT_MAX 120

static json_t *compare_status(const json_t *before, const json_t *now)
{
	json_t *old = json_object_get(before, "exit_code"),
	       *new = json_object_get(now, "exit_code");
	bool same = json_equal(old, new) &&
		    json_equal(json_object_get(before, "outcome"), json_object_get(now, "outcome"));

	return json_pack("{sb sO? sO?}", "same", same, "recorded", old, "replayed", new);
}

static json_t *line_at(FILE *file, off_t offset)
{
	char text[EXCERPT_MAX + 1] = "";

	if (fseeko(file, offset, SEEK_SET) < 0 || !fgets(text, sizeof(text), file))
		return json_string("(the end)");
	return json_from_bytes(text, strcspn(text, "\n"));
}

static json_t *compare_files(FILE *old, FILE *new)
{
	off_t offset = 0, line_start = 0;
	json_int_t line = 1;

	for (int c; (c = getc_unlocked(old)) == getc_unlocked(new);) {
		if (c == EOF)
			return json_pack("{sb}", "same", !ferror(old) && !ferror(new));
		offset++;
		line += c == '\n';
		line_start = c == '\n' ? offset : MAX(line_start, offset - EXCERPT_MAX / 2);
	}
	return json_pack("{sb sI so so}", "same", false, "line", line, "recorded",
			 line_at(old, line_start), "replayed", line_at(new, line_start));
}

static json_t *compare_output(const struct original *o, const struct run *run,
			      enum recording_file which)
{
	AUTO_FREE char *path =
		xasprintf("%s/" RECORDING_NAME "/%s", run->path, recording_names[which]);
	FILE *old = fdopen(fcntl(o->files[which], F_DUPFD_CLOEXEC, 0), "r"),
	     *new = fopen(path, "re");
	json_t *verdict = old && new &&fseeko(old, 0, SEEK_SET) == 0 ?
				  compare_files(old, new) :
				  json_pack("{sb}", "same", false);

	if (old)
		(void)fclose(old);
	if (new)
		(void)fclose(new);
	return verdict;
}

static json_t *compare_changes(json_t *before, json_t *now)
{
	json_t *paths = json_array(), *value;
	const char *path;

	json_object_foreach(before, path, value)
		if (!json_equal(value, json_object_get(now, path)))
			json_array_append_new(paths, json_string(path));
	json_object_foreach(now, path, value)
		if (!json_object_get(before, path))
			json_array_append_new(paths, json_string(path));
	return json_pack("{sb so}", "same", json_array_size(paths) == 0, "paths", paths);
}

static void note_divergence(json_t *event, void *arg)
{
	if (event_is(event, "event", "divergence"))
		json_array_append(arg, event);
}

static bool differs(const json_t *verdict, const char *part)
{
	return json_is_false(json_object_get(json_object_get(verdict, part), "same"));
}

/* The replay stops a sandbox after its last job, where its client or the clock had ended it. */
static int add_jobs(json_t *verdict, const struct original *o, const struct run *run,
		    const json_t *now, struct error *err)
{
	AUTO_STEPS struct steps replayed = STEPS_INIT;
	AUTO_JSON json_t *end = steps_end(&o->steps);
	int r = steps_open(&replayed, run->fd, err);

	if (r < 0)
		return r;
	json_object_set_new(verdict, "jobs", job_verdict_build(&o->steps, &replayed));
	if ((!end || steps_end_was_timed(end)) && event_is(now, "outcome", "stopped") &&
	    event_number(now, "exit_code") == 128 + SIGTERM)
		json_object_set_new(json_object_get(verdict, "status"), "same", json_true());
	return 0;
}

static json_t *list_unreplayable(const struct original *o, bool with_jobs)
{
	json_t *list = json_array();

	json_array_extend(
		list, json_object_get(json_object_get(o->summary, "recording"), "unreplayable"));
	if (!with_jobs && o->steps.n_jobs)
		json_array_append_new(
			list, json_string("the jobs of exec and cp, beside another command"));
	if (!with_jobs && o->n_phases)
		json_array_append_new(list,
				      json_string("the later phases, beside another command"));
	return list;
}

int verdict_build(const struct original *o, const struct run *run, bool with_jobs, json_t **verdict,
		  struct error *err)
{
	const json_t *recording = json_object_get(o->summary, "recording");
	AUTO_JSON json_t *now = NULL, *divergences = json_array();
	int r = run_summary_of(run, &now, err) ?:
						 events_each(run, note_divergence, divergences, err);
	json_t *v;

	if (r < 0)
		return r;
	*verdict = v = json_pack("{ss sO? so so sO}", "run", run->id, "original",
				 json_object_get(o->summary, "run"), "status",
				 compare_status(o->summary, now), "files",
				 compare_changes(json_object_get(o->summary, "files"),
						 json_object_get(now, "files")),
				 "divergences", divergences);
	if (original_is_recorded(o) && !json_is_true(json_object_get(recording, "terminal")))
		for (size_t i = RECORDING_STDOUT; i <= RECORDING_STDERR; i++)
			json_object_set_new(v, recording_names[i], compare_output(o, run, i));
	json_object_set_new(v, "unreplayable", list_unreplayable(o, with_jobs));
	if (with_jobs && o->steps.n && (r = add_jobs(v, o, run, now, err)) < 0)
		return r;
	/* Standard error is where programs put session ids, timings and progress bars. */
	json_object_set_new(v, "same",
			    json_boolean(!differs(v, "status") && !differs(v, "files") &&
					 !differs(v, "stdout") && !differs(v, "jobs") &&
					 json_array_size(divergences) == 0));
	return 0;
}

static void print_divergence(const json_t *event)
{
	say("request %ju diverged: %s", (uintmax_t)event_number(event, "number"),
	    json_get_text(event, "line", ""));
	if (!json_object_get(event, "nearest"))
		return;
	say("  nearest is recorded request %ju: %s", (uintmax_t)event_number(event, "nearest"),
	    json_get_text(event, "nearest_line", ""));
	if (!json_object_get(event, "sent")) {
		say("  it looks the same, but its answer was used, or it differs past what was kept");
		return;
	}
	say("  recorded: %s", json_get_text(event, "recorded", ""));
	say("  replayed: %s", json_get_text(event, "sent", ""));
}

static void print_output(const json_t *part, const char *label)
{
	if (!json_is_false(json_object_get(part, "same")))
		return;
	say("%s: differs from line %ju", label, (uintmax_t)event_number(part, "line"));
	say("  recorded: %s", json_get_text(part, "recorded", ""));
	say("  replayed: %s", json_get_text(part, "replayed", ""));
}

static void print_list(const json_t *list, const char *label)
{
	for (size_t i = 0; i < MIN(json_array_size(list), SHOWN_MAX); i++)
		say("%s%s", label, json_string_value(json_array_get(list, i)) ?: "");
	if (json_array_size(list) > SHOWN_MAX)
		say("%s%zu more", label, json_array_size(list) - SHOWN_MAX);
}

static void print_jobs(const json_t *jobs)
{
	const json_t *first = json_object_get(jobs, "first");
	const uintmax_t count = event_number(jobs, "count"), number = event_number(first, "job");

	if (!first) {
		say("jobs: same (%ju)", count);
		return;
	}
	say("jobs: %zu of %ju differ, first job %ju: %s",
	    json_array_size(json_object_get(jobs, "differ")), count, number,
	    json_get_text(first, "command", ""));
	if (event_number(first, "line"))
		say("  output, from line %ju", (uintmax_t)event_number(first, "line"));
	else
		say("  %s", json_get_text(first, "what", ""));
	say("  recorded: %s", json_get_text(first, "recorded", ""));
	say("  replayed: %s", json_get_text(first, "replayed", ""));
	say("  --shell=%ju stops before it", number);
}

void verdict_print(const json_t *verdict)
{
	const json_t *divergences = json_object_get(verdict, "divergences");
	const json_t *status = json_object_get(verdict, "status");

	print_list(json_object_get(verdict, "unreplayable"), "cannot be replayed: ");
	for (size_t i = 0; i < MIN(json_array_size(divergences), SHOWN_MAX); i++)
		print_divergence(json_array_get(divergences, i));
	if (json_array_size(divergences) > SHOWN_MAX)
		say("more requests diverged: see agentrun log %s",
		    json_get_text(verdict, "run", ""));
	if (json_object_get(verdict, "jobs"))
		print_jobs(json_object_get(verdict, "jobs"));
	if (differs(verdict, "status"))
		say("exit status: differs (was %ju, now %ju)",
		    (uintmax_t)event_number(status, "recorded"),
		    (uintmax_t)event_number(status, "replayed"));
	else if (event_number(status, "recorded") != event_number(status, "replayed"))
		say("exit status: not compared, as the run was ended from outside");
	else
		say("exit status: same (%ju)", (uintmax_t)event_number(status, "replayed"));
	if (!json_object_get(verdict, "stdout"))
		say("output: not compared, as the run was unrecorded or on a terminal");
	else if (!differs(verdict, "stdout"))
		say("output: same");
	print_output(json_object_get(verdict, "stdout"), "output");
	print_output(json_object_get(verdict, "stderr"), "standard error, which does not count");
	say("changed files: %s", differs(verdict, "files") ? "differ" : "same");
	print_list(json_object_get(json_object_get(verdict, "files"), "paths"), "  ");
	say("replay %s %s run %s", json_get_text(verdict, "run", ""),
	    json_is_true(json_object_get(verdict, "same")) ? "is the same as" : "differs from",
	    json_get_text(verdict, "original", "?"));
}
