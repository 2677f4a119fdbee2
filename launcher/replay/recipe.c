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
#include "launcher/credentials/credentials.h"
#include "launcher/launch.h"
#include "launcher/replay/run_summary.h"
#include "launcher/streams/streams.h"

#define MISSED_MAX 300

void recipe_texts(const json_t *array, struct strv *out)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		strv_take(out, json_to_exact(json_array_get(array, i)));
}

/* These are names inside. On the host, the agent is whoever started the replay. */
void recipe_restore_account(struct launch *l)
{
	const json_t *recipe =
		l->options->replay_request ? l->options->replay_request->recipe : NULL;
	AUTO_FREE char *name = NULL, *home = NULL;

	if (!recipe || l->account.uid == 0)
		return;
	name = json_to_exact(json_object_get(recipe, "user"));
	home = json_to_exact(json_object_get(recipe, "home"));
	account_rename(&l->account, name, home, event_number(recipe, "uid"),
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
void recipe_restore_environment(struct launch *l)
{
	struct strv env = { 0 };

	if (!l->options->replay_request)
		return;
	recipe_texts(json_object_get(l->options->replay_request->recipe, "env"), &env);
	for (size_t i = 0; i < l->env.n; i++) {
		const char *value = strchr(l->env.v[i], '=') + 1;
		AUTO_FREE char *name = xstrndup(l->env.v[i], (size_t)(value - 1 - l->env.v[i]));

		if (is_named(&l->policy->env, name))
			strv_setenv(&env, name, value);
	}
	strv_free(&l->env);
	l->env = env;
}

static void keep_environment(const struct strv *env, json_t *kept, json_t *withheld)
{
	for (size_t i = 0; i < env->n; i++) {
		AUTO_FREE char *name = xstrndup(env->v[i], strcspn(env->v[i], "=")), *blank = NULL;

		if (!text_ends_with(env->v[i], "=" CREDENTIALS_PLACEHOLDER) &&
		    credential_in_variable(env->v[i])) {
			blank = xasprintf("%s=" CREDENTIALS_PLACEHOLDER, name);
			json_array_append_new(withheld, json_from_text(name));
		}
		json_array_append_new(kept, json_from_exact(blank ?: env->v[i]));
	}
}

static int open_recording(struct launch *l, struct error *err)
{
	const int *played = l->options->replay_request ? l->options->replay_request->files : NULL;
	struct recording *recording = l->recording = xmalloc(sizeof(*recording));
	int r = 0;

	*recording = (struct recording){ .mode = played ? RECORDING_REPLAY : RECORDING_RECORD,
					 .missed = json_object() };
	memset(recording->files, -1, sizeof(recording->files));
	if (mkdirat(l->run.fd, RECORDING_NAME, 0700) < 0)
		return fail_errno(err, "cannot make %s/" RECORDING_NAME, l->run.path);
	for (size_t i = 0; r == 0 && i < RECORDING_FILES; i++) {
		AUTO_FREE char *path = path_join(RECORDING_NAME, recording_names[i]);

		if (played && i >= RECORDING_EXCHANGES)
			recording->files[i] = fcntl(played[i], F_DUPFD_CLOEXEC, 0);
		else
			recording->files[i] = openat(l->run.fd, path,
						     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (recording->files[i] < 0)
			r = fail_errno(err, "cannot open %s/%s", l->run.path, path);
	}
	return r;
}

static void keep_origins(const struct launch *l, json_t *recipe)
{
	const char *root = l->policy->sandbox.root;

	if (root && !root_image_digest(l->root))
		json_object_set_new(recipe, "root", json_from_exact(root));
	if (l->options->record)
		json_object_set_new(recipe, "hidden", root_list_hidden(l->root));
	if (l->earlier && l->options->record)
		json_object_set_new(recipe, "inherited", run_summary_inherited(l->earlier));
	else if (l->earlier)
		json_object_set(recipe, "from", json_object_get(l->result.extra, "from"));
}

int recipe_write(struct launch *l, struct error *err)
{
	const struct launch_options *options = l->options;
	const struct replay_request *replay_request = options->replay_request;
	json_t *command = json_array(), *env = json_array(), *withheld = json_array();
	json_t *mounts = json_array();
	AUTO_JSON json_t *recipe = json_pack(
		"{si sb so so so so so so sI sI so ss*}", "format", RECIPE_FORMAT, "recorded",
		options->record, "command", command, "env", env, "withheld", withheld, "cwd",
		json_from_exact(root_cwd(l->root)), "user", json_from_exact(l->account.name),
		"home", json_from_exact(l->account.home), "uid", (json_int_t)l->account.uid, "gid",
		(json_int_t)l->account.gid, "mounts", mounts, "image", root_image_digest(l->root));
	AUTO_FREE char *text = NULL;
	int r = root_list_sources(l->root, options->record, mounts, err);

	if (r < 0)
		return r;
	for (char **word = options->command; word && *word; word++)
		json_array_append_new(command, json_from_exact(*word));
	keep_environment(&l->env, env, withheld);
	keep_origins(l, recipe);
	if (replay_request)
		memcpy(replay_request->id, l->run.id, sizeof(l->run.id));
	if (replay_request && replay_request->files)
		json_object_set_new(recipe, "replays", json_string(replay_request->of ?: "bundle"));
	text = json_dumps(recipe, JSON_COMPACT);
	if (!text)
		out_of_memory();
	if (write_new(l->run.fd, RECIPE_NAME, 0600, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write %s/" RECIPE_NAME, l->run.path);
	return l->policy->records_or_replays ? open_recording(l, err) : 0;
}

void recording_prepare_streams(const struct launch *l, struct streams_options *options)
{
	const struct replay_request *replay_request = l->options->replay_request;

	if (!l->recording)
		return;
	options->copies = l->recording->files;
	options->count_discarded = true;
	if (replay_request && replay_request->same_streams)
		options->outputs = json_is_true(json_object_get(replay_request->recipe, "joined")) ?
					   OUTPUTS_JOINED :
					   OUTPUTS_APART;
}

static void miss(struct launch *l, const char *what, const char *where)
{
	AUTO_FREE char *text = xasprintf("%s%s", what, where);

	if (json_object_size(l->recording->missed) < MISSED_MAX)
		json_object_set_new(l->recording->missed, text, json_true());
}

void recording_see_streams(struct launch *l, bool terminal, bool joined)
{
	if (!l->recording)
		return;
	json_object_set_new(l->result.extra, "recording",
			    json_pack("{sb sb}", "terminal", terminal, "joined", joined));
	if (terminal)
		miss(l, "what was typed at the terminal", "");
}

void recording_see_event(struct launch *l, const json_t *event)
{
	const char *target;

	if (!l->recording)
		return;
	target = json_get_text(event, "target", "");
	if (event_is(event, "event", "unrecorded"))
		miss(l,
		     event_is(event, "kind", "websocket") ? "a WebSocket to " :
							    "traffic other than HTTP to ",
		     target);
	else if (event_is(event, "event", "inbound"))
		miss(l, "connections from outside to ", target);
	else if (event_is(event, "event", "exec"))
		miss(l, "the jobs of exec and cp", "");
	else if (event_is(event, "event", "policy"))
		miss(l, "the phases after the first", "");
}

void recording_finish(struct launch *l)
{
	json_t *summary = json_object_get(l->result.extra, "recording"), *list, *value;
	const char *text;

	if (!summary)
		return;
	list = json_array();
	json_object_foreach(l->recording->missed, text, value)
		json_array_append_new(list, json_string(text));
	json_object_set_new(summary, "unreplayable", list);
	json_object_set_new(summary, "sha256", recording_digests(&l->run));
}

void recording_advise(const struct launch *l)
{
	const char *text;
	json_t *value;

	if (!l->recording || !l->options->record || l->options->quiet || l->result.wall_ms == 0)
		return;
	say("recorded: see agentrun replay %s, or agentrun export", l->run.id);
	json_object_foreach(l->recording->missed, text, value)
		say("cannot be replayed: %s", text);
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	for (size_t i = 0; i < RECORDING_FILES; i++)
		close_fd(&recording->files[i]);
	json_decref(recording->missed);
	free(recording);
}
