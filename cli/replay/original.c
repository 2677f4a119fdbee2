#include "cli/replay/original.h"

#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tree_entry.h"
#include "overlay/changes/run_summary.h"
#include "store/digest.h"

#define MOUNTS_MAX 1024
#define PHASES_BYTES_MAX (64U << 20) /* of all together */

void original_init(struct original *o)
{
	*o = (struct original){ .run = RUN_INIT, .steps = STEPS_INIT };
	memset(o->files, -1, sizeof(o->files));
}

void original_close(struct original *o)
{
	run_close(&o->run);
	json_decref(o->recipe);
	json_decref(o->summary);
	policy_free(o->policy);
	for (size_t i = 0; i < RECORDING_FILES; i++)
		close_fd(&o->files[i]);
	for (size_t i = 0; i < o->n_trees; i++)
		snapshot_close(&o->trees[i]);
	free(o->trees);
	steps_close(&o->steps);
	for (size_t i = 0; i < o->n_phases; i++)
		policy_free(o->phases[i]);
	free(o->phases);
	original_init(o);
}

static bool are_texts(const json_t *array, bool assignments)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		AUTO_FREE char *text = json_to_exact(json_array_get(array, i));

		if (!json_is_string(json_array_get(array, i)) ||
		    (assignments && !strchr(text, '=')))
			return false;
	}
	return json_is_array(array);
}

static bool is_path(const json_t *object, const char *key)
{
	return *json_get_text(object, key, "") == '/';
}

static bool is_digest_or_absent(const json_t *object, const char *key)
{
	return !json_object_get(object, key) || digest_is_valid(json_get_text(object, key, ""));
}

int original_check_recipe(const json_t *recipe, struct error *err)
{
	const json_t *mounts = json_object_get(recipe, "mounts");
	bool good = are_texts(json_object_get(recipe, "command"), false) &&
		    are_texts(json_object_get(recipe, "env"), true) && is_path(recipe, "cwd") &&
		    is_digest_or_absent(recipe, "image") && json_is_array(mounts) &&
		    json_array_size(mounts) <= MOUNTS_MAX;

	if (json_integer_value(json_object_get(recipe, "format")) != RECIPE_FORMAT)
		return fail(err, EPROTO, RECIPE_NAME " is damaged, or from a newer agentrun");
	if (json_object_get(recipe, "parent"))
		return fail(err, ENOTSUP,
			    "that run is a fork, and the files that it started with are not kept; "
			    "fork its parent again, or record a run in an image of it, from "
			    "agentrun image commit");
	for (size_t i = 0; good && i < json_array_size(mounts); i++) {
		const json_t *mount = json_array_get(mounts, i);

		good = is_path(mount, "path") && is_digest_or_absent(mount, "digest");
	}
	return good ? 0 : fail(err, EBADMSG, RECIPE_NAME " is damaged");
}

static int open_phases(struct original *o, int dir, struct error *err)
{
	for (size_t left = PHASES_BYTES_MAX; o->n_phases < o->steps.n_phases;) {
		AUTO_FREE char *name = xasprintf("policy.%zu.ini", o->n_phases + 1);
		AUTO_ENTRY struct node file = ENTRY_INIT;
		AUTO_BUF struct buf text = { 0 };
		struct policy *policy;

		if (entry_find(&file, dir, name, false) < 0 || !S_ISREG(file.st.st_mode) ||
		    entry_read(&file, left, &text) < 0)
			return fail(err, EBADMSG, "%s is missing, or too large", name);
		if (policy_from_text(buf_str(&text), text.len, &policy, err) < 0) {
			error_prefix(err, "%s", name);
			return -EBADMSG;
		}
		ARRAY_PUSH(o->phases, o->n_phases, policy);
		left -= text.len;
	}
	return 0;
}

int original_open_recording(struct original *o, int dir, struct error *err)
{
	for (size_t i = 0; i < RECORDING_FILES; i++) {
		AUTO_FREE char *path = path_join(RECORDING_NAME, recording_names[i]);
		AUTO_ENTRY struct node file = ENTRY_INIT;

		if (!original_is_recorded(o))
			o->files[i] = memory_file("empty", "", 0);
		else if (entry_find(&file, dir, path, false) == 0 && S_ISREG(file.st.st_mode))
			o->files[i] = entry_open(&file);
		if (o->files[i] < 0)
			return fail(err, EBADMSG, "%s is missing", path);
	}
	return steps_open(&o->steps, dir, err) ?: open_phases(o, dir, err);
}

void original_list_withheld(const struct original *o, struct strv *names)
{
	json_to_strv(json_object_get(o->recipe, "withheld"), names);
	for (size_t i = 0; i < o->steps.n_jobs; i++) {
		AUTO_JSON json_t *start = step_fields(&o->steps.v[o->steps.jobs[i].first]);

		json_to_strv(json_object_get(start, "withheld"), names);
	}
	strv_sort_unique(names);
}

json_t *original_workspace(const struct original *o)
{
	const json_t *mounts = json_object_get(o->recipe, "mounts");

	for (size_t i = 0; i < json_array_size(mounts); i++)
		if (strcmp(json_get_text(json_array_get(mounts, i), "access", ""), "workspace") ==
		    0)
			return json_array_get(mounts, i);
	return NULL;
}

static int open_recipe(struct original *o, const struct state *state, const char *what,
		       struct error *err)
{
	int r = run_find(&o->run, state, what, err);

	if (r < 0)
		return r;
	if (run_status(&o->run) == RUN_LIVE)
		return fail(err, EBUSY, "run %s is still running", o->run.id);
	r = run_load(&o->run, RECIPE_NAME, RECIPE_FORMAT, &o->recipe, err);
	if (r == -ENOENT)
		return fail(err, ENOENT, "run %s never started, so it cannot start again",
			    o->run.id);
	return r ?: original_check_recipe(o->recipe, err);
}

int original_open(struct original *o, const struct state *state, const char *what,
		  struct error *err)
{
	int r = open_recipe(o, state, what, err);

	if (r == 0 && json_get_text(o->recipe, "replays", NULL)) {
		AUTO_FREE char *replayed = xstrdup(json_get_text(o->recipe, "replays", ""));

		if (strcmp(replayed, "bundle") == 0)
			return fail(err, EINVAL, "run %s replayed a bundle; name that file",
				    o->run.id);
		original_close(o);
		r = open_recipe(o, state, replayed, err);
	}
	r = r ?: run_load_policy(&o->run, &o->policy, err);
	r = r ?: original_open_recording(o, o->run.fd, err);
	if (r == 0 && run_status(&o->run) == RUN_FINISHED)
		r = run_summary_of(&o->run, &o->summary, err);
	return r;
}
