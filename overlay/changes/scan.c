/*
 * changes_scan(): walks each layer beside its base, and judges each entry against what its path
 * was when the run started, which origin.c works out. An overlay's layer holds only what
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
#include "overlay/changes/origin.h"
#include "overlay/changes/originals.h"
#include "overlay/changes/stored_list.h"

#define NEVER SIZE_MAX
#define DELETED_DIGESTED_MAX (16 << 20) /* removing a large tree must not mean reading it */
#define DIGEST_COST (16 << 10)
#define LIST_BYTES_MAX (512 << 20)

struct scan {
	struct changes *changes;
	size_t bytes, deleted_digested;
	const struct layer *layer;
	struct baseline baseline;
	struct origins origins;
	bool removed_refs;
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

static struct change describe(const struct scan *s, const struct origin *origin)
{
	static const unsigned int flags[] = {
		[ORIGIN_UNCHANGED] = 0,
		[ORIGIN_CHANGED] = CHANGE_STALE | CHANGE_TRUE_BASE,
		[ORIGIN_UNKNOWN] = CHANGE_STALE,
	};

	return (struct change){ .layer = (unsigned int)(s->layer - s->changes->layers.v),
				.flags = flags[origin->kind],
				.old_mode = origin->mode,
				.old_ino = origin->ino,
				.old_ctime_ns = origin->ctime_ns,
				.old_mtime_ns = origin->mtime_ns,
				.old_size = origin->size };
}

static int skip_if_too_deep(const char *path)
{
	return strlen(path) > FOLDER_PATH_MAX ? TREE_SKIP : 0;
}

static int add(struct scan *s, const char *path, struct change change)
{
	struct changes *changes = s->changes;

	s->bytes += sizeof(change) + strlen(path);
	if (s->bytes > LIST_BYTES_MAX)
		return -E2BIG;
	change.path = join(s->layer->prefix, path);
	if (skip_if_too_deep(change.path))
		change.flags |= CHANGE_TOO_DEEP;
	ARRAY_PUSH(changes->v, changes->n, change);
	return skip_if_too_deep(change.path);
}

static bool is_git_ref(const struct scan *s, const char *path)
{
	return (s->layer->repository || strstr(path, ".git/")) && strstr(path, "refs/");
}

/* Whether `entry` is what the run started from, by the run's copy of that. */
static bool matches_original(const struct scan *s, const struct change *change,
			     const struct node *entry)
{
	AUTO_ENTRY struct node original = ENTRY_INIT;

	return entry->st.st_mode == change->old_mode &&
	       originals_find(&s->changes->layers, change, &original) == 0 &&
	       entry_same(&original, entry);
}

/* `now` is the host's entry, if it has one. A file that it only touched is not stale. */
static struct change change_from(struct scan *s, const char *path, const struct origin *origin,
				 const struct node *now)
{
	struct change change = describe(s, origin);

	if (origin->kind == ORIGIN_CHANGED) {
		origins_restore(&s->origins, path, &change);
		if (now->fd >= 0 && matches_original(s, &change, now))
			change.flags = 0;
	}
	return change;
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
	change = change_from(s, path, &origin, &now);
	/* By this, a later touch is told from an edit, and the file's new name is found. */
	if (S_ISREG(origin.mode) && !change.flags && s->deleted_digested < DELETED_DIGESTED_MAX) {
		change_digest(&now, change.old_digest);
		s->deleted_digested += DIGEST_COST + (*change.old_digest ? origin.size : 0);
	}
	return add(s, path, change);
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
	return add_deletion(removal->scan, entry->dir, entry->name, path);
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
	r = add_deletion(s, dir, name, path);
	if (r != 0 || !S_ISDIR(st.st_mode))
		return MIN(r, 0);
	return add_contents_removed(s, dir, name, path);
}

static bool was_copied_up(const struct tree_entry *entry)
{
	AUTO_FREE char *path = path_join(FD_PATH(entry->dir), entry->name);

	return lgetxattr(path, "user.overlay.origin", NULL, 0) >= 0;
}

/* The layer itself can tell that the agent had the path, or never saw the host's. */
static struct origin origin_of(struct scan *s, const struct tree_entry *entry,
			       const struct node *now)
{
	const struct baseline_entry *copied = baseline_find(&s->baseline, entry->path);
	struct origin origin =
		origins_find(&s->origins, entry->path, now->fd < 0 ? NULL : &now->st);

	if (S_ISDIR(entry->st.st_mode) && (!origin.mode || S_ISDIR(origin.mode))) {
		if (origin.kind == ORIGIN_UNKNOWN && copied && S_ISDIR(copied->mode) &&
		    now->fd >= 0 && copied->mode == now->st.st_mode)
			origin.kind = ORIGIN_UNCHANGED;
	} else if (!origin.mode && now->fd < 0 && origin.may_be_removed &&
		   (copied || was_copied_up(entry))) {
		origin = (struct origin){ ORIGIN_UNKNOWN, .mode = entry->st.st_mode };
	} else if (!s->layer->overlay && !copied && origin.mode && !S_ISDIR(origin.mode)) {
		origin.kind = ORIGIN_UNKNOWN;
	}
	return origin;
}

static bool is_unchanged(const struct scan *s, const struct tree_entry *entry,
			 const struct change *change, const struct node *now)
{
	const bool like_host = now->fd >= 0 && entry->st.st_mode == now->st.st_mode;
	const bool true_base = change->flags & CHANGE_TRUE_BASE;
	AUTO_ENTRY struct node new = ENTRY_INIT;

	if (S_ISDIR(entry->st.st_mode))
		return like_host || (true_base && entry->st.st_mode == change->old_mode);
	if (!(like_host || true_base) ||
	    entry_find(&new, entry->dir, entry->name, s->changes->at_rest) < 0)
		return false;
	return (like_host && entry_same(&new, now)) ||
	       (true_base && matches_original(s, change, &new));
}

static int compare_with_base(struct scan *s, const struct tree_entry *entry)
{
	const bool hidden = any_above(&s->layer->hidden, entry->path);
	AUTO_ENTRY struct node now = ENTRY_INIT;
	struct origin origin = { 0 };
	struct change change;
	int r;

	if (!hidden) {
		(void)!entry_find(&now, entry->twin, entry->name, false);
		origin = origin_of(s, entry, &now);
	}
	change = change_from(s, entry->path, &origin, &now);
	if (is_unchanged(s, entry, &change, &now))
		return skip_if_too_deep(entry->path);
	change.flags |= hidden ? CHANGE_HIDDEN : 0;
	change.new_mode = entry->st.st_mode;
	change.new_size = S_ISDIR(change.new_mode) ? 0 : (uint64_t)entry->st.st_size;
	if (now.fd >= 0 && !(change.flags & CHANGE_STALE))
		change_digest(&now, change.old_digest);
	r = add(s, entry->path, change);
	if (r == 0 && s->layer->overlay && now.fd >= 0 && S_ISDIR(now.st.st_mode) &&
	    !S_ISDIR(change.new_mode))
		r = add_contents_removed(s, entry->twin, entry->name, entry->path);
	return r;
}

static bool is_whiteout(const struct stat *st)
{
	return S_ISCHR(st->st_mode) && st->st_rdev == 0;
}

static int visit_overlay(const struct tree_entry *entry, void *arg)
{
	struct scan *s = arg;

	if (strv_contains(&s->layer->mounts, entry->path))
		return TREE_SKIP;
	if (!is_whiteout(&entry->st))
		return compare_with_base(s, entry);
	s->removed_refs |= is_git_ref(s, entry->path);
	return add_removed(s, entry->twin, entry->name, entry->path);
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
		return skip_if_too_deep(entry->path);
	return compare_with_base(s, entry);
}

static int add_unseen(struct scan *s, int base)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < s->baseline.n; i++) {
		const char *path = s->baseline.v[i].path;

		s->removed_refs |= !s->baseline.v[i].seen && is_git_ref(s, path);
		if (!s->baseline.v[i].seen && !any_above(&s->layer->mounts, path) &&
		    !any_above(&s->layer->hidden, path))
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
	while (*above && entry_find(&entry, s->layer->top, above, false) == -ENOTDIR)
		*(strrchr(above, '/') ?: above) = '\0';
	return entry.fd >= 0 && is_whiteout(&entry.st);
}

