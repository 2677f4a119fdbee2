#include "launcher/launch.h"

#include <signal.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "launcher/control/control.h"
#include "launcher/credentials/credentials.h"
#include "launcher/doctor/doctor.h"
#include "launcher/limits/model_usage.h"
#include "launcher/replay/recipe.h"
#include "launcher/runtime/builder.h"
#include "launcher/runtime/environment.h"
#include "launcher/streams/detach.h"
#include "launcher/streams/signals.h"
#include "launcher/streams/streams.h"
#include "launcher/supervisor.h"
#include "launcher/workspace.h"
#include "netns/netns.h"
#include "overlay/trust/trust.h"

void launch_record(struct launch *l, json_t *event)
{
	summary_add(l->summary, event);
	recording_see_event(l, event);
	record_add(l->record, event);
	json_decref(event);
}

void launch_set_outcome(struct launch *l, enum outcome outcome, const char *reason,
			const char *message)
{
	l->result.outcome = outcome;
	l->result.reason = reason;
	l->result.exit_code = 0;
	l->result.message = message ? l->message.text : NULL;
	if (message)
		(void)fail(&l->message, 0, "%s", message);
}

static int reserve_streams(struct launch *l, struct error *err)
{
	return streams_reserve(err);
}

static int open_result_copy(struct launch *l, struct error *err)
{
	const char *path = l->options->result_file;

	return path ? result_copy_open(&l->result_copy, path, err) : 0;
}

static int resolve_policy(struct launch *l, struct error *err)
{
	const struct replay_request *replay_request = l->options->replay_request;
	int r = replay_request ? 0 :
				 policy_flags_resolve(&l->options->policy, NULL, &l->policy, err);

	if (r < 0)
		return r;
	if (replay_request)
		l->policy = policy_hold(replay_request->policy);
	l->policy->records_or_replays =
		l->options->record || (replay_request && replay_request->files);
	policy_egress_hash(l->policy, l->egress_hash);
	l->result.egress_hash = l->egress_hash;
	model_usage_see_policy(l, l->policy);
	return profile_load(l->policy->sandbox.seccomp, &l->profile, err);
}

static int find_account(struct launch *l, struct error *err)
{
	int r = account_get(&l->account, err);

	if (r == 0 && l->policy->sandbox.user == SANDBOX_USER_ROOT)
		account_make_root(&l->account);
	if (r == 0)
		recipe_restore_account(l);
	return r;
}

static int read_secrets(struct launch *l, struct error *err)
{
	return credentials_open(l, &l->credentials, err);
}

static int start_router(struct launch *l, struct error *err)
{
	int r = router_start(&l->account, policy_opens_tls(l->policy), l->recording, &l->router,
			     err);

	l->blame_machine = r < 0;
	return r;
}

/* Unless it needs a recording's files, or would hold the stderr of a caller that is to leave. */
static int start_router_early(struct launch *l, struct error *err)
{
	return l->policy->records_or_replays || l->options->detached ? 0 : start_router(l, err);
}

static int start_router_late(struct launch *l, struct error *err)
{
	return l->router.pid ? 0 : start_router(l, err);
}

static int create_run(struct launch *l, struct error *err)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0), *policy = policy_format(l->policy);
	const struct run_request request = { .command = l->options->command,
					     .cwd = cwd,
					     .name = l->options->name,
					     .group = l->options->group,
					     .policy = policy };
	int r;

	if (!cwd)
		return fail_errno(err, "cannot find the working directory");
	r = state_open(&l->state, true, err);
	if (r == 0)
		r = run_create(&l->run, &l->state, &request, err);
	if (r < 0)
		return r;
	l->result.run = l->run.id;
	r = record_open(&l->record, &l->run, err);
	return r ?: signer_open(&l->result.signer, &l->state, &l->run, err);
}

