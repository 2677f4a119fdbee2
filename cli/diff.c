/* agentrun diff */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/selection.h"
#include "overlay/changes/held_back.h"
#include "overlay/changes/patch.h"
#include "overlay/live/aside.h"
#include "overlay/live/compare.h"
#include "protocol/run.h"

static struct {
	bool stat, patch, json, skip_ignored;
} view;

static bool is_listed(const struct selection *s, size_t i)
{
	return s->chosen[i] && change_counts(&s->changes, &s->changes.v[i]);
}

/* Nothing of a live run is held back any more. */
static const char *why_held_back(const struct held_back *held_back, const struct change *change)
{
	return held_back->changes ? held_back_reason(held_back, change) : NULL;
}

static bool may_be_packed(const struct changes *changes, const struct change *branch)
{
	const int len = (int)(strstr(branch->path, "/refs/heads/") - branch->path);
	AUTO_FREE char *packed = xasprintf("%.*s/packed-refs", len, branch->path);

	return !branch->new_mode && changes_find(changes, packed);
}

static const char *remark_on(const struct changes *changes, const struct change *change,
			     const char *why_held)
{
	if (change->flags & CHANGE_STALE)
		return "the host changed it too";
	if (!why_held && selection_is_branch(change) && may_be_packed(changes, change))
		return "or moved to packed-refs";
	return selection_has_setid(change) ? "setuid or setgid" : why_held;
}

static void print_ignored(const struct selection *s, size_t listed)
{
	if (view.skip_ignored)
		printf("%zu that git ignores left out\n", s->n_ignored);
	else
		printf("%zu that git does not ignore, and %zu that it does: --skip-ignored leaves "
		       "those out\n",
		       listed - s->n_ignored, s->n_ignored);
}

static void print_summary(const struct selection *s, const struct held_back *held_back)
{
	size_t counts[3] = { 0 }, in_git = 0;

	for (size_t i = 0; i < s->changes.n; i++) {
		const struct change *c = &s->changes.v[i];
		const char *why_held;

		if (!is_listed(s, i))
			continue;
		counts[change_kind(c)]++;
		why_held = why_held_back(held_back, c);
		if (why_held == held_back_for_history ||
		    (change_in_git(c) && !why_held && !selection_is_branch(c)))
			in_git++;
		else
			selection_print(change_kind_names[change_kind(c)], c,
					remark_on(&s->changes, c, why_held));
	}
	if (in_git)
		printf("and %zu of git's own files, such as commits\n", in_git);
	if (counts[CHANGE_ADDED] || counts[CHANGE_MODIFIED] || counts[CHANGE_DELETED])
		printf("%zu added, %zu modified, %zu deleted\n", counts[CHANGE_ADDED],
		       counts[CHANGE_MODIFIED], counts[CHANGE_DELETED]);
	else if (!s->n_ignored)
		say("run %s changed nothing", s->run.id);
	if (s->n_ignored)
		print_ignored(s, counts[CHANGE_ADDED] + counts[CHANGE_MODIFIED] +
					 counts[CHANGE_DELETED]);
}

static json_t *describe_notes(const char *run_dir)
{
	AUTO_LIVE_NOTES struct live_notes notes = { 0 };
	json_t *list = json_array();

	live_notes_load(&notes, run_dir);
	for (const struct live_note *n = notes.v; n && n < notes.v + notes.n; n++)
		json_array_append_new(list,
				      json_pack("{ss so so*}", "action", note_forms[n->kind].action,
						"path", json_from_text(n->path), "kept",
						n->kept ? json_from_text(n->kept) : NULL));
	return list;
}

