/* agentrun replay */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy_options.h"
#include "cli/replay/bundle.h"
#include "cli/replay/handover.h"
#include "cli/replay/verdict.h"
#include "evidence/event.h"
#include "evidence/result.h"
#include "overlay/changes/run_files.h"
#include "policy/parse/quantity.h"
#include "store/image/image.h"

static char *shell[] = { "/bin/sh", "-c", "test -x /bin/bash && exec /bin/bash; exec /bin/sh",
			 NULL };

static struct {
	enum { SHELL_NO, SHELL_FIRST, SHELL_LAST, SHELL_AT_JOB } shell;
	uint64_t shell_job, pause_max_ms;
	bool live, json, quiet;
} settings = { .pause_max_ms = 2000 };

struct replay {
	char **command; /* or NULL */
	const struct state *state;
	struct original original;
	char id[RUN_ID_LEN + 1]; /* of the latest launch */
};

/* A word that names both a run and a file means the run. */
static int open_original(struct replay *r, const char *what, struct error *err)
{
	AUTO_CLOSE int fd = -1;
	struct run run = RUN_INIT;
	int code = run_find(&run, r->state, what, err);

	run_close(&run);
	if (code == 0 || (access(what, F_OK) < 0 && !strpbrk(what, "/.")))
		return original_open(&r->original, r->state, what, err);
	fd = open(what, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "%s is not a run, and cannot be opened", what);
	code = bundle_read(&r->original, r->state, fd, err);
	if (code < 0)
		error_prefix(err, "cannot replay %s", what);
	return code;
}

static bool is_mounted(const struct policy_files *files, const char *path)
{
	const struct policy_mounts *lists[] = { &files->read, &files->cache, &files->write };

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		for (size_t k = 0; k < lists[i]->n; k++)
			if (strcmp(lists[i]->v[k].inside, path) == 0)
				return true;
	return files->workspace.source && strcmp(files->workspace.inside, path) == 0;
}

static void say_what_is_lacking(const struct replay *r, const struct policy *policy)
{
	const struct original *o = &r->original;
	const json_t *mounts = json_object_get(o->recipe, "mounts");
	AUTO_STRV struct strv withheld = { 0 };

	for (size_t i = 0; i < json_array_size(mounts); i++) {
		AUTO_FREE char *path =
			json_to_exact(json_object_get(json_array_get(mounts, i), "path"));

		if (!is_mounted(&policy->files, path))
			say("the run had %s from its host; if it needs that, add --read 'DIR -> %s'",
			    path, path);
	}
	if (json_object_get(o->recipe, "root") && !policy->sandbox.root)
		say("the run's root was %s on its host, and this machine's system folders take its "
		    "place; --set sandbox.root=DIR names another",
		    json_get_text(o->recipe, "root", ""));
	if (settings.live)
		original_list_withheld(o, &withheld);
	for (size_t i = 0; i < withheld.n; i++)
		say("%s looked like a credential, and was not kept; --env passes it",
		    withheld.v[i]);
	if (o->from_bundle && settings.live && policy_flags_given.n == 0)
		say("a bundle's network rules do not apply live; give yours with -p or --allow");
	if (!original_is_recorded(o))
		say("the run had no --record: it starts from the files as they are now%s",
		    settings.live ? "" : ", and no request has an answer");
}

static bool shows_folder(const struct policy_mounts *list, const char *folder)
{
	for (size_t i = 0; i < list->n; i++)
		if (strcmp(list->v[i].source, list->v[i].inside) == 0 &&
		    path_below(folder, list->v[i].inside))
			return true;
	return false;
}

/*
 * A bundle's PATH names its author's folders, such as their ~/.local/bin. Those on the caller's
 * PATH that the caller's options bring in go at its end.
 */
static void extend_path(json_t *recipe, const struct policy_files *files)
{
	AUTO_FREE char *own = xstrdup(getenv("PATH") ?: "");
	AUTO_STRV struct strv env = { 0 };
	json_t *kept = json_object_get(recipe, "env");
	char *rest = own, *folder;

	json_to_strv(kept, &env);
	while ((folder = strsep(&rest, ":")) && strv_getenv(&env, "PATH")) {
		AUTO_FREE char *list = xasprintf(":%s:", strv_getenv(&env, "PATH"));
		AUTO_FREE char *entry = xasprintf(":%s:", folder);
		AUTO_FREE char *longer = xasprintf("%s%s", list + 1, folder);

		if (*folder == '/' && !strstr(list, entry) &&
		    (shows_folder(&files->read, folder) || shows_folder(&files->cache, folder)))
			strv_setenv(&env, "PATH", longer);
	}
	json_array_clear(kept);
	for (size_t i = 0; i < env.n; i++)
		json_array_append_new(kept, json_from_exact(env.v[i]));
}

