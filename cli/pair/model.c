#include "cli/pair/model.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "cli/pair/sign_in.h"
#include "cli/pair/user.h"
#include "evidence/runs.h"
#include "policy/parse/syntax.h"

int model_sign_in_path(const struct agent *agent, const struct agent_account *account, char **path,
		       struct error *err)
{
	struct state state = STATE_INIT;
	int r = state_open(&state, true, err);

	if (r == 0 && mkdirat(state.fd, SIGN_IN_FOLDER, 0700) < 0 && errno != EEXIST)
		r = fail_errno(err, "cannot make %s/" SIGN_IN_FOLDER, state.path);
	if (r == 0)
		*path = xasprintf("%s/" SIGN_IN_FOLDER "/%s%s%s.json", state.path, agent->name,
				  account->name ? "." : "", account->name ?: "");
	state_close(&state);
	return r;
}

/* A launch hides what a secret's command says, so an expired token is first renewed aloud. */
static int renew_aloud(char *program, char *path, struct error *err)
{
	pid_t pid = subprocess_start(
		&(struct subprocess){ .argv = (char *[]){ program, path, NULL },
				      SUBPROCESS_FDS(DEV_NULL, DEV_NULL, STDERR_FILENO) },
		err);

	if (pid < 0)
		return pid;
	return subprocess_wait(pid) == 0 ? 0 : fail(err, EACCES, "cannot renew the sign-in");
}

static int use_sign_in(struct session *s, const struct agent_account *login, char *path,
		       const json_t *sign_in, struct error *err)
{
	const char *account = json_get_text(sign_in, "account", NULL);
	AUTO_FREE char *program = NULL;
	AUTO_FREE char *word = NULL, *file = text_shell_quote(path), *command = NULL,
		       *quoted = NULL;
	int r = install_path(INSTALL_LIBEXEC "agentrun-token", &program, err);

	if (r == 0 && sign_in_ends_by(sign_in, time(NULL)))
		r = renew_aloud(program, path, err);
	if (r < 0)
		return r;
	command = xasprintf("cmd:%s %s", word = text_shell_quote(program), file);
	session_add(s, "policy", "extends", "%s", login->policy);
	quoted = syntax_quote(command);
	for (size_t i = 0; i < login->service.n; i++) {
		AUTO_FREE char *section = xasprintf("service %s", login->service.v[i]);

		session_add(s, section, "secret", "%s", quoted);
		if (account && login->account_header && !strchr(account, '\n'))
			session_add(s, section, "header", "%s: %s", login->account_header, account);
	}
	s->signed_in = true;
	return 0;
}

int model_choose(struct session *s, struct error *err)
{
	session_add(s, "policy", "extends", "%s", s->agent.policy);
	for (size_t i = 0; i < s->agent.n_accounts; i++) {
		const struct agent_account *account = &s->agent.accounts[i];
		AUTO_JSON json_t *sign_in = NULL;
		AUTO_FREE char *path = NULL;
		int r = model_sign_in_path(&s->agent, account, &path, err);

		r = r ?: sign_in_load(path, &sign_in, err);
		if (r != -ENOENT && (r = r ?: use_sign_in(s, account, path, sign_in, err)) < 0)
			return r;
	}
	return 0;
}

int model_check(const struct session *s, struct error *err)
{
	const struct services *services = &s->resolved->services;
	AUTO_FREE char *keys = agent_list_keys(&s->agent);
	bool has_model = false;

	for (size_t i = 0; i < services->n; i++) {
		const struct service *service = services->v[i];

		has_model |= model_is_service(service) && (service->secret.kind != SECRET_ENV ||
							   user_variable(service->secret.source));
	}
	if (has_model || !s->agent.keys.n)
		return 0;
	if (s->agent.login.arguments.n)
		return fail(
			err, ENOKEY,
			"%s needs a way to its model: run agentrun login %s, or export %s, or add a "
			"policy such as -p ollama",
			s->agent.title, s->agent.name, keys);
	return fail(err, ENOKEY,
		    "%s needs a way to its model: export %s, or add a policy such as -p ollama",
		    s->agent.title, keys);
}
