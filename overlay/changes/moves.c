/*
 * A layer records a move as a deletion and a new file. If the new file is not applied, applying the
 * deletion would leave the host with neither. The two are matched by content. A file that was moved
 * and then edited is matched by its name, but only with one that is held back.
 */
#include <string.h>

#include "base/alloc.h"
#include "overlay/changes/plan.h"

#define MOVED "it was moved to a path that is not applied"

static bool is_file(mode_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

static bool stays_behind(const struct plan *plan, const struct change *change)
{
	const enum verdict verdict = plan_ruling(plan, change)->verdict;

	return (verdict == VERDICT_HELD || verdict == VERDICT_UNCHOSEN) &&
	       is_file(change->new_mode) && !change_in_git(change) &&
	       plan->journal.v[change - plan->changes->v].state != JOURNAL_DONE;
}

static bool is_deletion(const struct plan *plan, const struct change *change)
{
	return !change->new_mode && is_file(plan_ruling(plan, change)->seen.mode) &&
	       plan_ruling(plan, change)->verdict == VERDICT_WRITE && !change_in_git(change);
}

static int compare_keys(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Takes the key. */
static bool has(const struct strv *sorted, char *key)
{
	const bool found =
		key && sorted->n && bsearch(&key, sorted->v, sorted->n, sizeof(key), compare_keys);

	free(key);
	return found;
}

static char *size_key(uint64_t size)
{
	return xasprintf("size %ju", (uintmax_t)size);
}

static char *name_key(const struct change *change)
{
	const char *slash = strrchr(change->path, '/');

	return xasprintf("name %s", slash ? slash + 1 : change->path);
}

/* NULL for an empty file, which is like too many others. */
static char *content_key(const struct node *file)
{
	uint8_t digest[ENTRY_DIGEST_SIZE];
	struct buf key = { 0 };

	if (file->st.st_size == 0 || entry_digest(file, digest) < 0)
		return NULL;
	for (size_t i = 0; i < sizeof(digest); i++)
		buf_printf(&key, "%02x", digest[i]);
	return buf_take(&key);
}

/* Only files with the size of a deleted one are read. */
static void add_keys(const struct plan *plan, const struct change *change,
		     const struct strv *deleted_sizes, struct strv *keys)
{
	AUTO_ENTRY struct node new = ENTRY_INIT;
	char *key;

	if (plan_ruling(plan, change)->verdict == VERDICT_HELD && !change->old_mode)
		strv_take(keys, name_key(change));
	if (change_find_new(plan->changes, change, &new) < 0 ||
	    !has(deleted_sizes, size_key((uint64_t) new.st.st_size)) || !(key = content_key(&new)))
		return;
	strv_take(keys, key);
	strv_take(keys, size_key((uint64_t) new.st.st_size));
}

static bool was_moved(const struct plan *plan, const struct change *change, const struct strv *keys)
{
	const struct change_target target = plan_target(plan, change);
	AUTO_ENTRY struct node here = ENTRY_INIT;

	return has(keys, name_key(change)) ||
	       (has(keys, size_key(plan_ruling(plan, change)->seen.size)) &&
		entry_find(&here, target.top, target.path, true) == 0 &&
		has(keys, content_key(&here)));
}

void plan_keep_moves_whole(const struct plan *plan)
{
	const struct changes *changes = plan->changes;
	AUTO_STRV struct strv sizes = { 0 }, keys = { 0 };

	for (size_t i = 0; !plan->request->trust && i < changes->n; i++)
		if (is_deletion(plan, &changes->v[i]))
			strv_take(&sizes, size_key(plan->rulings[i].seen.size));
	strv_sort_unique(&sizes);
	for (size_t i = 0; sizes.n && i < changes->n; i++)
		if (stays_behind(plan, &changes->v[i]))
			add_keys(plan, &changes->v[i], &sizes, &keys);
	strv_sort_unique(&keys);
	for (size_t i = 0; keys.n && i < changes->n; i++)
		if (is_deletion(plan, &changes->v[i]) && was_moved(plan, &changes->v[i], &keys))
			plan_rule(plan, &changes->v[i], VERDICT_HELD, MOVED);
}
