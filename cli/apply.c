/* agentrun apply */
#include "overlay/changes/apply.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/selection.h"
#include "overlay/live/trust.h"

#define SETID_HELD "setuid and setgid bits held back"
#define STATUS_UNMERGED 1

static const char *const verdict_names[] = {
	[VERDICT_WRITE] = "applied", [VERDICT_PRESENT] = "present",
	[VERDICT_HELD] = "held",     [VERDICT_CONFLICT] = "conflict",
	[VERDICT_MERGED] = "merged", [VERDICT_UNMERGED] = "unmerged",
};

static struct {
	struct apply_request request;
	bool json, skip_ignored;
} settings;

struct apply_outcome {
	const struct selection *selection;
	const struct plan *plan;
	size_t counts[ARRAY_LEN(verdict_names)];
};

static enum verdict verdict_shown(const struct plan *plan, size_t i)
{
	const enum verdict verdict = plan->rulings[i].verdict;

	if (verdict != VERDICT_CONFLICT && verdict != VERDICT_UNMERGED &&
	    !plan->rulings[i].overwrites && !change_counts(plan->changes, &plan->changes->v[i]))
		return VERDICT_UNCHOSEN;
	return verdict == VERDICT_BY_GIT ? VERDICT_WRITE : verdict;
}

static json_t *describe(const struct plan *plan, size_t i)
{
	const struct change *change = &plan->changes->v[i];
	const struct ruling *ruling = &plan->rulings[i];
	AUTO_FREE char *kept =
		ruling->overwrites && plan->kept ? path_join(plan->kept, change->path) : NULL;
	json_t *item = selection_describe(change);

	json_object_update_new(
		item, json_pack("{ss* so* so*}", "reason",
				ruling->why			    ?:
					selection_has_setid(change) ? SETID_HELD :
								      NULL,
				"kept", kept ? json_from_text(kept) : NULL, "agent_version",
				ruling->beside ? json_from_text(ruling->beside) : NULL));
	return item;
}

static void print_json(const struct apply_outcome *o, bool written)
{
	const struct plan *plan = o->plan;
	json_t *notes = json_array();
	AUTO_JSON json_t *all =
		json_pack("{ss sb sI so}", "run", o->selection->run.id, "written", written,
			  "ignored", (json_int_t)o->selection->n_ignored, "notes", notes);

	for (size_t v = VERDICT_WRITE; v < ARRAY_LEN(verdict_names); v++)
		json_object_set_new(all, verdict_names[v], json_array());
	for (size_t i = 0; i < plan->changes->n; i++) {
		const enum verdict verdict = verdict_shown(plan, i);

		if (verdict)
			json_array_append_new(json_object_get(all, verdict_names[verdict]),
					      describe(plan, i));
	}
	for (size_t i = 0; i < plan->notes.n; i++)
		json_array_append_new(notes, json_from_text(plan->notes.v[i]));
	command_print_json(all);
}

static void print_escaped(const char *before, const char *text)
{
	AUTO_FREE char *escaped = text_escape(text, strlen(text));

	printf("%s%s\n", before, escaped);
}

static void print_change(const struct change *c, const struct ruling *ruling, enum verdict verdict)
{
	const char *setid = selection_has_setid(c) ? SETID_HELD : NULL;

	if (verdict == VERDICT_WRITE && ruling->overwrites)
		selection_print(change_kind_names[change_kind(c)], c, "the host's version is kept");
	else if (verdict == VERDICT_WRITE && !change_in_git(c))
		selection_print(change_kind_names[change_kind(c)], c, setid);
	else if (verdict > VERDICT_PRESENT ||
		 (verdict == VERDICT_PRESENT && (setid || (ruling->why && !change_in_git(c)))))
		selection_print(verdict_names[verdict], c, ruling->why ?: setid);
	if (ruling->beside)
		print_escaped("          the agent's version is ", ruling->beside);
}

static void print_totals(const struct apply_outcome *o)
{
	const struct apply_request *request = o->plan->request;

	printf("%zu %s, ", o->counts[VERDICT_WRITE], request->dry_run ? "to apply" : "applied");
	if (request->merge)
		printf("%zu merged, %zu unmerged, ", o->counts[VERDICT_MERGED],
		       o->counts[VERDICT_UNMERGED]);
	printf("%zu there already, %zu held back", o->counts[VERDICT_PRESENT],
	       o->counts[VERDICT_HELD]);
	if (settings.skip_ignored)
		printf(", %zu that git ignores left out", o->selection->n_ignored);
	putchar('\n');
}

static void print_text(const struct apply_outcome *o)
{
	const struct plan *plan = o->plan;
	const bool stopped = o->counts[VERDICT_CONFLICT] > 0;
	size_t objects = 0;

	for (size_t i = 0; i < plan->changes->n; i++) {
		const enum verdict verdict = verdict_shown(plan, i);

		if (verdict == VERDICT_HELD && plan->rulings[i].why == held_back_for_history)
			objects++;
		else if (!stopped || verdict == VERDICT_CONFLICT)
			print_change(&plan->changes->v[i], &plan->rulings[i], verdict);
	}
	if (stopped)
		return;
	if (objects)
		printf("%zu of git's objects stay, which the run removed, packed or changed\n",
		       objects);
	print_totals(o);
	for (size_t i = 0; i < plan->notes.n; i++)
		print_escaped("", plan->notes.v[i]);
	if (plan->kept)
		print_escaped("Until you remove the run, the files that were replaced are in ",
			      plan->kept);
	if (o->counts[VERDICT_HELD] > objects)
		printf("To take one after reading it: agentrun apply %s --trust PATH\n",
		       o->selection->run.id);
}

