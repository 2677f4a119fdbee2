#include "launcher/launch.h"

#include <signal.h>
#include <string.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/agent/detach.h"
#include "launcher/agent/environment.h"
#include "launcher/agent/signals.h"
#include "launcher/ask/saved.h"
#include "launcher/control/control.h"
#include "launcher/control/phases.h"
#include "launcher/credentials/credentials.h"
#include "launcher/devices/devices.h"
#include "launcher/doctor/doctor.h"
#include "launcher/limits/model_usage.h"
#include "launcher/replay/recipe.h"
#include "launcher/runtime/builder.h"
#include "launcher/runtime/gvisor.h"
#include "launcher/streams/streams.h"
#include "launcher/workspace.h"
#include "netns/netns.h"
#include "overlay/trust/trust.h"
#include "policy/warnings.h"

struct launch {
	struct launch_plan plan;
	const struct runtime *runtime;
	struct result result;
	struct result_copy *result_copy;
	struct record *record;
	struct summary *summary;
	struct workspace workspace;
	struct devices devices;
	bool blame_machine; /* set-up failed in a way that the doctor may be able to explain */
};

#define PART(name) extern const struct supervisor_part name##_part;
#include "launcher/parts.def"
#undef PART

static const struct supervisor_part *const parts[] = {
#define PART(name) &name##_part,
#include "launcher/parts.def"
	NULL,
};

static int open_signer(struct supervisor *s, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(s);

	return signer_open(&supervisor_result(s)->signer, &plan->state, &plan->run, err);
}

const struct supervisor_part signer_part = { .start = open_signer };

static int reserve_streams(struct launch *l, struct error *err)
{
	return reserve_standard_fds(err);
}

static int open_result_copy(struct launch *l, struct error *err)
{
	const char *path = l->plan.options->result_file;

	return path ? result_copy_open(&l->result_copy, path, err) : 0;
}

static int resolve_policy(struct launch *l, struct error *err)
{
	const struct replay_request *replay = l->plan.options->replay_request;
	const struct fork_request *fork = l->plan.options->fork;
	struct policy *given = replay ? replay->policy : fork ? fork->policy : NULL;
	int r = given ? 0 : saved_resolve_policy(&l->plan.options->policy, &l->plan.policy, err);

	if (r < 0)
		return r;
	if (given)
		l->plan.policy = policy_hold(given);
	l->result.parent = fork ? fork->parent : NULL;
	l->plan.policy->records_or_replays = l->plan.options->record || (replay && replay->files);
	policy_egress_hash(l->plan.policy, l->plan.egress_hash);
	l->result.egress_hash = l->plan.egress_hash;
	model_usage_check_policy(&l->plan, &l->result);
	return profile_load(l->plan.policy->sandbox.seccomp, &l->plan.profile, err);
}

static int choose_kernel(struct launch *l, struct error *err)
{
	const bool gvisor = gvisor_is_wanted(l->plan.policy);

	l->result.kernel = sandbox_kernels[l->plan.policy->sandbox.kernel];
	l->runtime = gvisor ? gvisor_runtime() : &runtime_namespaces;
	return gvisor ? gvisor_prepare(&l->plan, err) : 0;
}

static int find_account(struct launch *l, struct error *err)
{
	int r = account_get(&l->plan.account, err);

	if (r < 0)
		return r;
	if (l->plan.policy->sandbox.user == SANDBOX_USER_ROOT)
		account_make_root(&l->plan.account);
	recipe_restore_account(&l->plan);
	l->result.users = l->plan.policy->sandbox.users == SANDBOX_USERS_MANY ? "many" : "one";
	if (l->plan.policy->sandbox.users == SANDBOX_USERS_MANY &&
	    (r = account_add_users(&l->plan.account, err)) < 0)
		error_prefix(err, "sandbox.users = many");
	return r;
}

static int find_devices(struct launch *l, struct error *err)
{
	return devices_resolve(&l->devices, &l->plan, err);
}

static int read_secrets(struct launch *l, struct error *err)
{
	return credentials_open(&l->plan, err);
}

