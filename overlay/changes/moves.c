/*
 * A layer records a move as a deletion and a new file. If the new file is not applied, applying the
 * deletion would leave the host with neither. The two are matched by content. A file that was moved
 * and then edited is matched by its name, but only with one that is held back.
 */
#include <string.h>

#include "base/alloc.h"
#include "overlay/changes/plan.h"

#define LOOKALIKES_MAX ((size_t)32)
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
	       plan_journal_entry(plan, change)->state != JOURNAL_DONE;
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

/* A file that the run added. One that it only moved there still has its old size and mtime. */
struct arrival {
	uint64_t size, mtime_ns;
	const struct change *change;
};

static int compare_arrivals(const void *left, const void *right)
{
	const struct arrival *a = left, *b = right;

	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return (a->mtime_ns > b->mtime_ns) - (a->mtime_ns < b->mtime_ns);
}

static void list_arrivals(struct arrivals *all, const struct changes *changes)
{
	all->listed = true;
	for (const struct change *c = changes->v; c < changes->v + changes->n; c++) {
		AUTO_ENTRY struct node new = ENTRY_INIT;

		if (!c->old_mode && S_ISREG(c->new_mode) && !change_in_git(c) &&
		    change_find_new(changes, c, &new) == 0)
			ARRAY_PUSH(all->v, all->n,
				   (struct arrival){ (uint64_t) new.st.st_size,
						     timespec_ns(&new.st.st_mtim), c });
	}
	if (all->n)
		qsort(all->v, all->n, sizeof(*all->v), compare_arrivals);
}

/* Files that were written in one tick look alike, so the content has the last word. */
const struct change *plan_find_new_name(struct plan *plan, struct arrivals *all,
					const struct change *from)
{
	const struct arrival key = { from->old_size, from->old_mtime_ns, NULL }, *at = NULL;
	AUTO_ENTRY struct node old = ENTRY_INIT;
	size_t first;

	if (!all->listed)
		list_arrivals(all, plan->changes);
	if (all->n && key.size)
		at = bsearch(&key, all->v, all->n, sizeof(key), compare_arrivals);
	if (!at || (!*from->old_digest && host_git_find_old(&plan->host_git, from, &old) < 0))
		return NULL;
	first = (size_t)(at - all->v) - MIN((size_t)(at - all->v), LOOKALIKES_MAX);
	for (size_t i = first; i < MIN(all->n, first + 2 * LOOKALIKES_MAX); i++) {
		AUTO_ENTRY struct node new = ENTRY_INIT;

		if (compare_arrivals(&all->v[i], &key) == 0 &&
		    change_find_new(plan->changes, all->v[i].change, &new) == 0 &&
		    (old.fd < 0 ? change_digest_matches(from, &new) : entry_same(&old, &new)))
			return all->v[i].change;
	}
	return NULL;
}
