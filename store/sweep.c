/* Freeing the trees that nothing needs. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/folders.h"
#include "store/run_manifest.h"
#include "store/snapshot.h"

#define RECIPE_MAX (64u << 20)

static void note_bases(const json_t *layers, json_t *needed)
{
	for (size_t i = 0; i < json_array_size(layers); i++) {
		const char *digest = json_get_text(json_array_get(layers, i), "digest", "");

		if (text_after(digest, DIGEST_PREFIX))
			json_object_set_new(needed, digest + strlen(DIGEST_PREFIX), json_true());
	}
}

static void note_recorded(int store, const char *run, json_t *needed)
{
	AUTO_FREE char *path = xasprintf("../runs/%s/recipe.json", run);
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *recipe = NULL, *image = NULL;

	if (read_file(store, path, RECIPE_MAX, &text) == 0)
		recipe = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (!json_is_true(json_object_get(recipe, "recorded")))
		return;
	image = json_pack("[{sO*}]", "digest", json_object_get(recipe, "image"));
	note_bases(json_object_get(recipe, "mounts"), needed);
	note_bases(image, needed);
}

/* The set of trees that have a name, or that a run's changes or its replay need. NULL if
 * there is no telling, as with a run from a newer agentrun. */
static json_t *find_needed(int store)
{
	AUTO_STRV struct strv names = { 0 }, runs = { 0 };
	AUTO_JSON json_t *needed = json_object();
	char hex[SHA256_HEX + 1];

	store_list(store, "names", &names);
	for (size_t i = 0; i < names.n; i++)
		if (store_follow(store, names.v[i], hex))
			json_object_set_new(needed, hex, json_true());
	store_list(store, "../runs", &runs);
	for (size_t i = 0; i < runs.n; i++) {
		AUTO_FREE char *path = xasprintf("../runs/%s/files", runs.v[i]);
		AUTO_CLOSE int files = kernel_open(store, path, O_PATH | O_DIRECTORY, 0);
		AUTO_JSON json_t *manifest = NULL;
		int r = files < 0 ? files : run_manifest_load(files, &manifest, NULL);

		if (r < 0 && r != -ENOENT && r != -ENOTDIR && r != -EBADMSG)
			return NULL;
		note_recorded(store, runs.v[i], needed);
		note_bases(json_object_get(manifest, "workspace"), needed);
		if (json_is_true(json_object_get(manifest, "keeps_caches")))
			note_bases(json_object_get(manifest, "caches"), needed);
	}
	return take_ptr(needed);
}

/* Use is looked at first: a run writes its manifest before it lets go of its bases. */
static int retire_unneeded(int store, struct error *err)
{
	AUTO_STRV struct strv trees = { 0 }, idle = { 0 };
	AUTO_JSON json_t *needed = NULL;

	store_list(store, "trees", &trees);
	for (size_t i = 0; i < trees.n; i++)
		if (!store_is_in_use(store, trees.v[i]))
			strv_push(&idle, trees.v[i]);
	needed = idle.n ? find_needed(store) : NULL;
	for (size_t i = 0; needed && i < idle.n; i++) {
		AUTO_FREE char *from = path_join("trees", idle.v[i]);
		AUTO_FREE char *to = path_join("drafts", idle.v[i]);

		if (!json_object_get(needed, idle.v[i]) && renameat(store, from, store, to) < 0 &&
		    errno != ENOTEMPTY)
			return fail_errno(err, "cannot remove snapshots/%s", from);
	}
	return 0;
}

int snapshot_sweep(const char *state, size_t *freed, struct error *err)
{
	AUTO_CLOSE int store = store_lock(state, LOCK_EX, err);
	AUTO_STRV struct strv drafts = { 0 };
	int r = store < 0 ? store : retire_unneeded(store, err);

	if (r < 0)
		return r;
	store_list(store, "drafts", &drafts);
	(void)flock(store, LOCK_UN);
	for (size_t i = 0; r == 0 && i < drafts.n; i++) {
		AUTO_FREE char *path = path_join("drafts", drafts.v[i]);
		AUTO_CLOSE int draft = store_open_locked(store, path, LOCK_EX | LOCK_NB);

		if (draft >= 0 && (r = tree_remove(store, path, err)) == 0)
			++*freed;
	}
	return r;
}