static int check_image(const struct replay *r, const struct policy *policy, struct error *err)
{
	const char *digest = text_after(policy->sandbox.root ?: "", POLICY_IMAGE "sha256:");
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	const int found =
		digest ? image_open(&image, NULL, r->state->path, policy->sandbox.root, err) : 0;

	if (found != -ENOENT)
		return found;
	return fail(err, ENOENT,
		    "the run's image sha256:%s is not here; add it with agentrun image import, or "
		    "name another with --set sandbox.root=image:NAME",
		    digest);
}

/* Returns the launch's exit status. The recorded input is the agent's, unless @interactive. */
static int start(struct replay *r, char **command, bool interactive, bool with_jobs,
		 struct error *err)
{
	struct driver_settings driver = {
		.state = r->state,
		.original = &r->original,
		.flags = &policy_flags_given,
		.pause_max_ms = settings.pause_max_ms,
		.live = settings.live,
		.quiet = settings.quiet,
		.shell = settings.shell == SHELL_AT_JOB ? r->command ?: shell : NULL,
		.shell_job = settings.shell_job,
	};
	AUTO_POLICY struct policy *policy = NULL;
	int status =
		original_policy(&r->original, settings.live, &policy_flags_given, &policy, err);

	status = status ?: check_image(r, policy, err);
	if (status < 0)
		return status;
	if (r->original.from_bundle)
		extend_path(r->original.recipe, &policy->files);
	if (!settings.quiet)
		say_what_is_lacking(r, policy);
	driver.policy = policy;
	return handover_send(&(struct handover){ .original = &r->original,
						 .policy = policy,
						 .command = command,
						 .live = settings.live,
						 .interactive = interactive,
						 .quiet = settings.quiet,
						 .driver = with_jobs ? &driver : NULL,
						 .output = settings.json && !settings.shell ?
								   STDERR_FILENO :
								   STDOUT_FILENO },
			     r->id, err);
}

static int repeat(struct replay *r, char **command, struct error *err)
{
	const struct original *o = &r->original;
	const json_t *streams = json_object_get(o->summary, "recording");
	AUTO_STRV struct strv own = { 0 };

	json_to_strv(json_object_get(o->recipe, "command"), &own);
	if (!command && own.n == 0 && o->steps.n == 0)
		return fail(err, EINVAL,
			    "that sandbox had no command, and no job of it was recorded; "
			    "put a command after --, or use --shell");
	json_object_set_new(o->recipe, "joined",
			    json_boolean(json_is_true(json_object_get(streams, "joined"))));
	/* What is piped to this command is not meant for the agent. */
	return start(r, command ?: own.v,
		     json_is_true(json_object_get(streams, "terminal")) && isatty(STDIN_FILENO) &&
			     settings.shell != SHELL_AT_JOB,
		     !command && o->steps.n > 0, err);
}

/* Makes the workspace what the run with this id left of it. */
static int advance(struct replay *r, const char *id, struct error *err)
{
	struct original *o = &r->original;
	json_t *workspace = original_workspace(o);
	const char *digest = json_get_text(workspace, "digest", NULL);
	AUTO_CHANGES struct changes changes = CHANGES_INIT;
	AUTO_SNAPSHOT struct snapshot first = SNAPSHOT_INIT;
	struct snapshot last = SNAPSHOT_INIT;
	int code = run_changes_open(&changes, id, NULL, NULL, err);

	if (code == 0 && digest && !changes.layers.v[0].digest &&
	    (code = snapshot_open(&first, r->state->path, digest, err)) == 0) {
		free(changes.layers.v[0].source); /* the host's folder may have changed since */
		changes.layers.v[0].source = xstrdup(first.tree);
		changes.layers.v[0].digest = xstrdup(digest);
	}
	code = code ?: snapshot_commit(&last, r->state->path, NULL, &changes, err);
	if (code < 0)
		return code;
	ARRAY_PUSH(o->trees, o->n_trees, last);
	json_object_set_new(workspace, "digest", json_string(last.digest));
	json_object_del(o->recipe, "from");
	return 0;
}

static void warn_of_other_files(const struct replay *r)
{
	__attribute__((cleanup(run_close))) struct run run = RUN_INIT;
	AUTO_JSON json_t *verdict = NULL;
	struct error ignored;

	if (run_open(&run, r->state, r->id, &ignored) == 0 &&
	    verdict_build(&r->original, &run, true, &verdict, &ignored) == 0 &&
	    json_is_false(json_object_get(json_object_get(verdict, "files"), "same")))
		say("warning: the replay left other files than the run did, and the shell has the "
		    "replay's; without --shell, it says what differs");
}

