#include "launcher/replay/run_summary.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "evidence/event.h"
#include "evidence/result.h"
#include "launcher/replay/original.h"
#include "overlay/changes/changes.h"

#define SHOWN_MAX 5
#define EXCERPT_MAX 120

/* Python's compiled files hold the time at which their source was written. */
static json_t *describe(const struct changes *changes, const struct change *change, bool old)
{
	const mode_t mode = old ? change->old_mode : change->new_mode;
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	uint8_t digest[ENTRY_DIGEST_SIZE];
	char hex[2 * ENTRY_DIGEST_SIZE + 1] = "";

	if (!mode)
		return json_string("deleted");
	if ((S_ISREG(mode) || S_ISLNK(mode)) && !text_glob("*__pycache__/*.pyc", change->path) &&
	    (old ? change_find_old : change_find_new)(changes, change, &entry) == 0 &&
	    entry_digest(&entry, digest) == 0)
		sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest));
	return json_sprintf("%o %s", mode & (S_IFMT | S_IXUSR), hex);
}

static void set_by_path(json_t *object, const char *path, json_t *value)
{
	AUTO_JSON json_t *key = json_from_exact(path);

	json_object_set_new(object, json_string_value(key), value);
}

json_t *run_summary_inherited(const struct changes *earlier)
{
	json_t *all = json_object();

	for (size_t i = 0; i < earlier->n; i++) {
		const struct change *c = &earlier->v[i];

		if (!change_in_git(c))
			set_by_path(all, c->path,
				    json_pack("{so* so}", "old",
					      change_counts(earlier, c) ?
						      describe(earlier, c, true) :
						      NULL,
					      "new", describe(earlier, c, false)));
	}
	return all;
}

/* An inherited change that stayed is none of this run's. One that it undid is. */
static void discount_inherited(const struct run *run, const struct changes *changes, json_t *files)
{
	AUTO_JSON json_t *recipe = NULL;
	const char *key;
	json_t *change;

	if (run_load(run, RECIPE_NAME, RECIPE_FORMAT, &recipe, NULL) < 0)
		return;
	json_object_foreach(json_object_get(recipe, "inherited"), key, change) {
		AUTO_JSON json_t *exact = json_string(key);
		AUTO_FREE char *path = json_to_exact(exact);

		if (json_equal(json_object_get(files, key), json_object_get(change, "new")))
			json_object_del(files, key);
		else if (!changes_find(changes, path) && json_object_get(change, "old"))
			json_object_set(files, key, json_object_get(change, "old"));
	}
}

static int describe_changes(const struct run *run, json_t *files, struct error *err)
{
	AUTO_CHANGES struct changes changes = CHANGES_INIT;
	int r = changes_open(&changes, run->path, NULL, false, err);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	for (const struct change *c = changes.v; c && c < changes.v + changes.n; c++)
		if (change_counts(&changes, c) && !change_in_git(c))
			set_by_path(files, c->path, describe(&changes, c, false));
	discount_inherited(run, &changes, files);
	return 0;
}

int run_summary_of(const struct run *run, json_t **out, struct error *err)
{
	AUTO_JSON json_t *result = NULL, *files = json_object();
	int r = run_load(run, "result.json", RESULT_FORMAT, &result, err);

	r = r ?: describe_changes(run, files, err);
	if (r == 0)
		*out = json_pack("{ss sO* sO* sO* sO}", "run", run->id, "outcome",
				 json_object_get(result, "outcome"), "exit_code",
				 json_object_get(result, "exit_code"), "recording",
				 json_object_get(result, "recording"), "files", files);
	return r;
}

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

int run_summary_compare(const struct original *o, const struct run *run, json_t **verdict,
			struct error *err)
{
	const json_t *recording = json_object_get(o->ending, "recording");
	AUTO_JSON json_t *now = NULL, *divergences = json_array();
	int r = run_summary_of(run, &now, err) ?:
						 events_each(run, note_divergence, divergences, err);
	json_t *v;

	if (r < 0)
		return r;
	*verdict = v = json_pack(
		"{ss sO? so so sO}", "run", run->id, "original", json_object_get(o->ending, "run"),
		"status", compare_status(o->ending, now), "files",
		compare_changes(json_object_get(o->ending, "files"), json_object_get(now, "files")),
		"divergences", divergences);
	if (original_is_recorded(o) && !json_is_true(json_object_get(recording, "terminal")))
		for (size_t i = RECORDING_STDOUT; i <= RECORDING_STDERR; i++)
			json_object_set_new(v, recording_names[i], compare_output(o, run, i));
	json_object_set_new(v, "unreplayable",
			    json_incref(json_object_get(recording, "unreplayable")) ?:
										      json_array());
	/* Standard error is where programs put session ids, timings and progress bars. */
	json_object_set_new(v, "same",
			    json_boolean(!differs(v, "status") && !differs(v, "files") &&
					 !differs(v, "stdout") &&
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

void run_summary_print(const json_t *verdict)
{
	const json_t *divergences = json_object_get(verdict, "divergences");
	const json_t *status = json_object_get(verdict, "status");

	print_list(json_object_get(verdict, "unreplayable"), "cannot be replayed: ");
	for (size_t i = 0; i < MIN(json_array_size(divergences), SHOWN_MAX); i++)
		print_divergence(json_array_get(divergences, i));
	if (json_array_size(divergences) > SHOWN_MAX)
		say("more requests diverged: see agentrun log %s",
		    json_get_text(verdict, "run", ""));
	if (differs(verdict, "status"))
		say("exit status: differs (was %ju, now %ju)",
		    (uintmax_t)event_number(status, "recorded"),
		    (uintmax_t)event_number(status, "replayed"));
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
