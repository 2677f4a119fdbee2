/* The part of a scan that finds what the run deleted. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/tree.h"
#include "overlay/changes/scan.h"

#define DELETED_DIGESTED_MAX (16 << 20) /* removing a large tree must not mean reading it */
#define DIGEST_COST (16 << 10)

struct removal {
	struct scan *scan;
	const char *path;
};

static bool is_git_ref(const struct scan *s, const char *path)
{
	return (s->layer->repository || strstr(path, ".git/")) && strstr(path, "refs/");
}

/* The host's entry `name` of `dir` is gone from the run. What the host made meanwhile stays. */
static int add_deletion(struct scan *s, int dir, const char *name, const char *path)
{
	AUTO_ENTRY struct node now = ENTRY_INIT;
	struct origin origin;
	struct change change;

	if (entry_find(&now, dir, name, false) < 0)
		return TREE_SKIP;
	origin = origins_find(&s->origins, path, &now.st);
	if (!origin.mode)
		return TREE_SKIP;
	/* A folder goes only once it is empty, so what the host did to it decides nothing. */
	if (S_ISDIR(origin.mode) && S_ISDIR(now.st.st_mode))
		origin.kind = ORIGIN_UNCHANGED;
	change = scan_change_from(s, path, &origin, &now);
	/* By this, a later touch is told from an edit, and the file's new name is found. */
	if (S_ISREG(origin.mode) && !change.flags && s->deleted_digested < DELETED_DIGESTED_MAX) {
		change_digest(&now, change.old_digest);
		s->deleted_digested += DIGEST_COST + (*change.old_digest ? origin.size : 0);
	}
	return scan_add(s, path, change);
}

/* Whether the agent ever had this entry of the base. */
static bool was_shown(const struct scan *s, int dir, const char *name, const char *path,
		      const struct stat *st)
{
	if (strv_contains(&s->layer->hidden, path) || strv_contains(&s->layer->mounts, path))
		return false;
	return !S_ISDIR(st->st_mode) || kernel_may_list(dir, name);
}

static int visit_removed(const struct tree_entry *entry, void *arg)
{
	struct removal *removal = arg;
	AUTO_FREE char *path = scan_join(removal->path, entry->path);

	if (!was_shown(removal->scan, entry->dir, entry->name, path, &entry->st))
		return TREE_SKIP;
	return add_deletion(removal->scan, entry->dir, entry->name, path);
}

int scan_add_contents_removed(struct scan *s, int dir, const char *name, const char *path)
{
	static const struct tree_visitor visitor = { .visit = visit_removed };

	if (!kernel_may_list(dir, name))
		return 0;
	return tree_walk(dir, name, -1, &visitor, &(struct removal){ s, path }, NULL);
}

int scan_add_removed(struct scan *s, int dir, const char *name, const char *path)
{
	struct stat st;
	int r;

	s->removed_refs |= is_git_ref(s, path);
	if (dir < 0 || scan_is_beneath(&s->layer->hidden, path) ||
	    fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !was_shown(s, dir, name, path, &st))
		return 0;
	r = add_deletion(s, dir, name, path);
	if (r != 0 || !S_ISDIR(st.st_mode))
		return MIN(r, 0);
	return scan_add_contents_removed(s, dir, name, path);
}

int scan_add_unseen(struct scan *s, int base)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < s->baseline.n; i++) {
		const char *path = s->baseline.v[i].path;

		s->removed_refs |= !s->baseline.v[i].seen && is_git_ref(s, path);
		if (!s->baseline.v[i].seen && !scan_is_beneath(&s->layer->mounts, path) &&
		    !scan_is_beneath(&s->layer->hidden, path))
			r = add_deletion(s, base, path, path);
	}
	return MIN(r, 0);
}

static bool agent_removed(const struct scan *s, const char *path)
{
	const struct baseline_entry *copied = baseline_find(&s->baseline, path);
	AUTO_FREE char *above = xstrdup(path);
	AUTO_ENTRY struct node entry = ENTRY_INIT;

	if (!s->layer->overlay)
		return copied && !copied->seen;
	while (*above && entry_find(&entry, layer_top(&s->changes->layers, s->layer), above,
				    false) == -ENOTDIR)
		*(strrchr(above, '/') ?: above) = '\0';
	return entry.fd >= 0 && is_whiteout(&entry.st);
}

/*
 * What both sides removed is no change, except for a ref's file: one side may have deleted the ref
 * while the other only moved it to packed-refs.
 */
int scan_add_refs_removed_by_both(struct scan *s, int base)
{
	const char *path;
	int r = 0;

	for (size_t at = 0;
	     r >= 0 && s->removed_refs && (path = origins_next_path(&s->origins, &at));) {
		AUTO_ENTRY struct node now = ENTRY_INIT;
		struct origin origin;

		if (!is_git_ref(s, path) || entry_find(&now, base, path, false) == 0 ||
		    !agent_removed(s, path))
			continue;
		origin = origins_find(&s->origins, path, NULL);
		if (S_ISREG(origin.mode))
			r = scan_add(s, path, scan_change_from(s, path, &origin, &now));
	}
	return MIN(r, 0);
}
