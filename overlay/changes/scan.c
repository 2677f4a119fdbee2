/*
 * changes_scan(): walks each layer beside its base. An overlay's layer holds only what
 * was touched, and marks what is gone, but in an opaque folder what is missing is gone. A copy
 * holds everything, and its baseline tells what was touched and what is gone.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "overlay/changes/baseline.h"
#include "overlay/changes/changes.h"

#define NEVER SIZE_MAX
#define LIST_BYTES_MAX (512 << 20)

struct scan {
	struct changes *changes;
	size_t bytes;
	const struct layer *layer;
	struct baseline baseline;
	size_t opaque_from; /* the depth of the highest opaque folder that the walk is in */
};

struct removal {
	struct scan *scan;
	const char *path;
};

static char *join(const char *folder, const char *name)
{
	return *folder ? path_join(folder, name) : xstrdup(name);
}

static bool any_above(const struct strv *folders, const char *path)
{
	for (size_t i = 0; i < folders->n; i++)
		if (path_below(path, folders->v[i]))
			return true;
	return false;
}

/* `old` is what the base has there, or NULL. */
static int add(struct scan *s, const char *path, const struct stat *old, struct change change)
{
	struct changes *changes = s->changes;

	s->bytes += sizeof(change) + strlen(path);
	if (s->bytes > LIST_BYTES_MAX)
		return -E2BIG;
	change.path = join(s->layer->prefix, path);
	change.layer = (unsigned int)(s->layer - changes->layers.v);
	if (old) {
		change.old_mode = old->st_mode;
		change.old_ino = old->st_ino;
		change.old_ctime_ns = timespec_ns(&old->st_ctim);
		if (!s->layer->digest && !S_ISDIR(old->st_mode) &&
		    change.old_ctime_ns > timespec_ns(&changes->layers.started))
			change.flags |= CHANGE_STALE;
	}
	if (strlen(change.path) > FOLDER_PATH_MAX)
		change.flags |= CHANGE_TOO_DEEP;
	ARRAY_PUSH(changes->v, changes->n, change);
	return change.flags & CHANGE_TOO_DEEP ? TREE_SKIP : 0;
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
	AUTO_FREE char *path = join(removal->path, entry->path);

	if (!was_shown(removal->scan, entry->dir, entry->name, path, &entry->st))
		return TREE_SKIP;
	return add(removal->scan, path, &entry->st, (struct change){ 0 });
}

static int add_contents_removed(struct scan *s, int dir, const char *name, const char *path)
{
	static const struct tree_visitor visitor = { .visit = visit_removed };

	if (!kernel_may_list(dir, name))
		return 0;
	return tree_walk(dir, name, -1, &visitor, &(struct removal){ s, path }, NULL);
}

/* The base's entry `name` of `dir` is gone, with all in it. */
static int add_removed(struct scan *s, int dir, const char *name, const char *path)
{
	struct stat st;
	int r;

	if (dir < 0 || any_above(&s->layer->hidden, path) ||
	    fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !was_shown(s, dir, name, path, &st))
		return 0;
	r = add(s, path, &st, (struct change){ 0 });
	if (r != 0 || !S_ISDIR(st.st_mode))
		return MIN(r, 0);
	return add_contents_removed(s, dir, name, path);
}

static bool is_same(const struct scan *s, const struct tree_entry *entry, const struct node *old)
{
	AUTO_ENTRY struct node new = ENTRY_INIT;

	if (entry->st.st_mode != old->st.st_mode)
		return false;
	return S_ISDIR(old->st.st_mode) ||
	       (entry_find(&new, entry->dir, entry->name, s->changes->at_rest) == 0 &&
		entry_same(&new, old));
}

static int compare_with_base(struct scan *s, const struct tree_entry *entry)
{
	struct change change = { .new_mode = entry->st.st_mode };
	AUTO_ENTRY struct node old = ENTRY_INIT;
	bool folder = S_ISDIR(entry->st.st_mode), copy = !s->layer->overlay;
	bool was_copied = baseline_find(&s->baseline, entry->path) != NULL;
	int r;

	if (any_above(&s->layer->hidden, entry->path)) {
		change.flags = CHANGE_HIDDEN;
		return add(s, entry->path, NULL, change);
	}
	if (entry_find(&old, entry->twin, entry->name, false) < 0) {
		if (!folder && was_copied)
			change.flags = CHANGE_STALE; /* the host has removed it */
		return add(s, entry->path, NULL, change);
	}
	if (is_same(s, entry, &old))
		return strlen(entry->path) > FOLDER_PATH_MAX ? TREE_SKIP : 0;
	if (copy && !was_copied && !S_ISDIR(old.st.st_mode))
		change.flags = CHANGE_STALE; /* the agent never saw the host's */
	change_digest(&old, change.old_digest);
	r = add(s, entry->path, &old.st, change);
	if (r == 0 && !copy && S_ISDIR(old.st.st_mode) && !folder)
		r = add_contents_removed(s, entry->twin, entry->name, entry->path);
	return r;
}

