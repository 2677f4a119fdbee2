/* agentrun export */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/replay/bundle.h"

#define WARNINGS_MAX 20

static struct {
	bool no_image, json;
} settings;

/* FILE appears only when it is whole. */
static int write_file(const struct original *o, const struct state *state, const char *file,
		      json_t *findings, struct error *err)
{
	AUTO_FREE char *draft = xasprintf("%s.XXXXXX", file);
	AUTO_CLOSE int fd = -1;
	struct stat st;
	int r;

	if (stat(file, &st) == 0 && !S_ISREG(st.st_mode))
		return fail(err, EINVAL, "%s is not a regular file", file);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot write %s", file);
	r = bundle_write(o, state, !settings.no_image, fd, findings, err);
	if (r == 0 && (fsync(fd) < 0 || rename(draft, file) < 0))
		r = fail_errno(err, "cannot finish it");
	if (r < 0) {
		(void)unlink(draft);
		error_prefix(err, "cannot write %s", file);
	}
	return r;
}

static void report(const struct original *o, const char *file, json_t *findings)
{
	AUTO_STRV struct strv withheld = { 0 };
	struct stat st;
	AUTO_JSON json_t *facts = json_pack(
		"{ss so sI sO}", "run", o->run.id, "file", json_from_text(file), "bytes",
		(json_int_t)(stat(file, &st) < 0 ? 0 : st.st_size), "credentials", findings);

	for (size_t i = 0; i < MIN(json_array_size(findings), WARNINGS_MAX); i++)
		say("warning: the bundle may hold a credential: %s has %s",
		    json_get_text(json_array_get(findings, i), "path", ""),
		    json_get_text(json_array_get(findings, i), "kind", ""));
	if (json_array_size(findings) > WARNINGS_MAX)
		say("warning: and %zu more; --json lists them",
		    json_array_size(findings) - WARNINGS_MAX);
	original_list_withheld(o, &withheld);
	for (size_t i = 0; i < withheld.n; i++)
		say("warning: the agent could read %s, so the bundle has its value wherever the agent "
		    "printed or sent it",
		    withheld.v[i]);
	if (settings.json)
		command_print_json(facts);
	else
		say("wrote run %s to %s", o->run.id, file);
}

static int export(struct invocation *call, struct error *err)
{
	const char *file = call->operands[1];
	AUTO_JSON json_t *findings = json_array();
	AUTO_ORIGINAL struct original o;
	int r;

	original_init(&o);
	r = original_open(&o, &call->state, call->operands[0], err);
	if (r < 0)
		return r;
	if (!original_is_recorded(&o))
		return fail(err, EINVAL, "run %s was not recorded; run it again with --record",
			    o.run.id);
	o.summary = o.summary ?: json_pack("{ss}", "run", o.run.id);
	r = write_file(&o, &call->state, file, findings, err);
	if (r == 0)
		report(&o, file, findings);
	return r;
}

static const struct command_option options[] = {
	{ "no-image", NULL, "leave the image out; whoever replays it must have that",
	  .flag = &settings.no_image },
	{ "json", NULL, "print run, file, bytes and credentials", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_export = {
	"export",
	"RUN FILE",
	"Writes a run that had --record to one file, for agentrun replay on another machine, and\n"
	"warns of what looks like a credential in it.",
	export,
	.operands = { 2, 2 },
	.takes = "a run, and the file to write",
	.options = options,
	.state = STATE_EXISTING,
};
