/* agentrun log: prints a run's record, checking it on the way. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/log_against.h"
#include "evidence/locate.h"
#include "evidence/record.h"
#include "evidence/render.h"
#include "evidence/result.h"
#include "evidence/runs.h"

static const char usage[] =
	"usage: agentrun log [RUN] [--json] [--denied] [--follow] [--against POLICY]\n"
	"\n"
	"Prints what a run did and what it was denied. RUN is 'last' (the default: the newest\n"
	"run started from this directory), a name, GROUP/NAME, an id, or the start of one.\n"
	"\n"
	"      --json     print the record as it is stored, one JSON object a line\n"
	"      --denied   print only what was denied\n"
	"  -f, --follow   keep printing until the run ends\n"
	"      --against POLICY   print what was allowed, but that policy would have refused\n";

#define FOLLOW_INTERVAL_MS 100

struct view {
	bool json, denied, follow;
	const char *other_policy;
	struct against *against;
};

/* The chain cannot show that its last lines were changed or cut off. The result can. */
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
static int print_events(struct record_reader *reader, const struct view *view, bool *has_exit,
			struct error *err)
{
	struct record_entry entry;
	int r = 0;

	while (!ferror(stdout) && (r = record_read(reader, &entry, err)) > 0) {
		*has_exit = strcmp(json_get_text(entry.event, "event", ""), "exit") == 0;
		if (view->denied && strcmp(json_get_text(entry.event, "decision", ""), "deny") != 0)
			continue;
		if (view->against)
			against_print(view->against, entry.event, view->json);
		else if (view->json)
			(void)fwrite(entry.line, 1, entry.len, stdout);
		else
			render_event(entry.event, stdout);
	}
	if (fflush(stdout) != 0 || ferror(stdout))
		return fail_errno(err, "cannot write to standard output");
	return r;
}

static int print_run(const struct run *run, const struct view *view, struct error *err)
{
	struct record_reader *reader = NULL;
	enum run_status status;
	bool has_exit = false;
	int r;

	for (;; (void)poll(NULL, 0, FOLLOW_INTERVAL_MS)) {
		status = run_status(run); /* first: a live run may end while we read */
		r = reader ? 0 : record_reader_open(&reader, run, err);
		if (r == 0)
			r = print_events(reader, view, &has_exit, err);
		else if (r == -ENOENT && status != RUN_FINISHED)
			r = 0; /* it has not got that far, or never did */
		if (r < 0 || status != RUN_LIVE || !view->follow)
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

static int print_log(const char *what, struct view *view, struct error *err)
{
	struct run run = RUN_INIT;

	int r = run_locate(&run, what, err);
	if (r == 0 && view->other_policy)
		r = against_open(&view->against, &run, view->other_policy, err);
	if (r == 0)
		r = print_run(&run, view, err);
	if (r == 0 && view->against)
		against_sum_up(view->against);
	against_close(view->against);
	run_close(&run);
	return r;
}

int cmd_log(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },   { "denied", no_argument, NULL, 'd' },
		{ "follow", no_argument, NULL, 'f' }, { "against", required_argument, NULL, 'a' },
		{ "help", no_argument, NULL, 'h' },   { 0 },
	};
	struct view view = { 0 };
	struct error err;

	for (int opt; (opt = getopt_long(argc, argv, ":fh", options, NULL)) != -1;) {
		if (opt == 'h') {
			(void)fputs(usage, stdout);
			return 0;
		}
		if (opt == '?' || opt == ':')
			return command_bad_option("log", opt, argv);
		if (opt == 'a')
			view.other_policy = optarg;
		view.json |= opt == 'j';
		view.denied |= opt == 'd';
		view.follow |= opt == 'f';
	}
	if (view.denied && view.other_policy)
		return command_misuse("log", "choose one of --denied and --against");
	if (argc - optind > 1)
		return command_misuse("log", "it takes one run, but '%s' follows '%s'",
				      argv[optind + 1], argv[optind]);
	if (print_log(optind < argc ? argv[optind] : "last", &view, &err) < 0) {
		say("%s", err.text);
		return STATUS_FAILED;
	}
	return 0;
}