static void print_json(const struct selection *s, const struct held_back *held_back)
{
	json_t *list = json_array();
	AUTO_JSON json_t *all = json_pack("{ss ss so sI}", "run", s->run.id, "base",
					  s->changes.layers.v[0].digest ?: "live directory",
					  "changes", list, "ignored", (json_int_t)s->n_ignored);

	for (size_t i = 0; i < s->changes.n; i++) {
		const struct change *c = &s->changes.v[i];
		json_t *item = is_listed(s, i) ? selection_describe(c) : NULL;

		if (!item)
			continue;
		json_object_update_new(
			item, json_pack("{ss? sb sb}", "held", why_held_back(held_back, c), "stale",
					c->flags & CHANGE_STALE, "ignored", s->ignored[i]));
		json_array_append_new(list, item);
	}
	if (s->changes.live)
		json_object_update_new(all, json_pack("{sb so}", "live", true, "guard",
						      describe_notes(s->run.path)));
	command_print_json(all);
}

/* On a terminal, the agent's bytes must not be able to hide a part of the patch. */
static void print_safely(const struct buf *patch)
{
	for (size_t start = 0, i = 0; i < patch->len; i++) {
		if (patch->data[i] == '\n' || patch->data[i] == '\t') {
			AUTO_FREE char *text = text_escape(patch->data + start, i - start);

			printf("%s%c", text, patch->data[i]);
			start = i + 1;
		}
	}
}

static int print_patch(const struct selection *s, const char *separator)
{
	const bool terminal = isatty(STDOUT_FILENO);
	AUTO_BUF struct buf patch = { 0 };
	AUTO_HOST_GIT struct host_git git = { 0 };
	struct error err;
	int status = 0;

	host_git_open(&git, &s->changes, s->changes.layers.v[0].source);
	for (size_t i = 0; i < s->changes.n && !ferror(stdout); i++) {
		buf_truncate(&patch, 0);
		if (s->chosen[i] && patch_add(&git, &s->changes.v[i], &patch, &err) < 0) {
			say("%s", err.text);
			status = STATUS_FAILED;
		} else if (patch.len) {
			(void)fputs(separator, stdout);
			separator = "";
			if (terminal)
				print_safely(&patch);
			else
				(void)fwrite(patch.data, 1, patch.len, stdout);
		}
	}
	return status;
}

static void explain_live(const struct selection *s)
{
	say("these changes are in %s already, with any that you made %s; files that git ignores are not listed",
	    s->changes.layers.v[0].source,
	    s->changes.live->until_now ? "since the run started" : "during the run");
	live_notes_say(s->run.path, SIZE_MAX);
}

static int diff(struct invocation *call, struct error *err)
{
	AUTO_SELECTION struct selection s = SELECTION_INIT;
	AUTO_HELD_BACK struct held_back held_back = { 0 };
	int r;

	if (view.stat + view.patch + view.json > 1)
		return command_misuse(err, "give one of --stat, --patch and --json");
	r = selection_open(&s, call->operands, SELECTION_FOR_DIFF, err);
	if (r < 0)
		return r;
	if (!s.changes.at_rest)
		say("run %s is still running", s.run.id);
	if (view.skip_ignored || !view.patch)
		selection_find_ignored(&s, s.changes.layers.v[0].source, view.skip_ignored);
	if (view.patch)
		return print_patch(&s, "");
	if (s.changes.live && !view.json)
		explain_live(&s);
	if (!s.changes.live)
		held_back_open(&held_back, &s.changes, s.changes.layers.v[0].source);
	if (view.json)
		print_json(&s, &held_back);
	else
		print_summary(&s, &held_back);
	return view.stat || view.json ? 0 : print_patch(&s, "\n");
}

static const struct command_option options[] = {
	{ "stat", NULL, "print only the summary", .flag = &view.stat },
	{ "patch", NULL, "print only the patch", 'p', .flag = &view.patch },
	{ "skip-ignored", NULL, "leave out what your git ignores", .flag = &view.skip_ignored },
	{ "json", NULL, "print the summary as JSON", .flag = &view.json },
	{ 0 },
};

const struct command cmd_diff = {
	"diff",
	"[RUN [PATH...]]",
	"Prints what a run changed in its workspace: a summary, then a patch. `git apply` takes\n"
	"the output as it is. RUN is 'last' by default; PATHs start at the workspace's top.",
	diff,
	.operands = { 0, MANY },
	.options = options,
};
