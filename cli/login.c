/*
 * agentrun login: runs the agent's own sign-in on the host, with an empty folder for its settings,
 * and keeps the tokens that it leaves there. The user's own sign-in is neither read nor changed.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/command.h"
#include "cli/pair/document.h"
#include "cli/pair/model.h"
#include "cli/pair/program.h"
#include "cli/pair/sign_in.h"
#include "overlay/git/locate.h"

#define SECONDS_MAX 100000000000 /* a later time is in milliseconds */

static bool forget;

static const struct command_option options[] = {
	{ "remove", NULL, "forget the sign-in", .flag = &forget },
	{ 0 },
};

/* It runs outside any sandbox, so a copy that an agent may have put in this project will not do. */
static int find_program(const struct agent *agent, char **path, struct error *err)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0), *home = realpath(getenv("HOME") ?: "/", NULL);
	AUTO_GIT_PLACE struct git_place place = { 0 };
	const char *project = cwd;

	if (cwd && git_place_around(&place, cwd) && place.work_tree &&
	    !path_below(home ?: "/", place.work_tree))
		project = place.work_tree;
	if (project && path_below(home ?: "/", project))
		project = NULL;
	program_narrow_path(project);
	return program_find_agent(agent, project, path, err);
}

static int run_sign_in(const struct agent *agent, char **extra, const char *folder,
		       struct error *err)
{
	AUTO_STRV struct strv argv = { 0 };
	char *program;
	pid_t pid;
	int r = find_program(agent, &program, err);

	if (r < 0)
		return r;
	strv_take(&argv, program);
	for (size_t i = 0; i < agent->login.arguments.n; i++)
		strv_push(&argv, agent->login.arguments.v[i]);
	while (*extra)
		strv_push(&argv, *extra++);
	for (size_t i = 0; i < agent->keys.n; i++)
		unsetenv(agent->keys.v[i]);
	if (setenv(agent->folder_variable, folder, 1) < 0)
		out_of_memory();
	/* Ctrl-C ends the agent, and we then remove its folder. */
	(void)signal(SIGINT, SIG_IGN);
	pid = subprocess_start(
		&(struct subprocess){ .argv = argv.v, .dir = folder, .death_signal = SIGTERM },
		err);
	if (pid < 0)
		return pid;
	if (subprocess_wait(pid) != 0)
		return fail(err, ECANCELED, "%s did not sign in; nothing has changed",
			    agent->title);
	return 0;
}

static json_int_t find_expiry(const struct agent_login *login, json_t *left, const char *token)
{
	json_int_t when = (json_int_t)json_number_value(document_get(left, login->expires ?: ""));

	return when > SECONDS_MAX ? when / 1000 : when ?: sign_in_expiry_of(token);
}

static int keep_tokens(const struct agent *agent, const char *folder, const char *path,
		       struct error *err)
{
	const struct agent_login *login = &agent->login;
	AUTO_FREE char *file = path_join(folder, login->file), *keys = agent_list_keys(agent);
	AUTO_JSON json_t *left = json_object(), *sign_in = NULL;
	AUTO_CLOSE int lock = -1;
	const char *token, *refresh_token;
	int r = document_merge(left, file, DOCUMENT_JSON, err);

	if (r < 0)
		return r;
	token = json_string_value(document_get(left, login->token));
	refresh_token = json_string_value(document_get(left, login->refresh_token));
	if (!token || !refresh_token)
		return fail(err, ENOKEY, "%s left no account's token; to use a key, export %s",
			    agent->title, keys);
	sign_in = json_pack("{si ss ss ss sI ss* ss ss}", "format", SIGN_IN_FORMAT, "agent",
			    agent->name, "token", token, "refresh_token", refresh_token, "expires",
			    find_expiry(login, left, token), "account",
			    json_string_value(document_get(left, login->account ?: "")),
			    "token_url", login->token_url, "client_id", login->client_id);
	lock = sign_in_lock(path, err);
	return lock < 0 ? lock : sign_in_save(path, sign_in, err);
}

static int sign_in(const struct agent *agent, char **extra, const char *path, struct error *err)
{
	AUTO_FREE char *folder = xasprintf("%s.XXXXXX", path);
	struct error ignored;
	int r;

	if (!mkdtemp(folder))
		return fail_errno(err, "cannot make %s", folder);
	r = run_sign_in(agent, extra, folder, err) ?: keep_tokens(agent, folder, path, err);
	(void)!tree_remove(AT_FDCWD, folder, &ignored);
	if (r == 0)
		say("signed in; the token stays outside the sandbox. Start with: agentrun pair %s",
		    agent->name);
	return r;
}

static int sign_out(const struct agent *agent, const char *path, struct error *err)
{
	AUTO_CLOSE int lock = sign_in_lock(path, err);

	if (lock < 0)
		return lock;
	if (unlink(path) < 0 && errno != ENOENT)
		return fail_errno(err, "cannot remove %s", path);
	say("agentrun holds no sign-in for %s now", agent->title);
	return 0;
}

static int login(struct invocation *call, struct error *err)
{
	AUTO_AGENT struct agent agent = { 0 };
	AUTO_FREE char *path = NULL, *keys = NULL;
	int r = agent_load(&agent, call->operands[0], err);

	if (r < 0)
		return r;
	if (!agent.login.arguments.n)
		return fail(err, ENOTSUP,
			    "%s has no sign-in that agentrun can keep outside; export %s, and "
			    "agentrun pair keeps that outside",
			    agent.title, *(keys = agent_list_keys(&agent)) ? keys : "its key");
	r = model_sign_in_path(&agent, &path, err);
	if (r < 0)
		return r;
	return forget ? sign_out(&agent, path, err) : sign_in(&agent, call->command, path, err);
}

const struct command cmd_login = {
	"login",
	"AGENT [-- ARGS...]",
	"Signs in to your Claude or ChatGPT account for agentrun pair, by the agent's own sign-in, which\n"
	"gets ARGS. The token is kept and renewed outside the sandbox.",
	login,
	{ 1, 1 },
	.options = options,
	.takes_command = COMMAND_AFTER_DASHES,
};
