/* agentrun export */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/replay/bundle.h"

#define WARNINGS_MAX 20

static const char help[] =
	"usage: agentrun export [OPTIONS] RUN FILE\n\n"
	"Writes a run that had --record to one file, for agentrun replay on another machine, and\n"
	"warns of what looks like a credential in it.\n\n"
	"      --no-image   leave the image out; whoever replays it must have that\n"
	"      --json       print run, file, bytes and credentials\n";

/* FILE appears only when it is whole. */
static int write_file(const struct original *o, const struct state *state, bool with_image,
		      const char *file, json_t *findings, struct error *err)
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
	r = bundle_write(o, state, with_image, fd, findings, err);
	if (r == 0 && (fsync(fd) < 0 || rename(draft, file) < 0))
		r = fail_errno(err, "cannot finish it");
	if (r < 0) {
		(void)unlink(draft);
		error_prefix(err, "cannot write %s", file);
	}
	return r;
}

static void report(const struct original *o, const char *file, json_t *findings, bool json)
{
	const json_t *withheld = json_object_get(o->recipe, "withheld");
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
	for (size_t i = 0; i < json_array_size(withheld); i++)
		say("warning: the agent could read %s, so the bundle has its value wherever the agent "
		    "printed or sent it",
		    json_string_value(json_array_get(withheld, i)) ?: "");
	if (json)
		command_print_json(facts);
	else
		say("wrote run %s to %s", o->run.id, file);
}

static int export(const char *what, const char *file, bool with_image, bool json, struct error *err)
{
	__attribute__((cleanup(state_close))) struct state state = STATE_INIT;
	AUTO_JSON json_t *findings = json_array();
	AUTO_ORIGINAL struct original o;
	int r;

	original_init(&o);
	r = state_open(&state, false, err) ?: original_open(&o, &state, what, err);
	if (r < 0)
		return r;
	if (!original_is_recorded(&o))
		return fail(err, EINVAL, "run %s was not recorded; run it again with --record",
			    o.run.id);
	o.ending = o.ending ?: json_pack("{ss}", "run", o.run.id);
	r = write_file(&o, &state, with_image, file, findings, err);
	if (r == 0)
		report(&o, file, findings, json);
	return r;
}

int cmd_export(int argc, char **argv)
{
	static const struct option table[] = {
		{ "no-image", no_argument, NULL, 'I' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	bool with_image = true, json = false;
	struct error err;

	for (int opt; (opt = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
		if (opt == 'h') {
			fputs(help, stdout);
			return 0;
		}
		if (opt != 'I' && opt != 'j')
			return command_bad_option("export", opt, argv);
		with_image &= opt != 'I';
		json |= opt == 'j';
	}
	if (argc - optind != 2)
		return command_misuse("export", "name a run, and the file to write");
	return command_conclude(export(argv[optind], argv[optind + 1], with_image, json, &err),
				&err);
}