static int open_earlier_run(struct launch *l, struct error *err)
{
	return workspace_open_earlier(&l->workspace, &l->plan, &l->result, err);
}

static int start_router(struct launch *l, struct error *err)
{
	int r = router_start(&l->plan.account, policy_opens_tls(l->plan.policy), recording_get(),
			     err);

	l->blame_machine = r < 0;
	return r;
}

/* It starts later if it needs a recording's files, or would hold a detaching caller's stderr. */
static int start_router_early(struct launch *l, struct error *err)
{
	if (l->plan.policy->records_or_replays || l->plan.options->detached)
		return 0;
	return start_router(l, err);
}

static int start_router_late(struct launch *l, struct error *err)
{
	return router_pid() ? 0 : start_router(l, err);
}

static int create_run(struct launch *l, struct error *err)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0), *policy = policy_format(l->plan.policy);
	const struct run_request request = { .command = l->plan.options->command,
					     .cwd = cwd,
					     .name = l->plan.options->name,
					     .group = l->plan.options->group,
					     .policy = policy };
	int r;

	if (!cwd)
		return fail_errno(err, "cannot find the working directory");
	r = state_open(&l->plan.state, true, err);
	if (r == 0)
		r = run_create(&l->plan.run, &l->plan.state, &request, err);
	if (r < 0)
		return r;
	l->result.run = l->plan.run.id;
	return record_open(&l->record, &l->plan.run, err) ?: detach_streams(&l->plan, err);
}

/* `attest` is quiet about the run that it makes, but not about the policy. */
static void warn_of_void_rules(const struct launch_plan *plan, struct strv *warnings)
{
	if (plan->options->quiet && !plan->options->attestation)
		return;
	policy_warn_of_void_guards(plan->policy, warnings);
	for (size_t i = 0; i < warnings->n; i++)
		say("warning: %s", warnings->v[i]);
}

static int plan_files(struct launch *l, struct error *err)
{
	const struct fork_request *fork = l->plan.options->fork;
	AUTO_STRV struct strv warnings = { 0 };
	const struct root_request request = { .policy = l->plan.policy,
					      .account = &l->plan.account,
					      .state_dir = l->plan.state.path,
					      .run_dir = l->plan.run.path,
					      .from = l->workspace.earlier,
					      .parent_dir = fork ? fork->parent_dir : NULL,
					      .warnings = &warnings,
					      .device_read = l->devices.read,
					      .device_write = l->devices.write,
					      .keep_caches = l->plan.options->keep_caches,
					      .permits_mounts = l->plan.profile.permits_mounts,
					      .secrets = credentials_files(),
					      .resolver = NETNS_RESOLVER,
					      .hostname = l->plan.policy->sandbox.hostname ?:
								  SANDBOX_HOSTNAME };
	int r = root_plan(&request, &l->plan.root, err);

	/* Root's idmapped mounts need a user namespace, which the machine may forbid. */
	l->blame_machine = r < 0 && l->plan.account.ids.by_root;
	if (r < 0 && l->workspace.earlier && strcmp(l->plan.options->from, "last") == 0)
		return fail(err, -r, "%s; `last` is now this run, so try again with --from %s",
			    err->text, l->result.from);
	if (r == 0 && l->plan.runsc)
		r = gvisor_check_mounts(&l->plan, err);
	if (r < 0)
		return r;
	warn_of_void_rules(&l->plan, &warnings);
	environment_build(&l->plan.env, l->plan.policy, &l->plan.account, l->plan.root,
			  l->plan.run.id);
	devices_set_variables(&l->devices, l->plan.policy, &l->plan.env);
	recipe_restore_environment(&l->plan);
	trust_set_variables(l->plan.policy, &l->plan.env);
	credentials_clean_environment(&l->plan, &l->plan.env);
	return recipe_write(&l->plan, l->workspace.earlier, l->result.from, err);
}

