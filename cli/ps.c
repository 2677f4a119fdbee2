/* agentrun ps */
#include <dirent.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "evidence/result.h"
#include "policy/decide/boundary.h"

#define STATUS_TIMEOUT_MS 1000 /* the supervisor may be stopped, or still building */
#define NAME_WIDTH_LEAST 20
#define COMMAND_SHOWN_MAX 60
#define POLICY_BYTES_MAX (64U << 20)

static struct {
	bool all, json;
	const char *group;
} settings;

struct listing {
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
				STATUS_TIMEOUT_MS, &status, NULL);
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
	result_add_inventory(row, result);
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

	if (!named && !settings.all && run_status(run) != RUN_LIVE)
		return 0;
	r = run_load(run, "run.json", RUN_FORMAT, &row, err);
	if (r < 0 || (settings.group && !text_glob(settings.group, answer_text(row, "group"))))
		return r;
	json_object_del(row, "format");
	json_object_set_new(row, "directory", json_from_text(run->path));
	add_state(run, named, row);
	if (settings.json)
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

static char *full_name(const json_t *row)
{
	const char *group = answer_text(row, "group");

	return xasprintf("%s%s%s", group, *group ? "/" : "", json_get_text(row, "name", "-"));
}

static int name_width(const struct listing *listing)
{
	size_t width = NAME_WIDTH_LEAST;

	for (size_t i = 0; i < listing->n; i++) {
		AUTO_FREE char *name = full_name(listing->rows[i]);

		width = MAX(width, strnlen(name, 2 * RUN_NAME_MAX + 1));
	}
	return (int)width;
}

static void print_row(const json_t *row, int width)
{
	const char *outcome = answer_text(row, "outcome");
	AUTO_BUF struct buf line = { 0 };
	AUTO_FREE char *name = full_name(row);
	AUTO_FREE char *shown = NULL;
	const json_t *word;
	size_t i, end;

	buf_printf(&line, "%-12s  %-*s %-8s  %-19.19sZ ", answer_text(row, "run"), width, name,
		   *outcome ? outcome : answer_text(row, "state"), answer_text(row, "started"));
	end = line.len + COMMAND_SHOWN_MAX;
	json_array_foreach(json_object_get(row, "command"), i, word)
		if (line.len <= end)
			buf_printf(&line, " %s", json_string_value(word) ?: "");
	shown = text_escape(line.data, MIN(line.len, end));
	printf("%s%s\n", shown, line.len > end ? "..." : "");
}

static void print_and_free(struct listing *listing)
{
	const int width = name_width(listing);

	if (!settings.json && listing->n)
		printf("%-12s  %-*s %-8s  %-20s  COMMAND\n", "RUN", width, "NAME", "STATE",
		       "STARTED");
	for (size_t i = 0; i < listing->n; i++) {
		if (settings.json)
			command_print_json_line(json_incref(listing->rows[i]));
		else
			print_row(listing->rows[i], width);
		json_decref(listing->rows[i]);
	}
	free(listing->rows);
}

static int ps(struct invocation *call, struct error *err)
{
	struct listing listing = { 0 };
	int r = state_open(&call->state, false, err);

	if (call->n_operands == 0)
		r = r == -ENOENT ? 0 : r ?: add_all(&listing, &call->state, err);
	for (char **what = call->operands; r == 0 && *what; what++)
		r = add_named(&listing, &call->state, *what, err);
	print_and_free(&listing);
	return r;
}

static const struct command_option options[] = {
	{ "all", NULL, "also those that have ended", 'a', .flag = &settings.all },
	{ "group", "NAME", "only those of a group; * matches any text", .text = &settings.group },
	{ "json", NULL, "print one object a line", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_ps = {
	"ps",
	"[RUN...]",
	"Lists live runs, oldest first, or those that are named.",
	ps,
	.operands = { 0, MANY },
	.options = options,
};
