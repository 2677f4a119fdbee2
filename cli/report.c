/* agentrun report: one HTML page about some runs. */
#include <fcntl.h>
#include <string.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/command.h"
#include "evidence/report/page.h"
#include "overlay/changes/changes.h"

static struct {
	const char *file, *group;
	struct strv keys;
} settings;

static void list_files(struct review *review, const struct run *run)
{
	AUTO_CHANGES struct changes changes = CHANGES_INIT;
	struct error err;

	if (changes_open(&changes, run->path, NULL, run_status(run) == RUN_LIVE, &err) < 0) {
		(void)fail(&review->files_missing, 0, "There is no list: %s.", err.text);
		return;
	}
	for (size_t i = 0; i < changes.n; i++) {
		const struct change *change = &changes.v[i];

		if (!change_counts(&changes, change) || review->n_files++ >= REVIEW_FILES_MAX)
			continue;
		strv_push(&review->paths, change->path);
		strv_push(&review->kinds, change_kind_names[change_kind(change)]);
	}
}

static int add_run(struct page *page, const char *what, const struct strv *keys, struct error *err)
{
	struct review review = { 0 };
	struct run run = RUN_INIT;
	int r = run_locate(&run, what, err) ?: review_run(&review, &run, keys, err);

	if (r == 0) {
		list_files(&review, &run);
		page_add(page, &review);
	}
	review_free(&review);
	run_close(&run);
	return r;
}

static int save(struct page *page, const char *file, struct error *err)
{
	FILE *out = strcmp(file, "-") == 0 ? stdout : fopen(file, "we");
	int r;

	if (!out)
		return fail_errno(err, "cannot write %s", file);
	r = page_write(page, out, err);
	if (out != stdout && fclose(out) != 0 && r == 0)
		r = fail_errno(err, "cannot write %s", file);
	return r;
}

static int find_group(const char *group, struct strv *found, struct error *err)
{
	struct state state = STATE_INIT;
	AUTO_STRV struct strv ids = { 0 };
	const size_t before = found->n;
	int r = state_open(&state, false, err);
	AUTO_CLOSE int runs = r < 0 ? -1 : kernel_open(state.fd, "runs", O_PATH | O_DIRECTORY, 0);

	if (runs >= 0 && tree_list(runs, &ids) < 0)
		r = fail_errno(err, "cannot list %s/runs", state.path);
	for (size_t i = 0; r == 0 && i < ids.n; i++) {
		AUTO_JSON json_t *facts = NULL;
		struct run run = RUN_INIT;

		if (run_open(&run, &state, ids.v[i], err) == 0 &&
		    run_load(&run, "run.json", RUN_FORMAT, &facts, err) == 0 &&
		    text_glob(group, json_get_text(facts, "group", "")))
			strv_push(found, run.id);
		run_close(&run);
	}
	state_close(&state);
	return r ?: found->n > before ? 0 : fail(err, ENOENT, "no run is in the group %s", group);
}

/* The file is opened last, so that a mistyped run leaves an earlier report intact. */
static int report(struct invocation *call, struct error *err)
{
	AUTO_STRV struct strv runs = { 0 };
	struct page *page = NULL;
	int r;

	if (!settings.file)
		return command_misuse(err, "say where the page goes, with -o FILE");
	for (size_t i = 0; i < call->n_operands; i++)
		strv_push(&runs, call->operands[i]);
	r = settings.group ? find_group(settings.group, &runs, err) : 0;
	if (runs.n == 0)
		strv_push(&runs, "last");
	r = r ?: settings.keys.n ? 0 : trust_own_keys(&settings.keys, false, err);
	r = r ?: page_open(&page, runs.n, err);
	for (size_t i = 0; r == 0 && i < runs.n; i++)
		r = add_run(page, runs.v[i], &settings.keys, err);
	r = r ?: save(page, settings.file, err);
	page_close(page);
	return r;
}

static int add_key(const struct command_option *option, const char *value, struct error *err)
{
	return trust_key(&settings.keys, value, err);
}

static const struct command_option options[] = {
	{ "output", "FILE", "where the page goes; - is standard output", 'o',
	  .text = &settings.file },
	{ "group", "NAME", "also every run of this group; * matches any text",
	  .text = &settings.group },
	{ "key", "KEY|FILE", "trust this public key, as agentrun verify does", .set = add_key },
	{ 0 },
};

const struct command cmd_report = {
	"report",
	"[RUN|DIRECTORY...] -o FILE",
	"Writes one self-contained HTML page: for each run its verdict, policy, destinations,\n"
	"calls, timeline and changed files; for several, a table with the suspicious ones first.\n"
	"The default RUN is 'last'.",
	report,
	.operands = { 0, MANY },
	.options = options,
};