static int find_folder(const struct selection *s, const char *to, char **folder, struct error *err)
{
	const struct layer *top = &s->changes.layers.v[0];
	struct state state = STATE_INIT;
	int r;

	if (!s->changes.at_rest)
		return fail(err, EBUSY, "run %s is still running: stop it, or use agentrun cp",
			    s->run.id);
	if (!to && top->digest)
		return fail(err, EINVAL,
			    "run %s started from a snapshot or an image, which never changes; "
			    "name a folder with --to",
			    s->run.id);
	*folder = to ? realpath(to, NULL) : xstrdup(top->source);
	if (!*folder)
		return fail_errno(err, "--to %s", to);
	r = state_open(&state, false, err);
	if (r == 0 && path_below(*folder, state.path))
		r = fail(err, EPERM, "%s is in the state directory", *folder);
	state_close(&state);
	return r;
}

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static int report(const struct selection *s, const struct plan *plan, struct error *err)
{
	const struct apply_request *request = plan->request;
	struct apply_outcome o = { s, plan, { 0 } };
	size_t conflicts, unmerged;

	for (size_t i = 0; i < s->changes.n; i++)
		o.counts[verdict_shown(plan, i)]++;
	conflicts = o.counts[VERDICT_CONFLICT];
	unmerged = o.counts[VERDICT_UNMERGED];
	if (settings.json)
		print_json(&o, !request->dry_run && !conflicts);
	else
		print_text(&o);
	(void)fflush(stdout);
	if (conflicts)
		return fail(
			err, EEXIST,
			"nothing was written, because of %zu conflict%s with the host; %s",
			conflicts, plural(conflicts),
			request->merge || request->force ?
				"move the host's aside, or name the other paths" :
				"pass --merge to join both sides' work, name the other paths, or "
				"pass --force to overwrite the host's edits");
	if (unmerged)
		say("%zu path%s %s for you to settle, with both sides' work kept", unmerged,
		    plural(unmerged), request->dry_run ? "would be left" : "left");
	return unmerged ? STATUS_UNMERGED : 0;
}

/* What an apply has put away must be named, even if it then fails. */
static int report_failure(const struct plan *plan, int r, struct error *err)
{
	if (plan->kept)
		say("the host's files that were to be replaced are in %s", plan->kept);
	return fail(err, -r, "%s; nothing is lost, and apply can be run again", err->text);
}

static int bring_back(const struct selection *s, char **paths, struct error *err)
{
	const struct apply_request *request = &settings.request;
	int r = 0;

	if (request->dry_run || request->folder || request->merge || request->force ||
	    settings.json)
		return command_misuse(err,
				      "for a run with files.live, --trust takes no other option");
	for (; *paths && r == 0; paths++) {
		AUTO_BUF struct buf lines = { 0 };

		if ((r = live_trust(&s->changes.layers, s->run.path, *paths, &lines, err)) == 0)
			command_print("brought back %s%s", lines.len ? "these to " : "", *paths);
		for (char *rest = lines.data, *line;
		     r == 0 && (line = strsep(&rest, "\n")) && rest;)
			command_print("  %s", line + (*line == '\t'));
	}
	live_trust_wait(s->run.path);
	return r;
}

static int apply(struct invocation *call, struct error *err)
{
	struct apply_request request = settings.request;
	AUTO_SELECTION struct selection s = SELECTION_INIT;
	AUTO_PLAN struct plan plan = PLAN_INIT;
	AUTO_FREE char *folder = NULL;
	int r;

	if (request.trust && call->n_operands < 2)
		return command_misuse(err, "--trust needs a run, and the paths that you trust");
	if (request.merge && request.force)
		return command_misuse(err, "give one of --merge and --force");
	r = selection_open(&s, call->operands,
			   request.trust ? SELECTION_FOR_TRUST : SELECTION_FOR_APPLY, err);
	if (r == 0 && s.changes.live)
		return bring_back(&s, call->operands + 1, err);
	if (r == 0)
		r = find_folder(&s, request.folder, &folder, err);
	if (r != 0)
		return error_code(r);
	if (settings.skip_ignored)
		selection_find_ignored(&s, folder, true);
	request.run = s.run.id;
	request.run_dir = s.run.path;
	request.folder = folder;
	request.elsewhere = strcmp(folder, s.changes.layers.v[0].source) != 0;
	request.chosen = s.chosen;
	/* A limit on the size of files is then an error like a full disk. */
	(void)signal(SIGXFSZ, SIG_IGN);
	r = apply_changes(&plan, &s.changes, &request, err);
	return r < 0 ? report_failure(&plan, r, err) : report(&s, &plan, err);
}

static const struct command_option options[] = {
	{ "dry-run", NULL, "only print what would happen", 'n', .flag = &settings.request.dry_run },
	{ "to", "DIR", "write to DIR instead, as a run on a snapshot or an image must",
	  .text = &settings.request.folder },
	{ "trust", NULL, "write the PATHs even if they would be held back",
	  .flag = &settings.request.trust },
	{ "merge", NULL, "merge what both sides changed; status 1 if any is left unmerged",
	  .flag = &settings.request.merge },
	{ "force", NULL, "overwrite what the host has changed, and keep that in the run",
	  .flag = &settings.request.force },
	{ "skip-ignored", NULL, "leave out what your git ignores", .flag = &settings.skip_ignored },
	{ "json", NULL, "print the outcome as JSON", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_apply = {
	"apply",
	"[RUN [PATH...]]",
	"Writes a run's changes to its workspace on the host. It writes nothing if the host has\n"
	"changed one of the same files, and holds back what the host would run unasked. RUN is\n"
	"'last' by default; PATHs start at the workspace's top.",
	apply,
	.operands = { 0, MANY },
	.options = options,
};
