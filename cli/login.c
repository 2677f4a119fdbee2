/*
 * agentrun login: runs the agent's own sign-in on the host, with an empty folder for its settings,
 * and keeps the tokens that it leaves there. The user's own sign-in is neither read nor changed.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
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
#include "cli/pair/user.h"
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

static void set_environment(const struct agent *agent, const char *folder)
{
	const struct agent_login *login = &agent->login;
	int r = 0;

	for (size_t i = 0; i < agent->keys.n; i++)
		unsetenv(agent->keys.v[i]);
	for (size_t i = 0; i < login->set.n; i++) {
		AUTO_FREE char *entry = user_expand(login->set.v[i], "${");
		char *value = entry;
		const char *name = strsep(&value, "=");

		r |= setenv(name, value ?: "", 0);
	}
	for (size_t i = 0; i < login->variables.n; i++)
		r |= setenv(login->variables.v[i], folder, 1);
	if (agent->folder_variable)
		r |= setenv(agent->folder_variable, folder, 1);
	if (r < 0 && errno == ENOMEM)
		out_of_memory();
}

static int write_settings(const struct agent_login *login, const char *folder, struct error *err)
{
	AUTO_FREE char *path = path_join(folder, login->settings_file ?: "");
	AUTO_FREE char *parent = path_folder(path);

	if (login->settings_file && login->settings &&
	    (make_folders(parent) < 0 ||
	     write_new(AT_FDCWD, path, 0600, login->settings, strlen(login->settings)) < 0))
		return fail_errno(err, "cannot write %s", path);
	return 0;
}

static int run_sign_in(const struct agent *agent, const char *program, char **extra,
		       const char *folder, struct error *err)
{
	AUTO_STRV struct strv argv = { 0 };
	pid_t pid;
	int r = write_settings(&agent->login, folder, err);

	if (r < 0)
		return r;
	strv_push(&argv, program);
	for (size_t i = 0; i < agent->login.arguments.n; i++)
		strv_push(&argv, agent->login.arguments.v[i]);
	while (*extra)
		strv_push(&argv, *extra++);
	set_environment(agent, folder);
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

static json_int_t find_expiry(const struct agent_account *account, json_t *left, const char *token)
{
	json_int_t when = (json_int_t)json_number_value(document_get(left, account->expires ?: ""));

	return when > SECONDS_MAX ? when / 1000 : when ?: sign_in_expiry_of(token);
}

/* NULL if the agent left nothing for this account. A file of variables has them in quotes. */
static json_t *find_sign_in(const struct agent *agent, const struct agent_account *account,
			    json_t *left)
{
	const char *text = json_string_value(document_get(left, account->token)) ?: "";
	AUTO_FREE char *token =
		xstrndup(text + (*text == '"'), strcspn(text + (*text == '"'), "\""));
	json_t *refresh_token = document_get(left, account->refresh_token ?: "");

	if (!*token || (account->refresh_token && !json_is_string(refresh_token)))
		return NULL;
	if (!account->refresh_token)
		return json_pack("{si ss ss}", "format", SIGN_IN_FORMAT, "agent", agent->name,
				 "token", token);
	return json_pack("{si ss ss sO sI ss* ss ss}", "format", SIGN_IN_FORMAT, "agent",
			 agent->name, "token", token, "refresh_token", refresh_token, "expires",
			 find_expiry(account, left, token), "account",
			 json_string_value(document_get(left, account->account ?: "")), "token_url",
			 account->token_url, "client_id", account->client_id);
}

/* An installed program's client secret is in every copy of it, and so we need ship none. */
static int add_client_secret(json_t *sign_in, const char *name, const char *program,
			     struct error *err)
{
	AUTO_FREE char *secret = name ? program_read_constant(program, name) : NULL;

	if (name && !secret)
		return fail(
			err, ENOKEY,
			"the token could not be renewed, since no script beside %s sets %s; install the agent with npm, or use a key",
			program, name);
	if (secret)
		json_object_set_new(sign_in, "client_secret", json_from_text(secret));
	return 0;
}

