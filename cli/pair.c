/* agentrun pair: makes a policy for daily work with an agent, and becomes `agentrun run`. */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/path.h"
#include "base/script.h"
#include "cli/pair/git.h"
#include "cli/pair/model.h"
#include "cli/pair/opening.h"
#include "cli/pair/packages.h"
#include "cli/pair/program.h"
#include "cli/pair/project_settings.h"
#include "cli/pair/settings.h"
#include "cli/pair/user.h"
#include "cli/policy_options.h"
#include "cli/run_options.h"
#include "overlay/git/locate.h"
#include "policy/parse/syntax.h"

static bool show_policy;

static const struct command_option options[] = {
	{ .include = run_options },
	{ "show-policy", NULL, "print the policy, and start nothing", .flag = &show_policy },
	{ 0 },
};

/* Git does not work in a part of a repository, so the workspace is the whole, short of HOME. */
static void choose_workspace(struct session *s)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0), *home = realpath(user_variable("HOME") ?: "/", NULL);
	AUTO_GIT_PLACE struct git_place place = { 0 };
	AUTO_FREE char *top = NULL, *here = NULL;

	if (!cwd || !git_place_around(&place, cwd) || !place.work_tree ||
	    !*(path_below(cwd, place.work_tree) ?: "") || path_below(home ?: "/", place.work_tree))
		return;
	for (size_t i = 0; i < policy_flags_given.n; i++)
		if (strcasestr(policy_flags_given.v[i].arg, "files.workspace"))
			return;
	session_add(s, "files", "workspace", "%s", top = syntax_quote(place.work_tree));
	session_add(s, "sandbox", "cwd", "%s", here = syntax_quote(cwd));
}

static int add_program(struct session *s, const char *word, bool is_agent, struct error *err)
{
	AUTO_FREE char *path = NULL;

	if (s->resolved->sandbox.root) { /* the host's programs would not run there */
		strv_push(&s->command, is_agent ? s->agent.program : word);
		return 0;
	}
	if (is_agent && program_find_agent(&s->agent, session_project(s), &path, err) < 0 &&
	    !(path = program_on_path(s->agent.program, NULL)))
		return -ENOENT;
	if (!is_agent)
		path = *word == '/'	 ? xstrdup(word) :
		       strchr(word, '/') ? NULL :
					   program_on_path(word, NULL);
	strv_take(&s->command,
		  path && script_is_program(path) ? program_bring_in(s, path) : xstrdup(word));
	return 0;
}

static int prepare(struct session *s, char **words, bool is_agent, struct error *err)
{
	AUTO_FREE char *home =
		xasprintf(is_agent ? "%s" : AGENT_ANY_COMMAND "-%s", basename(*words));
	int r = agent_load(&s->agent, is_agent ? *words : AGENT_ANY_COMMAND, err);

	r = r ?: model_choose(s, err);
	session_add(s, "policy", "extends", "pair");
	choose_workspace(s);
	r = r ?: session_resolve(s, err);
	r = r ?: session_open_home(s, home, err);
	r = r ?: add_program(s, *words, is_agent, err);
	r = r ?: model_check(s, err);
	r = r ?: settings_bring_in(s, err);
	r = r ?: git_bring_in(s, err);
	r = r ?: packages_bring_in(s, err);
	while (*++words)
		strv_push(&s->command, *words);
	return r ?: session_resolve(s, err);
}

static int become_run(const struct session *s, struct error *err)
{
	AUTO_FREE char *program = NULL, *policy = NULL;
	AUTO_STRV struct strv argv = { 0 };
	int r = install_path("bin/agentrun", &program, err);

	if (r < 0 || (r = session_policy_file(s, &policy, err)) < 0)
		return r;
	strv_push(&argv, "agentrun");
	strv_push(&argv, "run");
	strv_take(&argv, xasprintf("--policy=%s", policy));
	run_options_to_words(&argv);
	strv_push(&argv, "--");
	for (size_t i = 0; i < s->command.n; i++)
		strv_push(&argv, s->command.v[i]);
	execv(program, argv.v);
	return fail_errno(err, "cannot execute %s", program);
}

static int pair(struct invocation *call, struct error *err)
{
	__attribute__((cleanup(session_free))) struct session s = { 0 };
	AUTO_FREE char *text = NULL;
	int r;

	if (!*call->command)
		return command_misuse(err,
				      "name an agent, such as claude, or put a command after --");
	r = prepare(&s, call->command, strcmp(call->command[-1], "--") != 0, err);
	if (r < 0)
		return r;
	if (show_policy) {
		printf("%s", text = policy_format(s.resolved));
		return 0;
	}
	if (!run_options_given.quiet)
		opening_print(&s);
	session_clear_mount_points(&s);
	project_settings_complete(&s);
	return become_run(&s, err);
}

const struct command cmd_pair = {
	"pair",
	"AGENT [ARGS...]\n-- COMMAND...",
	"Runs a coding agent for daily work: claude, codex, gemini, opencode or aider. Its edits reach\n"
	"this project at once and can be undone. It reaches its model and your package indexes, asks\n"
	"you about other hosts, holds no key, and has no time limit.",
	pair,
	.options = options,
	.takes_command = COMMAND_AFTER_OPERANDS,
	.notes =
		"Here --timeout is none by default. --from, --record and --rm need --set files.live=no.",
};
