/* agentrun ps */
#include <dirent.h>
#include <getopt.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "evidence/result.h"
#include "launcher/watch/inventory.h"
#include "policy/decide/boundary.h"

static const char help[] = "usage: agentrun ps [RUN...] [-a] [--group NAME] [--json]\n\n"
			   "Lists live runs, oldest first, or those that are named.\n\n"
			   "  -a, --all          also those that have ended\n"
			   "      --group NAME   only those of a group\n"
			   "      --json         print one object a line\n";

#define STATUS_PATIENCE_MS 1000 /* the supervisor may be stopped, or still building */
#define COMMAND_SHOWN_MAX 60
#define POLICY_BYTES_MAX (64U << 20)

struct listing {
	bool all, json;
	const char *group;
	json_t **rows;
	size_t n;
};

static void copy_fields(json_t *row, const json_t *from, const char *const *keys)
{
	for (; *keys; keys++)
		if (json_object_get(from, *keys))
			json_object_set(row, *keys, json_object_get(from, *keys));
}

/* Returns the run's state. */
static const char *ask_status(const struct run *run, bool wait_to_listen, json_t *row)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	AUTO_JSON json_t *status = NULL;
	int r = wait_to_listen ? remote_attach(run, &sandbox, NULL) :
				 sandbox_attach(run->id, run->path, &sandbox, NULL);

	r = r	  ?:
		    sandbox_ask(sandbox, json_pack("{ss}", "request", "status"), -1,
				STATUS_PATIENCE_MS, &status, NULL);
	if (r < 0)
		return "unresponsive";
	json_object_update_missing(row, status);
	json_object_del(row, "phase");
	if (strcmp(answer_text(status, "phase"), "quarantined") == 0)
		return "quarantined";
	return strcmp(answer_text(status, "phase"), "ending") == 0 ? "ending" : "running";
}

static void add_state(const struct run *run, bool named, json_t *row)
{
	static const char *const from_result[] = { "outcome", "reason",	     "exit_code", "ended",
						   "denials", "egress_hash", NULL };
	const char *state = run_status(run) == RUN_LIVE ? ask_status(run, named, row) : NULL;
	enum run_status status = run_status(run);
	AUTO_JSON json_t *result = NULL;

	if (status != RUN_LIVE)
		state = status == RUN_FINISHED ? "ended" : "crashed";
	if (status == RUN_FINISHED && run_load(run, RESULT_FILE, RESULT_FORMAT, &result, NULL) == 0)
		copy_fields(row, result, from_result);
	inventory_copy(row, result);
	json_object_set_new(row, "state", json_string(state));
}

/* By the policy of the latest phase. */
static void add_reach(const struct run *run, json_t *row)
{
	AUTO_POLICY struct policy *policy = NULL;
	AUTO_FREE char *file = xstrdup("policy.ini");
	AUTO_BUF struct buf text = { 0 };
	struct error err;

	for (unsigned phase = 1;; phase++) {
		AUTO_FREE char *next = xasprintf("policy.%u.ini", phase);

		if (faccessat(run->fd, next, F_OK, 0) < 0)
			break;
		free(file);
		file = take_ptr(next);
	}
	if (read_file(run->fd, file, POLICY_BYTES_MAX, &text) == 0 &&
	    policy_from_text(buf_str(&text), text.len, &policy, &err) == 0)
		json_object_set_new(row, "reach", boundary_reach(policy));
}

static int add_run(struct listing *listing, const struct run *run, bool named, struct error *err)
{
	AUTO_JSON json_t *row = NULL;
	int r;

	if (!named && !listing->all && run_status(run) != RUN_LIVE)
		return 0;
	r = run_load(run, "run.json", RUN_FORMAT, &row, err);
	if (r < 0 || (listing->group && strcmp(listing->group, answer_text(row, "group")) != 0))
		return r;
	json_object_del(row, "format");
	json_object_set_new(row, "directory", json_from_text(run->path));
	add_state(run, named, row);
	if (listing->json)
		add_reach(run, row);
	ARRAY_PUSH(listing->rows, listing->n, take_ptr(row));
	return 0;
}