/* Forgets them all, or else the others for the same service as `newest`. */
static int remove_sign_ins(const struct agent *agent, const struct agent_account *newest,
			   struct error *err)
{
	for (const struct agent_account *a = agent->accounts;
	     a < agent->accounts + agent->n_accounts; a++) {
		AUTO_FREE char *path = NULL;

		if (newest && (a == newest || !strv_contains(&a->service, newest->service.v[0])))
			continue;
		if (model_sign_in_path(agent, a, &path, err) < 0)
			return -EIO;
		if (unlink(path) < 0 && errno != ENOENT)
			return fail_errno(err, "cannot remove %s", path);
	}
	return 0;
}

static int explain_nothing(const struct agent *agent, struct error *err)
{
	AUTO_FREE char *keys = agent_list_keys(agent);
	AUTO_BUF struct buf names = { 0 };

	for (size_t i = 0; i < agent->n_accounts; i++)
		if (agent->accounts[i].name)
			buf_printf(&names, "%s%s", names.len ? ", " : " for ",
				   agent->accounts[i].name);
	return fail(err, ENOKEY, "%s left no account's token%s; to use a key, export %s",
		    agent->title, buf_str(&names), keys);
}

static int keep_tokens(const struct agent *agent, const char *program, const char *folder,
		       struct error *err)
{
	AUTO_FREE char *file = path_join(folder, agent->login.file);
	AUTO_JSON json_t *left = json_object();
	AUTO_CLOSE int lock = sign_in_lock(folder, err);
	int r = lock < 0 ?
			lock :
			document_merge(left, file,
				       text_ends_with(file, ".env") ? DOCUMENT_INI : DOCUMENT_JSON,
				       err);

	for (size_t i = 0; r == 0 && i < agent->n_accounts; i++) {
		const struct agent_account *account = &agent->accounts[i];
		AUTO_JSON json_t *sign_in = find_sign_in(agent, account, left);
		AUTO_FREE char *path = NULL;

		if (!sign_in)
			continue;
		r = add_client_secret(sign_in, account->client_secret_in, program, err);
		r = r ?: model_sign_in_path(agent, account, &path, err);
		r = r ?: sign_in_save(path, sign_in, err);
		return r ?: remove_sign_ins(agent, account, err);
	}
	return r ?: explain_nothing(agent, err);
}

static int sign_in(const struct agent *agent, char **extra, const char *path, struct error *err)
{
	AUTO_FREE char *folder = xasprintf("%s.XXXXXX", path), *program = NULL;
	struct error ignored;
	int r = find_program(agent, &program, err);

	if (r < 0)
		return r;
	if (!mkdtemp(folder))
		return fail_errno(err, "cannot make %s", folder);
	r = run_sign_in(agent, program, extra, folder, err) ?:
		    keep_tokens(agent, program, folder, err);
	(void)!tree_remove(AT_FDCWD, folder, &ignored);
	if (r == 0)
		say("signed in; the token stays outside the sandbox. Start with: agentrun pair %s",
		    agent->name);
	return r;
}

static int sign_out(const struct agent *agent, const char *path, struct error *err)
{
	AUTO_CLOSE int lock = sign_in_lock(path, err);
	const int r = lock < 0 ? lock : remove_sign_ins(agent, NULL, err);

	if (r == 0)
		say("agentrun holds no sign-in for %s now", agent->title);
	return r;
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
	r = model_sign_in_path(&agent, agent.accounts, &path, err);
	if (r < 0)
		return r;
	return forget ? sign_out(&agent, path, err) : sign_in(&agent, call->command, path, err);
}

const struct command cmd_login = {
	"login",
	"AGENT [-- ARGS...]",
	"Signs in to your account for agentrun pair, by the agent's own sign-in, which gets ARGS. The\n"
	"token or key is kept and renewed outside the sandbox.",
	login,
	{ 1, 1 },
	.options = options,
	.takes_command = COMMAND_AFTER_DASHES,
};
