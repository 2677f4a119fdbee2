/* agentrun log: prints a run's record, checking it on the way. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/log_against.h"
#include "cli/log_short.h"
#include "evidence/event.h"
#include "evidence/record.h"
#include "evidence/result.h"
#include "evidence/runs.h"

#define FOLLOW_INTERVAL_MS 100

static struct {
	bool json, denied, follow, brief;
	const char *other_policy;
	struct against *against;
} view;

/* The hash chain cannot show that its last lines were changed or cut off, but the result can. */
static int check_end(const struct run *run, const struct record_reader *reader, bool has_exit,
		     struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	struct record_head head = record_reader_head(reader);

	int r = run_load(run, RESULT_FILE, RESULT_FORMAT, &result, err);
	if (r < 0)
		return r;

	const json_t *end = json_object_get(result, "record");
	uint64_t events = (uint64_t)json_integer_value(json_object_get(end, "events"));
	bool torn = record_reader_torn(reader);
	bool failed =
		strcmp(json_get_text(result, "outcome", ""), outcome_name(OUTCOME_ERROR)) == 0;

	if (failed && head.events >= events && (!has_exit || head.events > events || torn)) {
		say("run %s failed in the middle of a write: its record is incomplete", run->id);
		return 0;
	}
	if (head.events == events && !torn &&
	    (!events || strcmp(head.hash, json_get_text(end, "hash", "")) == 0))
		return 0;
	return fail(err, EBADMSG,
		    "%s/" RECORD_FILE ": the record is damaged: its %" PRIu64
		    " events do not end as " RESULT_FILE " says, after %" PRIu64,
		    run->path, head.events, events);
}

/* Prints what has been written since the last call. */
static int print_events(struct record_reader *reader, bool *has_exit, struct error *err)
{
	struct record_entry entry;
	int r = 0;

	while (!ferror(stdout) && (r = record_read(reader, &entry, err)) > 0) {
		*has_exit = strcmp(json_get_text(entry.event, "event", ""), "exit") == 0;
		if (view.denied && strcmp(json_get_text(entry.event, "decision", ""), "deny") != 0)
			continue;
		if (view.against)
			against_print(view.against, entry.event, view.json);
		else if (view.brief)
			short_print(entry.event);
		else if (view.json)
			(void)fwrite(entry.line, 1, entry.len, stdout);
		else
			render_event(entry.event, stdout);
	}
	if (fflush(stdout) != 0 || ferror(stdout))
		return fail_errno(err, "cannot write to standard output");
	return r;
}

static int print_run(const struct run *run, struct error *err)
{
	struct record_reader *reader = NULL;
	enum run_status status;
	bool has_exit = false;
	int r;

	for (;; (void)poll(NULL, 0, FOLLOW_INTERVAL_MS)) {
		status = run_status(run); /* first: a live run may end while we read */
		r = reader ? 0 : record_reader_open(&reader, run, err);
		if (r == 0)
			r = print_events(reader, &has_exit, err);
		else if (r == -ENOENT && status != RUN_FINISHED)
			r = 0; /* it has not got that far, or never did */
		if (r < 0 || status != RUN_LIVE || !view.follow)
			break;
	}

	if (r == 0 && status == RUN_FINISHED)
		r = check_end(run, reader, has_exit, err);
	else if (r == 0 && status == RUN_LIVE)
		say("run %s is still running", run->id);
	else if (r == 0)
		say("run %s crashed: it has no result, and its record may be incomplete", run->id);
	record_reader_close(reader);
	return r;
}

static int print_log(struct invocation *call, struct error *err)
{
	struct run run = RUN_INIT;
	int r;

	if (view.denied && view.other_policy)
		return command_misuse(err, "choose one of --denied and --against");
	if (view.brief && (view.json || view.other_policy))
		return command_misuse(err, "--short goes with neither --json nor --against");
	r = run_locate(&run, call->operands[0] ?: "last", err);
	if (r == 0 && view.other_policy)
		r = against_open(&view.against, &run, view.other_policy, err);
	if (r == 0)
		r = print_run(&run, err);
	if (r == 0 && view.against)
		against_sum_up(view.against);
	if (r == 0 && view.brief && !view.denied)
		short_sum_up();
	against_close(view.against);
	run_close(&run);
	return r;
}

static const struct command_option options[] = {
	{ "json", NULL, "print the record as it is stored, one JSON object a line",
	  .flag = &view.json },
	{ "short", NULL, "print it for people: what is new in words, and then totals", 's',
	  .flag = &view.brief },
	{ "denied", NULL, "print only what was denied", .flag = &view.denied },
	{ "follow", NULL, "keep printing until the run ends", 'f', .flag = &view.follow },
	{ "against", "POLICY", "print what was allowed, but that policy would have refused",
	  .text = &view.other_policy },
	{ 0 },
};

const struct command cmd_log = {
	"log",
	"[RUN]",
	"Prints what a run did and what it was denied. RUN is 'last' (the default: the newest\n"
	"run started from this directory), a name, GROUP/NAME, an id, or the start of one.",
	print_log,
	.operands = { 0, 1 },
	.takes = "one run",
	.options = options,
};
