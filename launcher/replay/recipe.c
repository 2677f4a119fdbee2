#include "launcher/replay/recipe.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/secret_patterns.h"
#include "base/text.h"
#include "evidence/event.h"
#include "launcher/core/supervisor.h"
#include "launcher/credentials/credentials.h"
#include "launcher/replay/job_log.h"
#include "launcher/streams/streams.h"
#include "overlay/changes/run_summary.h"

#define MISSED_MAX 300

static struct recording *recording;
static json_t *missed; /* the set of things that a replay could not repeat */

const struct recording *recording_get(void)
{
	return recording;
}

/* These are names inside. On the host, the agent is whoever started the replay. */
void recipe_restore_account(struct launch_plan *plan)
{
	const json_t *recipe =
		plan->options->replay_request ? plan->options->replay_request->recipe : NULL;
	AUTO_FREE char *name = NULL, *home = NULL;

	if (!recipe || plan->account.uid == 0)
		return;
	name = json_to_exact(json_object_get(recipe, "user"));
	home = json_to_exact(json_object_get(recipe, "home"));
	account_rename(&plan->account, name, home, event_number(recipe, "uid"),
		       event_number(recipe, "gid"));
}

static bool is_named(const struct policy_env *env, const char *name)
{
	for (size_t i = 0; i < env->pass.n; i++)
		if (text_glob(env->pass.v[i], name))
			return true;
	return strv_getenv(&env->set, name) != NULL;
}

/* Of the caller's variables, only those pass that the replay's own flags name. */
void recipe_restore_environment(struct launch_plan *plan)
{
	struct strv env = { 0 };

	if (!plan->options->replay_request)
		return;
	json_to_strv(json_object_get(plan->options->replay_request->recipe, "env"), &env);
	for (size_t i = 0; i < plan->env.n; i++) {
		const char *value = strchr(plan->env.v[i], '=') + 1;
		AUTO_FREE char *name =
			xstrndup(plan->env.v[i], (size_t)(value - 1 - plan->env.v[i]));

		if (is_named(&plan->policy->env, name))
			strv_setenv(&env, name, value);
	}
	strv_free(&plan->env);
	plan->env = env;
}

char *recipe_withhold(const char *variable, json_t *withheld)
{
	AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));

	if (text_ends_with(variable, "=" CREDENTIALS_PLACEHOLDER) ||
	    !(credential_in_variable(variable) || credentials_are_in(variable)))
		return NULL;
	json_array_append_new(withheld, json_from_text(name));
	return xasprintf("%s=" CREDENTIALS_PLACEHOLDER, name);
}

static void keep_environment(const struct strv *env, json_t *kept, json_t *withheld)
{
	for (size_t i = 0; i < env->n; i++) {
		AUTO_FREE char *masked = recipe_withhold(env->v[i], withheld);

		json_array_append_new(kept, json_from_exact(masked ?: env->v[i]));
	}
}