static int (*const preparations[])(struct launch *l, struct error *err) = {
	reserve_streams,  /* before any file is opened */
	open_result_copy, /* next, so that every later failure is reported there */
	resolve_policy,	  choose_kernel,    find_account,	find_devices,
	read_secrets,	  open_earlier_run, start_router_early, /* loads on another core during the
								   next steps */
	create_run,	  plan_files,	    start_router_late,
};

static void finish_record(struct launch *l)
{
	const struct result *result = &l->result;
	AUTO_JSON json_t *event = NULL;
	struct error err;

	if (!l->record)
		return;
	event = json_pack("{ss ss si ss* so*}", "event", "exit", "outcome",
			  outcome_name(result->outcome), "exit_code", result_exit_status(result),
			  "reason", result->reason, "message",
			  result->message ? json_from_text(result->message) : NULL);
	record_add(l->record, event);
	if (record_flush(l->record, &err) < 0)
		result_set_outcome(&l->result, OUTCOME_ERROR, NULL, err.text);
	l->result.record = record_head(l->record);
}

static int finish(struct launch *l)
{
	int64_t changed = workspace_finish(&l->workspace, &l->plan, &l->result);
	struct error err;

	detach_restore_errors();
	finish_record(l);
	/* A run that failed before its signer started is signed too, if the key can be had. */
	if (l->record && !l->result.signer)
		(void)!signer_open(&l->result.signer, &l->plan.state, &l->plan.run, &err);
	clock_gettime(CLOCK_REALTIME, &l->result.ended);
	if (result_write(&l->result, l->result.run ? &l->plan.run : NULL, l->result_copy, &err) <
	    0) {
		if (l->result.outcome == OUTCOME_ERROR)
			say("%s", l->result.message);
		result_set_outcome(&l->result, OUTCOME_ERROR, NULL, err.text);
	}

	control_finish(&l->plan.run, &l->result);
	phases_finish();

	/* The result is written, so a signal may now end us if standard error blocks. */
	signals_release();
	if (!l->plan.options->quiet && l->result.wall_ms > 0) {
		summary_print(l->summary, &l->result, changed, stderr);
		workspace_advise(&l->workspace, &l->plan, &l->result);
		recording_advise(&l->plan);
	} else if (l->result.outcome == OUTCOME_ERROR) {
		say("%s", l->result.message);
	}
	if (l->blame_machine)
		doctor_explain();
	return result_exit_status(&l->result);
}

static void release(struct launch *l)
{
	result_free(&l->result);
	result_copy_close(l->result_copy);
	recording_free();
	summary_free(l->summary);
	strv_free(&l->plan.env);
	credentials_free();
	if (l->plan.root)
		root_free(l->plan.root);
	devices_free(&l->devices);
	record_close(l->record);
	workspace_release(&l->workspace, &l->plan);
	run_close(&l->plan.run);
	state_close(&l->plan.state);
	profile_free(&l->plan.profile);
	profile_free(&l->plan.runsc_profile);
	free(l->plan.runsc);
	account_free(&l->plan.account);
	policy_free(l->plan.policy);
	router_end();
	if (l->runtime)
		l->runtime->reap();
}

int launch(const struct launch_options *options)
{
	struct launch l = { .plan = { .options = options, .state = STATE_INIT, .run = RUN_INIT } };
	struct error err;
	int r = 0;

	signals_prepare();
	userns_stay_outside();
	clock_gettime(CLOCK_REALTIME, &l.result.started);
	l.summary = summary_new();
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(preparations); i++)
		r = preparations[i](&l, &err);
	if (r == 0 && !l.plan.policy->network.proxy.port)
		summary_note_unused_proxy(l.summary, proxy_variable());
	if (r == 0)
		l.blame_machine = !supervise(&(struct supervision){ &l.plan, &l.result, l.record,
								    l.summary, l.runtime, parts });
	else
		result_set_outcome(&l.result, OUTCOME_ERROR, NULL, err.text);
	r = finish(&l);
	release(&l);
	return r;
}

int detach_launch(struct launch_options *options, const struct detach_options *detach)
{
	int status = detach_fork(detach);

	options->quiet = true;
	return status >= 0 ? status : launch(options);
}
