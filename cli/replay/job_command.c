#include "cli/replay/job_command.h"

#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "evidence/event.h"

static void load_variables(struct strv *env, const struct steps *steps, size_t job,
			   const struct policy *policy)
{
	AUTO_STRV struct strv all = { 0 };

	steps_select(steps, job, JOB_VARIABLE, &all);
	for (size_t i = 0; i < all.n; i++) {
		AUTO_FREE char *name = xstrndup(all.v[i], strcspn(all.v[i], "="));

		/* Without its "=", `exec --env` would take the value from the host. */
		if (strchr(all.v[i], '=') && !strv_contains(&policy->env.pass, name) &&
		    !strv_getenv(&policy->env.set, name))
			strv_push(env, all.v[i]);
	}
}

static bool has(const json_t *fields, const char *key)
{
	return json_is_true(json_object_get(fields, key));
}

void job_command_load(struct job_command *c, const struct steps *steps, size_t job,
		      const struct policy *policy)
{
	c->fields = step_fields(&steps->v[steps->jobs[job].first]);
	steps_select(steps, job, JOB_ARGUMENT, &c->argv);
	steps_select(steps, job, JOB_DIRECTORY, &c->cwd);
	steps_select(steps, job, JOB_USER, &c->user);
	load_variables(&c->env, steps, job, policy);
	c->command = (struct agentrun_command){
		.size = sizeof(c->command),
		.argv = (const char *const *)c->argv.v,
		.env = (const char *const *)c->env.v,
		.cwd = c->cwd.n ? c->cwd.v[0] : NULL,
		.user = c->user.n ? c->user.v[0] : NULL,
		.timeout_ms = event_number(c->fields, "timeout_ms"),
		.flags = (event_number(c->fields, "streams") & 1 ? AGENTRUN_STDIN : 0) |
			 (has(c->fields, "joined") ? AGENTRUN_MERGE_OUTPUT : 0) |
			 (has(c->fields, "terminal") ? AGENTRUN_TERMINAL : 0),
		.rows = (unsigned short)event_number(c->fields, "rows"),
		.columns = (unsigned short)event_number(c->fields, "columns"),
	};
}

void job_command_free(struct job_command *c)
{
	json_decref(c->fields);
	strv_free(&c->argv);
	strv_free(&c->env);
	strv_free(&c->cwd);
	strv_free(&c->user);
}

static void add_flags(struct strv *argv, const char *flag, const struct strv *values)
{
	for (size_t i = 0; i < values->n; i++)
		strv_take(argv, xasprintf("--%s=%s", flag, values->v[i]));
}

int job_command_shell(const struct steps *steps, size_t job, const struct policy *policy,
		      const char *id, char **shell, struct error *err)
{
	AUTO_JSON json_t *ending = steps_exit_of(steps, job);
	AUTO_JOB_COMMAND struct job_command c = { 0 };
	AUTO_STRV struct strv argv = { 0 };
	char *program;
	int r = install_path("bin/agentrun", &program, err);

	if (r < 0)
		return r;
	if (job < steps->n_jobs)
		job_command_load(&c, steps, job, policy);
	strv_take(&argv, program);
	strv_push(&argv, "exec");
	strv_push(&argv, id);
	add_flags(&argv, "env", &c.env);
	if (!event_is(ending, "reason", "cwd"))
		add_flags(&argv, "cwd", &c.cwd);
	if (!event_is(ending, "reason", "user"))
		add_flags(&argv, "user", &c.user);
	if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
		strv_push(&argv, "--tty");
	strv_push(&argv, "--");
	while (*shell)
		strv_push(&argv, *shell++);
	r = subprocess_start(&(struct subprocess){ .argv = argv.v }, err);
	if (r < 0)
		return r;
	r = subprocess_wait(r);
	return WIFEXITED(r) ? WEXITSTATUS(r) : 128 + WTERMSIG(r);
}