static int open_recording(const struct launch_plan *plan, struct error *err)
{
	const int *played =
		plan->options->replay_request ? plan->options->replay_request->files : NULL;
	int r = 0;

	recording = xmalloc(sizeof(*recording));
	recording->replays = played != NULL;
	missed = json_object();
	memset(recording->files, -1, sizeof(recording->files));
	if (mkdirat(plan->run.fd, RECORDING_NAME, 0700) < 0)
		return fail_errno(err, "cannot make %s/" RECORDING_NAME, plan->run.path);
	for (size_t i = 0; r == 0 && i < RECORDING_FILES; i++) {
		AUTO_FREE char *path = path_join(RECORDING_NAME, recording_names[i]);

		if (played && i >= RECORDING_EXCHANGES)
			recording->files[i] = fcntl(played[i], F_DUPFD_CLOEXEC, 0);
		else
			recording->files[i] = openat(plan->run.fd, path,
						     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (recording->files[i] < 0)
			r = fail_errno(err, "cannot open %s/%s", plan->run.path, path);
	}
	return r;
}

static void keep_origins(const struct launch_plan *plan, struct changes *earlier, const char *from,
			 json_t *recipe)
{
	const char *root = plan->policy->sandbox.root;

	if (root && !root_image_digest(plan->root))
		json_object_set_new(recipe, "root", json_from_exact(root));
	if (plan->options->record)
		json_object_set_new(recipe, "hidden", root_list_hidden(plan->root));
	if (plan->options->fork)
		json_object_set_new(recipe, "parent", json_string(plan->options->fork->parent));
	else if (earlier && plan->options->record)
		json_object_set_new(recipe, "inherited", run_summary_inherited(earlier));
	else if (earlier)
		json_object_set_new(recipe, "from", json_string(from));
}

int recipe_write(const struct launch_plan *plan, struct changes *earlier, const char *from,
		 struct error *err)
{
	const struct launch_options *options = plan->options;
	const struct replay_request *replay_request = options->replay_request;
	json_t *command = json_array(), *env = json_array(), *withheld = json_array();
	json_t *mounts = json_array();
	AUTO_JSON json_t *recipe = json_pack(
		"{si sb so so so so so so sI sI so ss*}", "format", RECIPE_FORMAT, "recorded",
		options->record, "command", command, "env", env, "withheld", withheld, "cwd",
		json_from_exact(root_cwd(plan->root)), "user", json_from_exact(plan->account.name),
		"home", json_from_exact(plan->account.home), "uid", (json_int_t)plan->account.uid,
		"gid", (json_int_t)plan->account.gid, "mounts", mounts, "image",
		root_image_digest(plan->root));
	AUTO_FREE char *text = NULL;
	int r = root_list_sources(plan->root, options->record, mounts, err);

	if (r < 0)
		return r;
	for (char **word = options->command; word && *word; word++)
		json_array_append_new(command, json_from_exact(*word));
	keep_environment(&plan->env, env, withheld);
	keep_origins(plan, earlier, from, recipe);
	if (replay_request && write_all(replay_request->reply, plan->run.id, RUN_ID_LEN) < 0)
		return fail_errno(err, "cannot report the run");
	if (replay_request && replay_request->files)
		json_object_set_new(recipe, "replays", json_string(replay_request->of ?: "bundle"));
	text = json_dumps(recipe, JSON_COMPACT);
	if (!text)
		out_of_memory();
	if (write_new(plan->run.fd, RECIPE_NAME, 0600, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write %s/" RECIPE_NAME, plan->run.path);
	return plan->policy->records_or_replays ? open_recording(plan, err) : 0;
}

void recording_prepare_streams(const struct launch_plan *plan, struct streams_options *options)
{
	const struct replay_request *replay_request = plan->options->replay_request;

	if (!recording)
		return;
	options->copies = recording->files;
	options->count_discarded = true;
	if (replay_request && replay_request->same_streams)
		options->outputs = json_is_true(json_object_get(replay_request->recipe, "joined")) ?
					   OUTPUTS_JOINED :
					   OUTPUTS_APART;
}

static void miss(const char *what, const char *where)
{
	AUTO_FREE char *text = xasprintf("%s%s", what, where);

	if (json_object_size(missed) < MISSED_MAX)
		json_object_set_new(missed, text, json_true());
}

void recording_see_streams(struct result *result, bool terminal, bool joined)
{
	if (!recording)
		return;
	result->recording =
		(struct result_recording){ .made = true, .terminal = terminal, .joined = joined };
	if (terminal)
		miss("what was typed at the terminal", "");
}

static void on_event(struct supervisor *s, const json_t *event)
{
	const char *target;

	if (!recording)
		return;
	target = json_get_text(event, "target", "");
	if (event_is(event, "event", "unrecorded"))
		miss(event_is(event, "kind", "websocket") ? "a WebSocket to " :
							    "traffic other than HTTP to ",
		     target);
	else if (event_is(event, "event", "inbound"))
		miss("connections from outside to ", target);
	else if (event_is(event, "event", "exec") && json_object_get(event, "terminal"))
		miss("what was typed at a job's terminal", "");
	else if (event_is(event, "event", "policy"))
		job_log_step(s, json_pack("{ss}", "step", "policy"), NULL, 0);
}

static void finish(struct supervisor *s, struct result *result)
{
	const char *text;
	json_t *value;

	job_log_finish(s, result);
	if (!result->recording.made)
		return;
	result->recording.unreplayable = json_array();
	json_object_foreach(missed, text, value)
		json_array_append_new(result->recording.unreplayable, json_string(text));
	router_end(); /* it holds the files */
	result->recording.sha256 = recording_digests(&supervisor_plan(s)->run);
}

const struct supervisor_part recording_part = { .event = on_event,
						.sees_all = true,
						.finish = finish };

void recording_advise(const struct launch_plan *plan)
{
	const char *text;
	json_t *value;

	if (!recording || !plan->options->record || plan->options->quiet)
		return;
	say("recorded: see agentrun replay %s, or agentrun export", plan->run.id);
	json_object_foreach(missed, text, value)
		say("cannot be replayed: %s", text);
}

void recording_free(void)
{
	if (!recording)
		return;
	for (size_t i = 0; i < RECORDING_FILES; i++)
		close_fd(&recording->files[i]);
	json_decref(take_ptr(missed));
	free(take_ptr(recording));
}
