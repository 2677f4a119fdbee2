/* agentrun rm and agentrun gc */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "evidence/result.h"
#include "launcher/run_files.h"
#include "policy/parse/quantity.h"
#include "store/snapshot.h"

static const char rm_usage[] =
	"usage: agentrun rm RUN...\n"
	"\n"
	"Removes runs that have ended, with their files and their records.\n";

static const char gc_usage[] =
	"usage: agentrun gc [--older-than DURATION | --all] [--json]\n"
	"\n"
	"Frees what nothing needs: the caches of runs that crashed, what an interrupted command\n"
	"left, and snapshots and images that have no name and no run. It removes no run unasked.\n"
	"\n"
	"      --older-than DURATION   also remove the runs that ended that long ago, as in 7d\n"
	"      --all                   also remove every run that is not live\n"
	"      --json                  print the counts as JSON\n";

#define KEEP_ALL UINT64_MAX
#define BIRTH_MS 60000 /* a run has its directory a moment before its lock */

static int remove_one(const struct state *state, const char *what, struct error *err)
{
	struct run run = RUN_INIT;
	int r = run_find(&run, state, what, err);

	if (r == 0 && run_status(&run) == RUN_LIVE)
		r = fail(err, EBUSY, "run %s is live: end it first, with agentrun stop %s", run.id,
			 run.id);
	r = r ?: run_remove(state, &run, err);
	run_close(&run);
	return r;
}

int cmd_rm(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
	int opt = getopt_long(argc, argv, ":h", options, NULL), status = 0;
	struct state state = STATE_INIT;
	struct error err;

	if (opt == 'h')
		return command_finish(fputs(rm_usage, stdout) < 0);
	if (opt != -1)
		return command_bad_option("rm", opt, argv);
	if (optind == argc)
		return command_misuse("rm", "name a run to remove");
	if (state_open(&state, false, &err) < 0)
		return command_conclude(-1, &err);
	for (int i = optind; i < argc; i++)
		status |= command_conclude(remove_one(&state, argv[i], &err), &err);
	state_close(&state);
	return status;
}

struct collection {
	struct state state;
	uint64_t older_than_ms;
	size_t removed, kept, leftovers, trees;
	int status;
};

/* Since it ended; for a crashed one, since it last wrote. */
static uint64_t age_ms(const struct run *run)
{
	struct timespec now;
	struct stat st;

	if (clock_gettime(CLOCK_REALTIME, &now) < 0 ||
	    (fstatat(run->fd, RESULT_FILE, &st, 0) < 0 &&
	     fstatat(run->fd, RECORD_FILE, &st, 0) < 0 && fstat(run->fd, &st) < 0) ||
	    timespec_ns(&now) < timespec_ns(&st.st_mtim))
		return 0;
	return (timespec_ns(&now) - timespec_ns(&st.st_mtim)) / 1000000;
}

static int collect_run(struct collection *c, const struct run *run, struct error *err)
{
	bool whole = faccessat(run->fd, "run.json", F_OK, 0) == 0; /* before the status */
	enum run_status status = run_status(run);
	int r = 0;

	if (status != RUN_LIVE && age_ms(run) >= (whole ? c->older_than_ms : BIRTH_MS)) {
		r = run_remove(&c->state, run, err);
		c->removed += r == 0;
		return r;
	}
	c->kept++;
	if (whole && status == RUN_CRASHED)
		r = run_tidy(run, err);
	c->leftovers += r > 0;
	return MIN(r, 0);
}

/* One failure does not keep the rest from being freed. */
static void collect(struct collection *c)
{
	AUTO_CLOSE int runs = kernel_open(c->state.fd, "runs", O_PATH | O_DIRECTORY, 0);
	AUTO_STRV struct strv ids = { 0 };
	struct error err;

	c->status |= command_conclude(run_empty_trash(&c->state, &c->leftovers, &err), &err);
	if (runs >= 0 && tree_list(runs, &ids) < 0)
		c->status |= command_conclude(fail_errno(&err, "cannot list the runs"), &err);
	for (size_t i = 0; i < ids.n; i++) {
		struct run run = RUN_INIT;

		if (run_open(&run, &c->state, ids.v[i], &err) == 0)
			c->status |= command_conclude(collect_run(c, &run, &err), &err);
		run_close(&run);
	}
	c->status |= command_conclude(snapshot_sweep(c->state.path, &c->trees, &err), &err);
}

static void print_counts(const struct collection *c, bool json)
{
	AUTO_JSON json_t *counts =
		json_pack("{sI sI sI sI}", "runs_removed", (json_int_t)c->removed, "runs_kept",
			  (json_int_t)c->kept, "leftovers", (json_int_t)c->leftovers, "trees",
			  (json_int_t)c->trees);

	if (json) {
		command_print_json(counts);
		return;
	}
	printf("removed: %zu runs, %zu leftovers, %zu stored trees\n", c->removed, c->leftovers,
	       c->trees);
	if (c->kept)
		printf("kept: %zu runs%s\n", c->kept,
		       c->older_than_ms == KEEP_ALL ? "; --older-than or --all removes them" : "");
}

int cmd_gc(int argc, char **argv)
{
	static const struct option options[] = {
		{ "older-than", required_argument, NULL, 'o' },
		{ "all", no_argument, NULL, 'a' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct collection c = { .state = STATE_INIT, .older_than_ms = KEEP_ALL };
	struct error err;
	bool json = false;

	for (int opt; (opt = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (opt == 'h')
			return command_finish(fputs(gc_usage, stdout) < 0);
		if (opt == '?' || opt == ':')
			return command_bad_option("gc", opt, argv);
		if (opt == 'o' && quantity_parse_duration(optarg, &c.older_than_ms, &err) < 0)
			return command_misuse("gc", "--older-than: %s", err.text);
		if (opt == 'a')
			c.older_than_ms = 0;
		json |= opt == 'j';
	}
	if (optind < argc)
		return command_misuse("gc", "it takes no run; agentrun rm does");
	if (state_open(&c.state, true, &err) < 0)
		return command_conclude(-1, &err);
	collect(&c);
	state_close(&c.state);
	print_counts(&c, json);
	return command_finish(c.status);
}
