/* agentrun apply */
#include "overlay/changes/apply.h"
#include "overlay/changes/held_back.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/selection.h"

#define SETID_HELD "setuid and setgid bits held back"

static const char *const verdict_names[] = {
	[VERDICT_WRITE] = "applied",
	[VERDICT_PRESENT] = "present",
	[VERDICT_HELD] = "held",
	[VERDICT_CONFLICT] = "conflict",
};

static struct {
	struct apply_request request;
	bool json;
} settings;

struct apply_outcome {
	const struct selection *selection;
	struct ruling *rulings;
	size_t counts[ARRAY_LEN(verdict_names)];
};

static enum verdict verdict_shown(const struct apply_outcome *o, size_t i)
{
	const struct changes *changes = &o->selection->changes;
	enum verdict verdict = o->rulings[i].verdict;

	return verdict == VERDICT_CONFLICT || change_counts(changes, &changes->v[i]) ?
		       verdict :
		       VERDICT_UNCHOSEN;
}

static void print_json(const struct apply_outcome *o, bool written)
{
	const struct changes *changes = &o->selection->changes;
	AUTO_JSON json_t *all = json_pack("{ss sb}", "run", o->selection->run, "written", written);

	for (size_t v = VERDICT_WRITE; v < ARRAY_LEN(verdict_names); v++)
		json_object_set_new(all, verdict_names[v], json_array());
	for (size_t i = 0; i < changes->n; i++) {
		enum verdict verdict = verdict_shown(o, i);
		json_t *item = verdict ? selection_describe(&changes->v[i]) : NULL;

		if (!item)
			continue;
		json_object_update_new(item, json_pack("{ss*}", "reason",
						       o->rulings[i].why ?:
							       selection_has_setid(&changes->v[i]) ?
							       SETID_HELD :
							       NULL));
		json_array_append_new(json_object_get(all, verdict_names[verdict]), item);
	}
	command_print_json(all);
}

static void print_text(const struct apply_outcome *o, bool dry_run)
{
	const struct changes *changes = &o->selection->changes;
	const bool stopped = o->counts[VERDICT_CONFLICT] > 0;
	size_t objects = 0;

	for (size_t i = 0; i < changes->n; i++) {
		const struct change *c = &changes->v[i];
		enum verdict verdict = verdict_shown(o, i);

		if (verdict == VERDICT_HELD && o->rulings[i].why == held_back_for_history)
			objects++;
		else if (verdict == (stopped ? VERDICT_CONFLICT : VERDICT_HELD))
			selection_print(verdict_names[verdict], c, o->rulings[i].why);
		else if (!stopped && verdict == VERDICT_PRESENT && selection_has_setid(c))
			selection_print("present", c, SETID_HELD);
		else if (!stopped && verdict == VERDICT_WRITE && !change_in_git(c))
			selection_print(change_kind_names[change_kind(c)], c,
					selection_has_setid(c) ? SETID_HELD : NULL);
	}
	if (stopped)
		return;
	if (objects)
		printf("%zu of git's objects stay, which the run removed, packed or changed\n",
		       objects);
	printf("%zu %s, %zu there already, %zu held back\n", o->counts[VERDICT_WRITE],
	       dry_run ? "to apply" : "applied", o->counts[VERDICT_PRESENT],
	       o->counts[VERDICT_HELD]);
	if (o->counts[VERDICT_HELD] > objects)
		printf("To take one after reading it: agentrun apply %s --trust PATH\n",
		       o->selection->run);
}

static int find_folder(const struct selection *s, const char *to, char **folder, struct error *err)
{
	const struct layer *top = &s->changes.layers.v[0];
	struct state state = STATE_INIT;
	int r;

	if (!s->changes.at_rest)
		return fail(err, EBUSY, "run %s is still running: stop it, or use agentrun cp",
			    s->run);
	if (!to && top->digest)
		return fail(err, EINVAL,
			    "run %s started from a snapshot or an image, which never changes; "
			    "name a folder with --to",
			    s->run);
	*folder = to ? realpath(to, NULL) : xstrdup(top->source);
	if (!*folder)
		return fail_errno(err, "--to %s", to);
	r = state_open(&state, false, err);
	if (r == 0 && path_below(*folder, state.path))
		r = fail(err, EPERM, "%s is in the state directory", *folder);
	state_close(&state);
	return r;
}

static int apply(struct invocation *call, struct error *err)
{
	struct apply_request request = settings.request;
	AUTO_SELECTION struct selection s = SELECTION_INIT;
	struct apply_outcome o = { .selection = &s };
	AUTO_FREE struct ruling *rulings = NULL;
	AUTO_FREE char *folder = NULL;
	int r;

	if (request.trust && call->n_operands < 2)
		return command_misuse(err, "--trust needs a run, and the paths that you trust");
	r = selection_open(&s, call->operands, err);
	if (r == 0)
		r = find_folder(&s, request.folder, &folder, err);
	if (r != 0)
		return error_code(r);
	request.folder = folder;
	request.elsewhere = strcmp(folder, s.changes.layers.v[0].source) != 0;
	request.chosen = s.chosen;
	o.rulings = rulings = xcalloc(s.changes.n + 1, sizeof(*rulings));
	r = apply_changes(&s.changes, &request, rulings, err);
	if (r < 0)
		return fail(err, -r, "%s; nothing is lost, and apply can be run again", err->text);
	for (size_t i = 0; i < s.changes.n; i++)
		o.counts[verdict_shown(&o, i)]++;
	if (settings.json)
		print_json(&o, !request.dry_run && !o.counts[VERDICT_CONFLICT]);
	else
		print_text(&o, request.dry_run);
	if (o.counts[VERDICT_CONFLICT])
		return fail(
			err, EEXIST,
			"nothing was written, because of %zu conflict%s with the host; name the "
			"other paths, or pass --force to overwrite the host's edits",
			o.counts[VERDICT_CONFLICT], o.counts[VERDICT_CONFLICT] == 1 ? "" : "s");
	return 0;
}

static const struct command_option options[] = {
	{ "dry-run", NULL, "only print what would happen", 'n', .flag = &settings.request.dry_run },
	{ "to", "DIR", "write to DIR instead, as a run on a snapshot or an image must",
	  .text = &settings.request.folder },
	{ "trust", NULL, "write the PATHs even if they would be held back",
	  .flag = &settings.request.trust },
	{ "force", NULL, "overwrite what the host has changed", .flag = &settings.request.force },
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