/* For --shell=last, a run's own changes give its last files. A bundle has to be replayed first. */
static int open_shell(struct replay *r, struct error *err)
{
	const struct original *o = &r->original;
	const bool replays = o->from_bundle || json_object_get(o->recipe, "inherited");
	int code = 0;

	if (settings.shell == SHELL_AT_JOB && settings.shell_job > o->steps.n_jobs)
		return fail(err, EINVAL, "there is no job %ju: %zu were recorded",
			    (uintmax_t)settings.shell_job, o->steps.n_jobs);
	/* A harness's sandbox keeps its work all over its root, and often has no workspace. */
	if (settings.shell == SHELL_LAST && o->steps.n && !original_has_command(o) &&
	    (replays || !original_workspace(o))) {
		settings.shell = SHELL_AT_JOB;
		settings.shell_job = o->steps.n_jobs + 1;
	}
	if (settings.shell == SHELL_AT_JOB)
		return repeat(r, NULL, err);
	if (settings.shell == SHELL_LAST && replays)
		code = repeat(r, NULL, err);
	if (r->id[0])
		warn_of_other_files(r);
	if (settings.shell == SHELL_LAST && code >= 0)
		code = replays && !r->id[0] ? fail(err, ECANCELED, "the replay did not start") :
					      advance(r, replays ? r->id : o->run.id, err);
	return code < 0 ? code : start(r, r->command ?: shell, true, false, err);
}

static int repeat_and_compare(struct replay *r, struct error *err)
{
	__attribute__((cleanup(run_close))) struct run run = RUN_INIT;
	AUTO_JSON json_t *verdict = NULL, *result = NULL;
	int code = repeat(r, r->command, err);

	if (code < 0 || !r->id[0])
		return code;
	code = run_open(&run, r->state, r->id, err);
	code = code ?: run_load(&run, "result.json", RESULT_FORMAT, &result, err);
	if (code == 0 && event_is(result, "outcome", "error") &&
	    event_number(result, "exit_code") == STATUS_FAILED)
		return STATUS_FAILED;
	code = code ?: verdict_build(&r->original, &run, !r->command, &verdict, err);
	if (code < 0)
		return code;
	if (settings.json)
		command_print_json(verdict);
	else
		verdict_print(verdict);
	return !json_is_true(json_object_get(verdict, "same"));
}

/* Frees the snapshots that were unpacked from a bundle, if no run was started on them. */
static void discard_bundle(struct replay *r)
{
	size_t freed = 0;

	if (!r->original.from_bundle || r->original.n_trees == 0 || r->id[0])
		return;
	original_close(&r->original);
	(void)!snapshot_sweep(r->state->path, &freed, NULL);
}

static int replay(struct invocation *call, struct error *err)
{
	struct replay r = { *call->command ? call->command : NULL, &call->state, .id = "" };
	int code;

	if (settings.shell && settings.json)
		say("warning: --json has no effect, since --shell makes no comparison");
	original_init(&r.original);
	code = reserve_standard_fds(err) ?: state_open(&call->state, true, err);
	code = code ?: open_original(&r, call->operands[0], err);
	if (code == 0)
		code = settings.shell ? open_shell(&r, err) : repeat_and_compare(&r, err);
	discard_bundle(&r);
	original_close(&r.original);
	return code;
}

static int set_shell(const struct command_option *option, const char *value, struct error *err)
{
	settings.shell = value && strcmp(value, "last") == 0 ? SHELL_LAST : SHELL_FIRST;
	if (value && text_to_u64(value, UINT32_MAX, &settings.shell_job) && settings.shell_job)
		settings.shell = SHELL_AT_JOB;
	if (value && settings.shell == SHELL_FIRST && strcmp(value, "first") != 0)
		return command_misuse(err, "--shell takes first or last, or a job's number");
	return 0;
}

static int set_pause(const struct command_option *option, const char *value, struct error *err)
{
	if (quantity_parse_duration(value, &settings.pause_max_ms, err) < 0)
		return command_misuse(err, "--pause: %s", err->text);
	return 0;
}

static const struct command_option options[] = {
	{ "live", NULL, "use the real network", .flag = &settings.live },
	{ "shell", "[=first|last|JOB]", "open a shell at the start, at the end or before a job",
	  .set = set_shell },
	{ "pause", "DURATION", "the longest pause between jobs (default: 2s)", .set = set_pause },
	{ "json", NULL, "print the comparison; the agent's output goes to stderr",
	  .flag = &settings.json },
	{ "quiet", NULL, "print only the comparison", 'q', .flag = &settings.quiet },
	{ .include = policy_options },
	{ 0 },
};

const struct command cmd_replay = {
	"replay",
	"RUN|FILE [-- COMMAND...]",
	"Starts a run again from the same files, with no network, and serves what it recorded.\n"
	"FILE is from agentrun export. COMMAND takes the place of the run's own.",
	replay,
	.operands = { 1, 1 },
	.takes = "one run, or a file from agentrun export. A command goes after --, "
		 "and --shell=last is written with its =",
	.options = options,
	.takes_command = COMMAND_AFTER_DASHES,
	.notes =
		"A bundle gets no host path, secret, host command or network but by these options.\n"
		"Exit status: 0 if the replay is the same as the run; 1 if not; 125 if agentrun failed.",
};
