/* agentrun apply */
#include "overlay/changes/apply.h"
#include "overlay/changes/held_back.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/selection.h"
#include "evidence/result.h"

static const char usage[] =
	"usage: agentrun apply [RUN [PATH...]] [OPTIONS]\n"
	"\n"
	"Writes a run's changes to its workspace on the host. It writes nothing if the host has\n"
	"changed one of the same files, and holds back what the host would run unasked. RUN is\n"
	"'last' by default; PATHs start at the workspace's top.\n"
	"\n"
	"  -n, --dry-run   only print what would happen\n"
	"      --to DIR    write to DIR instead, as a run on a snapshot or an image must\n"
	"      --trust     write the PATHs even if they would be held back\n"
	"      --force     overwrite what the host has changed\n"
	"      --json      print the outcome as JSON\n";

#define SETID_HELD "setuid and setgid bits held back"

static const char *const verdict_names[] = {
	[VERDICT_WRITE] = "applied",
	[VERDICT_PRESENT] = "present",
	[VERDICT_HELD] = "held",
	[VERDICT_CONFLICT] = "conflict",
};

struct outcome_of_apply {
	const struct selection *selection;
	struct ruling *rulings;
	size_t counts[ARRAY_LEN(verdict_names)];
};

static enum verdict verdict_shown(const struct outcome_of_apply *o, size_t i)
{
	const struct changes *changes = &o->selection->changes;
	enum verdict verdict = o->rulings[i].verdict;

	return verdict == VERDICT_CONFLICT || change_counts(changes, &changes->v[i]) ?
		       verdict :
		       VERDICT_UNCHOSEN;
}

static void print_json(const struct outcome_of_apply *o, bool written)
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

static void print_text(const struct outcome_of_apply *o, bool dry_run)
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

static int apply(char **operands, struct apply_request request, bool json, struct error *err)
{
	AUTO_SELECTION struct selection s = SELECTION_INIT;
	struct outcome_of_apply o = { .selection = &s };
	AUTO_FREE struct ruling *rulings = NULL;
	AUTO_FREE char *folder = NULL;
	int r = selection_open(&s, operands, err);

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
	if (json)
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

int cmd_apply(int argc, char **argv)
{
	static const struct option options[] = {
		{ "dry-run", no_argument, NULL, 'n' },
		{ "to", required_argument, NULL, 'o' },
		{ "trust", no_argument, NULL, 't' },
		{ "force", no_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct apply_request request = { 0 };
	struct error err;
	bool json = false;

	for (int opt; (opt = getopt_long(argc, argv, ":hn", options, NULL)) != -1;) {
		if (opt == 'h')
			return command_finish(fputs(usage, stdout) < 0);
		if (opt == '?' || opt == ':')
			return command_bad_option("apply", opt, argv);
		if (opt == 'o')
			request.folder = optarg;
		request.dry_run |= opt == 'n';
		request.trust |= opt == 't';
		request.force |= opt == 'f';
		json |= opt == 'j';
	}
	if (request.trust && argc - optind < 2)
		return command_misuse("apply", "--trust needs a run, and the paths that you trust");
	return command_conclude(apply(argv + optind, request, json, &err), &err);
}
