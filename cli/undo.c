/* agentrun undo */
#include "overlay/live/undo.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/selection.h"
#include "overlay/live/compare.h"

#define STATUS_INCOMPLETE 1
#define OBJECT_ID_MIN 40
#define OBJECT_ID_MAX 64

static const struct {
	const char *name, *remark;
} outcomes[UNDO_OUTCOMES] = {
	[UNDO_RESTORED] = { "restored", NULL },
	[UNDO_REMOVED] = { "removed", NULL },
	[UNDO_LEFT] = { "left", "another work tree uses it; name the path to take it back" },
	[UNDO_LOST] = { "lost", "there is no copy of it" },
};

static struct {
	bool dry_run, json;
} settings;

static bool is_listed(const struct undo *undo, size_t i)
{
	return undo->outcomes[i] && (undo->outcomes[i] == UNDO_LOST ||
				     change_counts(undo->changes, &undo->changes->v[i]));
}

/* `text` is that of a branch's file. */
static bool is_commit(const struct buf *text)
{
	return strspn(buf_str(text), "0123456789abcdef") >= OBJECT_ID_MIN;
}

/* The commit that a branch is taken back from, to be freed; or NULL. Its log goes back too. */
static char *describe_tip(const struct changes *changes, const struct change *change)
{
	AUTO_CONTENT struct content file = CONTENT_INIT;
	AUTO_BUF struct buf left = { 0 }, now = { 0 };

	if (!S_ISREG(change->new_mode) ||
	    live_change_read(changes, change, true, OBJECT_ID_MAX + 1, &left) < 0 ||
	    !is_commit(&left))
		return NULL;
	if (content_open_host(&file, changes->live->layers[change->layer].top,
			      change_layer_path(changes, change)) == 0 &&
	    content_read(&file, OBJECT_ID_MAX + 1, &now) == 0 && is_commit(&now) &&
	    strcmp(now.data, left.data) != 0)
		return xasprintf("the run left it at %.12s, and it has moved since to %.12s",
				 left.data, now.data);
	return xasprintf("the run left it at %.12s", left.data);
}

static void print_text(const struct undo *undo, char *const *tips)
{
	size_t counts[UNDO_OUTCOMES] = { 0 }, in_git = 0;

	for (size_t i = 0; i < undo->changes->n; i++) {
		const struct change *change = &undo->changes->v[i];
		const enum undo_outcome outcome = undo->outcomes[i];

		if (!is_listed(undo, i))
			continue;
		counts[outcome]++;
		if (change_in_git(change) && outcome != UNDO_LOST && !selection_is_branch(change))
			in_git++;
		else
			selection_print(outcomes[outcome].name, change,
					outcomes[outcome].remark ?: tips[i]);
	}
	if (in_git)
		printf("and %zu of git's own files\n", in_git);
	printf("%zu restored, %zu removed%s; files that git ignores are not covered\n",
	       counts[UNDO_RESTORED], counts[UNDO_REMOVED],
	       undo->dry_run ? ", had this not been a dry run" : "");
	if (undo->kept)
		command_print("Until you remove the run, all that was replaced or removed is in %s",
			      undo->kept);
}

static void print_json(const struct undo *undo, const char *id)
{
	AUTO_JSON json_t *all = json_pack("{ss sb so?}", "run", id, "written", !undo->dry_run,
					  "kept", undo->kept ? json_from_text(undo->kept) : NULL);

	for (size_t i = UNDO_RESTORED; i < UNDO_OUTCOMES; i++)
		json_object_set_new(all, outcomes[i].name, json_array());
	for (size_t i = 0; i < undo->changes->n; i++)
		if (is_listed(undo, i))
			json_array_append_new(
				json_object_get(all, outcomes[undo->outcomes[i]].name),
				selection_describe(&undo->changes->v[i]));
	command_print_json(all);
}

/* The tips are read first, because after a crash they come from the workspace. */
static int undo_and_report(struct undo *undo, const char *id, struct error *err)
{
	const struct changes *changes = undo->changes;
	AUTO_FREE char **tips = xcalloc(changes->n + 1, sizeof(*tips));
	int r;

	for (size_t i = 0; i < changes->n; i++)
		if (selection_is_branch(&changes->v[i]))
			tips[i] = describe_tip(changes, &changes->v[i]);
	r = undo_changes(undo, err);
	if (r == 0 && settings.json)
		print_json(undo, id);
	else if (r == 0)
		print_text(undo, tips);
	for (size_t i = 0; i < changes->n; i++) {
		free(tips[i]);
		if (r == 0 && undo->outcomes[i] == UNDO_LOST)
			r = STATUS_INCOMPLETE;
	}
	return r;
}

static int undo(struct invocation *call, struct error *err)
{
	AUTO_SELECTION struct selection s = SELECTION_INIT;
	AUTO_FREE enum undo_outcome *done = NULL;
	struct undo request;
	int r = selection_open(&s, call->operands, SELECTION_FOR_UNDO, err);

	if (r < 0)
		return r;
	done = xcalloc(s.changes.n + 1, sizeof(*done));
	request = (struct undo){ .changes = &s.changes,
				 .run_dir = s.run.path,
				 .chosen = s.chosen,
				 .named = call->n_operands > 1,
				 .dry_run = settings.dry_run,
				 .outcomes = done };
	(void)signal(SIGXFSZ, SIG_IGN);
	r = undo_and_report(&request, s.run.id, err);
	if (r < 0 && request.kept)
		say("what was replaced so far is in %s", request.kept);
	free(request.kept);
	return r < 0 ? fail(err, -r, "%s; nothing is lost, and undo can be run again", err->text) :
		       r;
}

static const struct command_option options[] = {
	{ "dry-run", NULL, "only print what would happen", 'n', .flag = &settings.dry_run },
	{ "json", NULL, "print the outcome as JSON", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_undo = {
	"undo",
	"[RUN [PATH...]]",
	"Puts a live workspace back as the run found it, but for files that git ignores. What it\n"
	"replaces or removes is kept in the run. RUN is 'last' by default; PATHs start at the\n"
	"workspace's top.",
	undo,
	.operands = { 0, MANY },
	.options = options,
};