/*
 * What both sides removed is no change, except for a ref's file: one side may have deleted the ref
 * while the other only moved it to packed-refs.
 */
static int add_refs_removed_by_both(struct scan *s, int base)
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
			r = add(s, path, change_from(s, path, &origin, &now));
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
	origins_enter_layer(&s->origins, s->layer, base);
	if (s->layer->overlay)
		return tree_walk(dir, s->layer->name, base, &overlay, s, err) ?:
			       add_refs_removed_by_both(s, base);
	r = baseline_load(&s->baseline, dir, s->layer->name, err);
	r = r ?: tree_walk(dir, s->layer->name, base, &copy, s, err);
	r = r ?: add_unseen(s, base) ?: add_refs_removed_by_both(s, base);
	baseline_free(&s->baseline);
	return r;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return strcmp(a->path, b->path);
}

static int scan_layers(struct scan *s, struct error *err)
{
	const struct changes *changes = s->changes;

	for (size_t i = 0; i < changes->layers.n; i++) {
		int r;

		s->layer = &changes->layers.v[i];
		r = scan_layer(s, err);
		if (r == -E2BIG)
			return fail(err, E2BIG,
				    "the changes to %s are too many: over %d MiB of names",
				    s->layer->inside, LIST_BYTES_MAX >> 20);
		if (r < 0) {
			error_prefix(err, "cannot list the changes to %s", s->layer->inside);
			return r;
		}
	}
	return 0;
}

int changes_scan(struct changes *changes, struct error *err)
{
	struct scan s = { .changes = changes, .origins.layers = &changes->layers };
	int r = scan_layers(&s, err);

	origins_free(&s.origins);
	if (r < 0 || changes->n == 0)
		return r;
	qsort(changes->v, changes->n, sizeof(*changes->v), compare_changes);
	return changes->layers.workspace ? stored_list_inherit(changes, err) : 0;
}