static int visit_overlay(const struct tree_entry *entry, void *arg)
{
	struct scan *s = arg;

	if (strv_contains(&s->layer->mounts, entry->path))
		return TREE_SKIP;
	if (S_ISCHR(entry->st.st_mode) && entry->st.st_rdev == 0)
		return add_removed(s, entry->twin, entry->name, entry->path);
	return compare_with_base(s, entry);
}

static bool is_opaque(int dir)
{
	char value;

	return fgetxattr(dir, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

static int enter_overlay(const struct tree_entry *entry, void *arg)
{
	AUTO_STRV struct strv names = { 0 };
	struct scan *s = arg;
	struct stat st;
	int r = 0;

	if (entry->twin < 0)
		return 0;
	if (s->opaque_from == NEVER && is_opaque(entry->dir))
		s->opaque_from = entry->depth;
	if (s->opaque_from == NEVER || tree_list(entry->twin, &names) < 0)
		return 0;
	for (size_t i = 0; r == 0 && i < names.n; i++) {
		if (fstatat(entry->dir, names.v[i], &st, AT_SYMLINK_NOFOLLOW) < 0) {
			AUTO_FREE char *path = join(entry->path, names.v[i]);

			r = add_removed(s, entry->twin, names.v[i], path);
		}
	}
	return r;
}

static int leave_overlay(const struct tree_entry *entry, void *arg)
{
	struct scan *s = arg;

	if (s->opaque_from == entry->depth)
		s->opaque_from = NEVER;
	return 0;
}

static int visit_copy(const struct tree_entry *entry, void *arg)
{
	struct scan *s = arg;
	struct baseline_entry *before = baseline_find(&s->baseline, entry->path);

	if (before)
		before->seen = true;
	if (strv_contains(&s->layer->mounts, entry->path))
		return TREE_SKIP;
	if (before && baseline_matches(before, &entry->st))
		return strlen(entry->path) > FOLDER_PATH_MAX ? TREE_SKIP : 0;
	return compare_with_base(s, entry);
}

static int add_unseen(struct scan *s, int base)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < s->baseline.n; i++) {
		const char *path = s->baseline.v[i].path;
		AUTO_ENTRY struct node old = ENTRY_INIT;

		if (!s->baseline.v[i].seen && !any_above(&s->layer->mounts, path) &&
		    !any_above(&s->layer->hidden, path) && entry_find(&old, base, path, false) == 0)
			r = add(s, path, &old.st, (struct change){ 0 });
	}
	return MIN(r, 0);
}

static int scan_layer(struct scan *s, struct error *err)
{
	const bool unlock = s->changes->at_rest;
	const struct tree_visitor overlay = { visit_overlay, enter_overlay, leave_overlay, unlock };
	const struct tree_visitor copy = { .visit = visit_copy, .unlock = unlock };
	/* If the host has removed it meanwhile, all in the layer is new. */
	AUTO_CLOSE int base = layer_open_base(s->layer);
	int dir = s->changes->layers.dir, r;

	s->opaque_from = NEVER;
	if (s->layer->overlay)
		return tree_walk(dir, s->layer->name, base, &overlay, s, err);
	r = baseline_load(&s->baseline, dir, s->layer->name, err);
	r = r ?: tree_walk(dir, s->layer->name, base, &copy, s, err);
	r = r ?: add_unseen(s, base);
	baseline_free(&s->baseline);
	return r;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return strcmp(a->path, b->path);
}

/* A run that continues another has that one's conflicts with the host. */
static int inherit_conflicts(struct changes *changes, struct error *err)
{
	AUTO_LISTING struct listing listing = { 0 };
	int r = listing_load(&listing, changes->layers.dir, CONFLICTS_NAME, CONFLICTS_NAME, err);

	for (const char *path; r == 0 && (path = listing_next(&listing));) {
		const struct change *change = changes_find(changes, path);

		if (change)
			changes->v[change - changes->v].flags |= CHANGE_STALE;
	}
	return r == -ENOENT ? 0 : r;
}

int changes_scan(struct changes *changes, struct error *err)
{
	struct scan s = { .changes = changes };

	for (size_t i = 0; i < changes->layers.n; i++) {
		int r;

		s.layer = &changes->layers.v[i];
		r = scan_layer(&s, err);
		if (r == -E2BIG)
			return fail(err, E2BIG,
				    "the changes to %s are too many: over %d MiB of names",
				    s.layer->inside, LIST_BYTES_MAX >> 20);
		if (r < 0) {
			error_prefix(err, "cannot list the changes to %s", s.layer->inside);
			return r;
		}
	}
	if (changes->n == 0)
		return 0;
	qsort(changes->v, changes->n, sizeof(*changes->v), compare_changes);
	return changes->layers.workspace ? inherit_conflicts(changes, err) : 0;
}