static int plan_files(struct launch *l, struct error *err)
{
	const struct root_request request = { .policy = l->policy,
					      .account = &l->account,
					      .state_dir = l->state.path,
					      .run_dir = l->run.path,
					      .from = l->earlier,
					      .keep_caches = l->options->keep_caches,
					      .permits_mounts = l->profile.permits_mounts,
					      .secrets = credentials_files(l->credentials),
					      .resolver = NETNS_RESOLVER,
					      .hostname = SANDBOX_HOSTNAME };
	int r = root_plan(&request, &l->root, err);

	l->blame_machine = r < 0 && l->account.reserved; /* an idmap takes a user namespace */
	if (r < 0 && l->earlier && strcmp(l->options->from, "last") == 0)
		return fail(err, -r, "%s; `last` is now this run, so try again with --from %s",
			    err->text, json_get_text(l->result.extra, "from", ""));
	if (r < 0)
		return r;
	environment_build(&l->env, l->policy, &l->account, l->root, l->run.id);
	recipe_restore_environment(l);
	trust_set_variables(l->policy, &l->env);
	credentials_clean_environment(l->credentials, &l->env);
	return 0;
}

static int (*const preparations[])(struct launch *l, struct error *err) = {
	reserve_streams,  /* before any file is opened */
	open_result_copy, /* next, so that every later failure is reported there */
	resolve_policy,	    find_account,   read_secrets, workspace_open_earlier,
	start_router_early, /* loads on another core during the next steps */
	create_run,	    detach_streams, plan_files,	  recipe_write,
	start_router_late,
};

static void finish_record(struct launch *l)
{
	const struct result *result = &l->result;
	struct error err;

	if (!l->record)
		return;
	launch_record(l, json_pack("{ss ss si ss* so*}", "event", "exit", "outcome",
				   outcome_name(result->outcome), "exit_code",
				   result_exit_status(result), "reason", result->reason, "message",
				   result->message ? json_from_text(result->message) : NULL));
	if (record_flush(l->record, &err) < 0)
		launch_set_outcome(l, OUTCOME_ERROR, NULL, err.text);
	l->result.record = record_head(l->record);
}

static int finish(struct launch *l)
{
	int64_t changed = workspace_finish(l);
	struct error err;

	detach_restore_errors();
	finish_record(l);
	recording_finish(l);
	l->result.denials = summary_denials(l->summary);
	clock_gettime(CLOCK_REALTIME, &l->result.ended);
	if (result_write(&l->result, l->result.run ? &l->run : NULL, l->result_copy, &err) < 0) {
		if (l->result.outcome == OUTCOME_ERROR)
			say("%s", l->message.text);
		launch_set_outcome(l, OUTCOME_ERROR, NULL, err.text);
	}

	control_finish(l);

	/* The result is safe, and standard error may never take these lines. */
	signals_release();
	if (!l->options->quiet && l->result.wall_ms > 0)
		summary_print(l->summary, &l->result, changed, stderr);
	else if (l->result.outcome == OUTCOME_ERROR)
		say("%s", l->message.text);
	workspace_advise(l, changed);
	recording_advise(l);
	if (l->blame_machine)
		doctor_explain();
	return result_exit_status(&l->result);
}

static void release(struct launch *l)
{
	router_end(&l->router);
	json_decref(l->result.limits);
	json_decref(l->result.extra);
	json_decref(l->check);
	json_decref(l->attestation);
	signer_close(l->result.signer);
	result_copy_close(l->result_copy);
	recording_free(l->recording);
	summary_free(l->summary);
	strv_free(&l->env);
	credentials_free(l->credentials);
	if (l->root)
		root_free(l->root);
	record_close(l->record);
	workspace_release(l);
	run_close(&l->run);
	state_close(&l->state);
	profile_free(&l->profile);
	account_free(&l->account);
	policy_free(l->policy);
}

int launch(const struct launch_options *options)
{
	struct launch l = { .options = options,
			    .state = STATE_INIT,
			    .run = RUN_INIT,
			    .router = ROUTER_PROCESS_INIT };
	struct error err;
	int r = 0;

	signals_prepare();
	clock_gettime(CLOCK_REALTIME, &l.result.started);
	l.summary = summary_new();
	l.result.extra = json_object();
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(preparations); i++)
		r = preparations[i](&l, &err);
	if (r == 0)
		supervise(&l);
	else
		launch_set_outcome(&l, OUTCOME_ERROR, NULL, err.text);
	r = finish(&l);
	release(&l);
	return r;
}
