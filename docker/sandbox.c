#include "docker/sandbox.h"

#include <string.h>

#include "base/alloc.h"
#include "docker/fields.h"
#include "docker/resource.h"
#include "docker/streams.h"
#include "library/sandbox.h"
#include "protocol/run.h"

#define OPERATION_TIMEOUT_MS 20000

static bool has_ended(const struct container *c)
{
	return connection_await(agentrun_fd(c->sandbox), 0, NULL) == 0;
}

int sandbox_explain_ending(struct container *c, struct error *err)
{
	AUTO_RESULT struct agentrun_result result = { 0 };
	AUTO_JSON json_t *facts = UNLOCKED(agentrun_wait(c->sandbox, -1, &result, NULL)) == 0 ?
					  json_loads(result.json, 0, NULL) :
					  NULL;

	return fail(err, EBUSY, "run %s has ended, and the container's files with it: %s",
		    agentrun_id(c->sandbox), field_text(facts, "message"));
}

/* One that fails a check is ended before anything has run in it. */
static int adopt(struct container *c, struct agentrun_sandbox *sandbox, struct error *err)
{
	int r = 0;

	c->sandbox = sandbox;
	sandbox->hides_secrets = true;
	FOR_RESOURCES_WITH(launched, each)
		r = r ?: (*each)->launched(c, err);
	if (r < 0) {
		c->sandbox = NULL;
		(void)UNLOCKED(agentrun_stop(sandbox, 0, NULL) ?:
				       agentrun_wait(sandbox, -1, NULL, NULL));
		agentrun_close(sandbox);
	}
	return r;
}

int sandbox_launch(struct container *c, struct error *err)
{
	struct agentrun_options options = { sizeof(options), .program = engine.program };
	AUTO_STRV struct strv flags = { 0 };
	struct agentrun_sandbox *sandbox = NULL;
	int r = 0;

	if (c->removing || engine.ending)
		return fail(err, EBUSY, "container is marked for removal and cannot be started");
	if (c->sandbox)
		return has_ended(c) ? sandbox_explain_ending(c, err) : 0;
	strv_take(&flags, xasprintf("--policy=%s", engine.policy_file));
	strv_take(&flags, xasprintf("--group=%s", engine.group));
	strv_take(&flags, xasprintf("--name=%s", c->run_name));
	strv_take(&flags, xasprintf("--set=sandbox.root=%s", c->image));
	strv_take(&flags,
		  xasprintf("--set=sandbox.hostname=%s", field_text(c->config, "Hostname")));
	strv_push(&flags, "--set=sandbox.cwd=/");
	for (size_t i = 0; i < engine.run_flags.n; i++)
		strv_push(&flags, engine.run_flags.v[i]);
	FOR_RESOURCES_WITH(launch, each)
		r = r ?: (*each)->launch(c, &flags, err);
	options.options = (const char *const *)flags.v;
	r = r ?: UNLOCKED(agentrun_spawn(&options, &sandbox, as_public(err)));
	return r ?: adopt(c, sandbox, err);
}

int sandbox_prepare(struct container *c, const char *user, int *status, struct error *err)
{
	const struct agentrun_command command = {
		sizeof(command), (const char *[]){ container_folder(c), c->argv.v[0], user, NULL },
		(const char *const *)c->env.v, .timeout_ms = OPERATION_TIMEOUT_MS
	};
	AUTO_RESULT struct agentrun_result result = { 0 };
	const int r = container_operate(c, "prepare", &command, &result, err);

	if (r < 0 || result.exit_code == 0)
		return r;
	if (strcmp(result.err, "command") != 0)
		return start_failure(result.err,
				     strcmp(result.err, "user") == 0 ? user : container_folder(c),
				     result.exit_code, err);
	*status = result.exit_code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
	return start_failure(result.err, c->argv.v[0], result.exit_code, err);
}

void sandbox_kill_all(struct container *c)
{
	const struct agentrun_command command = { sizeof(command), (const char *[]){ "all", NULL },
						  .timeout_ms = OPERATION_TIMEOUT_MS };
	AUTO_RESULT struct agentrun_result result = { 0 };

	if (container_operate(c, "kill", &command, &result, NULL) < 0 || result.exit_code != 0)
		(void)UNLOCKED(agentrun_stop(c->sandbox, 0, NULL));
}