static int add_named(struct listing *listing, const struct state *state, const char *what,
		     struct error *err)
{
	struct run run = RUN_INIT;
	int r = run_find(&run, state, what, err) ?: add_run(listing, &run, true, err);

	run_close(&run);
	return r;
}

static int by_start(const void *a, const void *b)
{
	return strcmp(answer_text(*(json_t *const *)a, "started"),
		      answer_text(*(json_t *const *)b, "started"));
}

/* A run that is being made or removed just now is left out. */
static int add_all(struct listing *listing, const struct state *state, struct error *err)
{
	AUTO_FREE char *path = path_join(state->path, "runs");
	DIR *dir = opendir(path);

	if (!dir)
		return errno == ENOENT ? 0 : fail_errno(err, "cannot list %s", path);
	for (const struct dirent *entry; (entry = readdir(dir));) {
		struct run run = RUN_INIT;

		if (run_open(&run, state, entry->d_name, err) == 0) {
			int r = add_run(listing, &run, false, err);

			if (r < 0 && r != -ENOENT)
				say("%s", err->text);
		}
		run_close(&run);
	}
	closedir(dir);
	if (listing->n)
		qsort(listing->rows, listing->n, sizeof(json_t *), by_start);
	return 0;
}

static void print_row(const json_t *row)
{
	const char *group = answer_text(row, "group"), *outcome = answer_text(row, "outcome");
	AUTO_BUF struct buf line = { 0 };
	AUTO_FREE char *name =
		xasprintf("%s%s%s", group, *group ? "/" : "", json_get_text(row, "name", "-"));
	AUTO_FREE char *shown = NULL;
	const json_t *word;
	size_t i, end;

	buf_printf(&line, "%-12s  %-20s %-8s  %-19.19sZ ", answer_text(row, "run"), name,
		   *outcome ? outcome : answer_text(row, "state"), answer_text(row, "started"));
	end = line.len + COMMAND_SHOWN_MAX;
	json_array_foreach(json_object_get(row, "command"), i, word)
		if (line.len <= end)
			buf_printf(&line, " %s", json_string_value(word) ?: "");
	shown = text_escape(line.data, MIN(line.len, end));
	printf("%s%s\n", shown, line.len > end ? "..." : "");
}

static void print_json_line(const json_t *row)
{
	(void)json_dumpf(row, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	putchar('\n');
}

static void print_and_free(struct listing *listing)
{
	if (!listing->json && listing->n)
		printf("%-12s  %-20s %-8s  %-20s  COMMAND\n", "RUN", "NAME", "STATE", "STARTED");
	for (size_t i = 0; i < listing->n; i++) {
		(listing->json ? print_json_line : print_row)(listing->rows[i]);
		json_decref(listing->rows[i]);
	}
	free(listing->rows);
}

int cmd_ps(int argc, char **argv)
{
	static const struct option options[] = {
		{ "all", no_argument, NULL, 'a' },
		{ "group", required_argument, NULL, 'g' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct listing listing = { 0 };
	struct state state = STATE_INIT;
	struct error err;
	int r;

	for (int opt; (opt = getopt_long(argc, argv, ":ah", options, NULL)) != -1;) {
		if (opt == 'h')
			return fputs(help, stdout) < 0;
		if (opt == '?' || opt == ':')
			return command_bad_option("ps", opt, argv);
		listing.all |= opt == 'a';
		listing.json |= opt == 'j';
		if (opt == 'g')
			listing.group = optarg;
	}
	r = state_open(&state, false, &err);
	if (optind == argc)
		r = r == -ENOENT ? 0 : r ?: add_all(&listing, &state, &err);
	for (int i = optind; r == 0 && i < argc; i++)
		r = add_named(&listing, &state, argv[i], &err);
	state_close(&state);
	print_and_free(&listing);
	return command_conclude(r, &err);
}
