/* agentrun gc */
#include <fcntl.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/tree.h"
#include "cli/command.h"
#include "cli/output.h"
#include "overlay/changes/run_files.h"
#include "overlay/live/store.h"
#include "policy/parse/quantity.h"
#include "protocol/run.h"
#include "store/image/owners_layer.h"
#include "store/snapshot.h"

#define KEEP_ALL UINT64_MAX
#define STARTING_MS 60000 /* a new run has its directory a moment before it takes its lock */

static struct {
	uint64_t older_than_ms;
	bool json;
} settings = { .older_than_ms = KEEP_ALL };

struct collection {
	const struct state *state;
	size_t removed, kept, leftovers, trees;
	int status;
};

/* The time since the run ended or, if it crashed, since it last wrote. */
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

	if (status != RUN_LIVE && age_ms(run) >= (whole ? settings.older_than_ms : STARTING_MS)) {
		r = run_remove(c->state, run, err);
		c->removed += r == 0;
		c->kept += r == -EBUSY; /* it is being applied */
		return r == -EBUSY ? 0 : r;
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
	AUTO_CLOSE int runs = kernel_open(c->state->fd, "runs", O_PATH | O_DIRECTORY, 0);
	AUTO_STRV struct strv ids = { 0 };
	struct error err;

	c->status |= command_status(run_empty_trash(c->state, &c->leftovers, &err), &err);
	if (runs >= 0 && tree_list(runs, &ids) < 0)
		c->status |= command_status(fail_errno(&err, "cannot list the runs"), &err);
	for (size_t i = 0; i < ids.n; i++) {
		struct run run = RUN_INIT;

		if (run_open(&run, c->state, ids.v[i], &err) == 0)
			c->status |= command_status(collect_run(c, &run, &err), &err);
		run_close(&run);
	}
	c->status |= command_status(snapshot_sweep(c->state->path, &c->trees, &err), &err);
	c->status |= command_status(live_store_sweep(c->state, &c->trees, &err), &err);
	c->status |= command_status(owners_layer_sweep(c->state->path, &err), &err);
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
		       settings.older_than_ms == KEEP_ALL ? "; --older-than or --all removes them" :
							    "");
}

static int gc(struct invocation *call, struct error *err)
{
	struct collection c = { .state = &call->state };

	collect(&c);
	print_counts(&c, settings.json);
	return c.status;
}

/* --all has no value: it stands for any age. */
static int set_age(const struct command_option *option, const char *value, struct error *err)
{
	static const struct command_option *given;

	if (given && given != option)
		return command_misuse(err, "give one of --all and --older-than");
	given = option;
	settings.older_than_ms = 0;
	if (value && quantity_parse_duration(value, &settings.older_than_ms, err) < 0)
		return command_misuse(err, "--older-than: %s", err->text);
	return 0;
}

static const struct command_option options[] = {
	{ "older-than", "DURATION", "also remove the runs that ended that long ago, as in 7d",
	  .set = set_age },
	{ "all", NULL, "also remove every run that is not live", .set = set_age },
	{ "json", NULL, "print the counts as JSON", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_gc = {
	"gc",
	"",
	"Frees what nothing needs: the caches of runs that crashed, what an interrupted command\n"
	"left, and snapshots and images that have no name and no run. It removes no run unasked.",
	gc,
	.operands = { 0, 0 },
	.takes = "no run, but agentrun rm does",
	.options = options,
	.state = STATE_CREATED,
};
