/* agentrun report: one HTML page about some runs. */
#include <getopt.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "evidence/locate.h"
#include "evidence/report/page.h"
#include "evidence/result.h"
#include "overlay/changes/changes.h"

static const char usage[] =
	"usage: agentrun report [RUN|DIRECTORY...] -o FILE [--key KEY|FILE]\n"
	"\n"
	"Writes one self-contained HTML page: for each run its verdict, policy, destinations,\n"
	"calls, timeline and changed files; for several, a table with the suspicious ones first.\n"
	"The default RUN is 'last'.\n"
	"\n"
	"  -o, --output FILE    where the page goes; - is standard output\n"
	"      --key KEY|FILE   trust this public key, as agentrun verify does\n";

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

/* The file is opened last, so that a mistyped run costs no earlier report. */
static int report(char **runs, size_t n, const struct strv *keys, const char *file,
		  struct error *err)
{
	struct page *page = NULL;
	int r = page_open(&page, MAX(n, 1), err);

	for (size_t i = 0; r == 0 && i < MAX(n, 1); i++)
		r = add_run(page, n ? runs[i] : "last", keys, err);
	r = r ?: save(page, file, err);
	page_close(page);
	return r;
}

int cmd_report(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "key", required_argument, NULL, 'k' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	AUTO_STRV struct strv keys = { 0 };
	const char *file = NULL;
	struct error err;
	int r = 0;

	for (int opt; r == 0 && (opt = getopt_long(argc, argv, ":ho:", options, NULL)) != -1;) {
		switch (opt) {
		case 'o':
			file = optarg;
			break;
		case 'k':
			r = trust_key(&keys, optarg, &err);
			break;
		case 'h':
			(void)fputs(usage, stdout);
			return 0;
		default:
			return command_bad_option("report", opt, argv);
		}
	}
	if (r == 0 && !file)
		return command_misuse("report", "say where the page goes, with -o FILE");
	if (r == 0 && keys.n == 0)
		r = trust_own_keys(&keys, false, &err);
	r = r ?: report(argv + optind, (size_t)(argc - optind), &keys, file, &err);
	if (r < 0)
		say("%s", err.text);
	return r < 0 ? STATUS_FAILED : 0;
}
