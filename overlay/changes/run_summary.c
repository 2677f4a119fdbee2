#include "overlay/changes/run_summary.h"

#include <sodium.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "evidence/recording.h"
#include "evidence/result.h"
#include "overlay/changes/changes.h"

/* Python's compiled files hold the time at which their source was written. */
static json_t *describe(const struct changes *changes, const struct change *change, bool old)
{
	const mode_t mode = old ? change->old_mode : change->new_mode;
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	uint8_t digest[ENTRY_DIGEST_SIZE];
	char hex[2 * ENTRY_DIGEST_SIZE + 1] = "";

	if (!mode)
		return json_string("deleted");
	if ((S_ISREG(mode) || S_ISLNK(mode)) && !text_glob("*__pycache__/*.pyc", change->path) &&
	    (old ? change_find_old : change_find_new)(changes, change, &entry) == 0 &&
	    entry_digest(&entry, digest) == 0)
		sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest));
	return json_sprintf("%o %s", mode & (S_IFMT | S_IXUSR), hex);
}

static void set_by_path(json_t *object, const char *path, json_t *value)
{
	AUTO_JSON json_t *key = json_from_exact(path);

	json_object_set_new(object, json_string_value(key), value);
}

json_t *run_summary_inherited(const struct changes *earlier)
{
	json_t *all = json_object();

	for (size_t i = 0; i < earlier->n; i++) {
		const struct change *c = &earlier->v[i];

		if (!change_in_git(c))
			set_by_path(all, c->path,
				    json_pack("{so* so}", "old",
					      change_counts(earlier, c) ?
						      describe(earlier, c, true) :
						      NULL,
					      "new", describe(earlier, c, false)));
	}
	return all;
}

/* An inherited change that stayed is none of this run's. One that it undid is. */
static void discount_inherited(const struct run *run, const struct changes *changes, json_t *files)
{
	AUTO_JSON json_t *recipe = NULL;
	const char *key;
	json_t *change;

	if (run_load(run, RECIPE_NAME, RECIPE_FORMAT, &recipe, NULL) < 0)
		return;
	json_object_foreach(json_object_get(recipe, "inherited"), key, change) {
		AUTO_JSON json_t *exact = json_string(key);
		AUTO_FREE char *path = json_to_exact(exact);

		if (json_equal(json_object_get(files, key), json_object_get(change, "new")))
			json_object_del(files, key);
		else if (!changes_find(changes, path) && json_object_get(change, "old"))
			json_object_set(files, key, json_object_get(change, "old"));
	}
}

static int describe_changes(const struct run *run, json_t *files, struct error *err)
{
	AUTO_CHANGES struct changes changes = CHANGES_INIT;
	int r = changes_open(&changes, run->path, NULL, false, err);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	for (const struct change *c = changes.v; c && c < changes.v + changes.n; c++)
		if (change_counts(&changes, c) && !change_in_git(c))
			set_by_path(files, c->path, describe(&changes, c, false));
	discount_inherited(run, &changes, files);
	return 0;
}

int run_summary_of(const struct run *run, json_t **out, struct error *err)
{
	AUTO_JSON json_t *result = NULL, *files = json_object();
	int r = run_load(run, "result.json", RESULT_FORMAT, &result, err);

	r = r ?: describe_changes(run, files, err);
	if (r == 0)
		*out = json_pack("{ss sO* sO* sO* sO}", "run", run->id, "outcome",
				 json_object_get(result, "outcome"), "exit_code",
				 json_object_get(result, "exit_code"), "recording",
				 json_object_get(result, "recording"), "files", files);
	return r;
}
