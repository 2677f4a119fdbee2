/* What no mount can guard and no file can be set aside for. It is named when the run ends. */
#include <sha1.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/sha256.h"
#include "base/text.h"
#include "overlay/git/config.h"
#include "overlay/git/index_file.h"
#include "overlay/git/ref_names.h"
#include "overlay/live/guard.h"

#define NAMED_MAX 100 /* of each kind */
#define INDEX_MAX (512 << 20)

void closing_name(struct guard *guard, enum note_kind kind, const char *what)
{
	struct strv *named = &guard->named[kind];

	if (named->n >= NAMED_MAX || strv_contains(named, what))
		return;
	strv_push(named, what);
	guard_note(guard, guard->layers->v, kind, what);
}

void closing_see_changed(struct guarded_tree *tree, const char *path)
{
	AUTO_FREE char *folder = rules_environment_of(&tree->rules, path);

	if (folder && tree == tree->guard->trees)
		closing_name(tree->guard, NOTE_ENVIRONMENT, folder);
}

static void check_refs(struct guard *guard, const json_t *refs)
{
	const json_t *before = guard->history.refs;
	const char *ref;
	json_t *id;

	json_object_foreach((json_t *)refs, ref, id)
		if (!json_equal(id, json_object_get(before, ref)) &&
		    (text_after(ref, "refs/replace/") || git_ref_hides_another(refs, ref)))
			closing_name(guard, NOTE_REF, ref);
}

/* A version that the user has left behind may be one that they removed for good reason. */
static bool is_on_branch(const struct guard *guard, const char *path, const char *id)
{
	const struct version *v = known_find(&guard->history.known, path, id);

	return v && v->current;
}

/* What stands in the workspace by now has passed the guard. */
static bool is_or_was_in_workspace(const struct guard *guard, const struct version *v)
{
	const enum likeness likeness =
		known_compare(&guard->history.known, v->path, v->mode, &v->content);
	AUTO_BUF struct buf text = { 0 };

	return v->has_content && (likeness == LIKE_SEEN || likeness == LIKE_ORIGINAL ||
				  (S_ISREG(v->mode) &&
				   guard_read_text(guard->trees->rules.top, v->path, &text) == 0 &&
				   text.len == v->content.len &&
				   memcmp(buf_str(&text), buf_str(&v->content), text.len) == 0));
}

static void check_commits(struct guard *guard, const json_t *refs)
{
	AUTO_KNOWN struct known found = { 0 };
	AUTO_BUF struct buf unproved = { 0 };
	const bool whole = live_history_list_new(&guard->history, refs, &found);

	for (const struct version *v = found.v; v && v < found.v + found.n; v++) {
		if (is_on_branch(guard, v->path, v->id) || is_or_was_in_workspace(guard, v))
			continue;
		if (!known_find(&guard->history.known, v->path, v->id))
			buf_printf(&unproved, "%s\n", v->id);
		if (!rules_is_in_package(v->path))
			closing_name(guard, NOTE_COMMITTED, v->path);
	}
	if (!whole)
		closing_name(guard, NOTE_UNCHECKED, "the new commits");
	live_history_settle(&guard->history, &unproved, whole);
}

static bool is_staged_as_it_is(int top, const char *path, const uint8_t *id, size_t id_size)
{
	AUTO_ENTRY struct node file = ENTRY_INIT;
	AUTO_BUF struct buf blob = { 0 };
	uint8_t digest[SHA256_SIZE];
	SHA1_CTX hash;

	if (entry_find(&file, top, path, false) < 0)
		return false;
	buf_printf(&blob, "blob %jd", (intmax_t)file.st.st_size);
	buf_add_char(&blob, '\0');
	if (entry_read(&file, KNOWN_TOTAL_MAX, &blob) < 0)
		return false;
	if (id_size == SHA256_SIZE) {
		sha256(blob.data, blob.len, digest);
	} else {
		SHA1Init(&hash);
		SHA1Update(&hash, (const uint8_t *)blob.data, blob.len);
		SHA1Final(digest, &hash);
	}
	return memcmp(digest, id, id_size) == 0;
}

static void check_staged(const struct git_staged *staged, void *arg)
{
	struct guard *guard = arg;
	const struct rules *rules = &guard->trees->rules;
	char id[KNOWN_ID_MAX];

	if (rules_is_in_package(staged->path) ||
	    !held_back_path(&rules->held_back, staged->path, S_ISLNK(staged->mode)) ||
	    is_staged_as_it_is(rules->top, staged->path, staged->id, staged->id_size))
		return;
	live_history_wait(&guard->history);
	sodium_bin2hex(id, sizeof(id), staged->id, staged->id_size);
	if (!is_on_branch(guard, staged->path, id))
		closing_name(guard, NOTE_STAGED, staged->path);
}

static void check_index(struct guard *guard)
{
	const struct git_place *place = &guard->history.place;
	AUTO_FREE char *path = path_join(place->git_dir, "index");
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };
	AUTO_BUF struct buf index = { 0 };
	struct stat st;

	if (lstat(path, &st) < 0 || !guard_changed_during_run(guard, &st))
		return;
	git_settings_read_repository(&settings, place->common_dir, place->git_dir);
	if (git_read_file(path, INDEX_MAX, &index) < 0 ||
	    !git_index_visit(&index, git_settings_id_size(&settings), check_staged, guard))
		closing_name(guard, NOTE_UNCHECKED, "git's split or sparse index");
}

void closing_check_repository(struct guard *guard)
{
	AUTO_JSON json_t *refs = live_history_read_refs(&guard->history);

	if (!refs) {
		live_history_settle(&guard->history, &(struct buf){ 0 }, true);
		return;
	}
	check_refs(guard, refs);
	check_commits(guard, refs);
	check_index(guard);
}

/* Git renews the time of an object that it would write again, and changes nothing else. */
static bool is_overwritten(const struct inventory *start, const struct inventory *end,
			   const struct item *after)
{
	const char *path = item_path(end, after);
	AUTO_CONTENT struct content old = CONTENT_INIT, new = CONTENT_INIT;
	const struct item *before;

	if (!S_ISREG(after->mode) || !strstr(path, "objects/") ||
	    !(before = inventory_find(start, path)) || item_is_untouched(before, after) ||
	    !rules_is_object(path))
		return false;
	return content_open(&old, start, before) == 0 && content_open(&new, end, after) == 0 &&
	       !content_same(&old, &new);
}

void closing_check_objects(struct guard *guard, const struct layer *layer, int packs)
{
	AUTO_INVENTORY struct inventory start = { 0 }, end = { 0 };
	size_t named = 0;

	if (inventory_load(&start, packs, INVENTORY_START, NULL) < 0 ||
	    inventory_load(&end, packs, INVENTORY_END, NULL) < 0)
		return;
	for (const struct item *item = end.v; item < end.v + end.n && named < NAMED_MAX; item++) {
		if (is_overwritten(&start, &end, item)) {
			guard_note(guard, layer, NOTE_OBJECT, item_path(&end, item));
			named++;
		}
	}
}
