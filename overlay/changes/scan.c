/*
 * changes_scan(): walks each layer beside its base, and judges each entry against what its path
 * was when the run started, which origin.c works out. An overlay's layer holds only what was
 * touched, and marks what is gone, but in an opaque folder what is missing is gone. A copy holds
 * everything, and its baseline tells what was touched and what is gone.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "overlay/changes/originals.h"
#include "overlay/changes/scan.h"
#include "overlay/changes/stored_list.h"

#define NEVER SIZE_MAX
#define LIST_BYTES_MAX (512 << 20)

char *scan_join(const char *folder, const char *name)
{
	return *folder ? path_join(folder, name) : xstrdup(name);
}

bool scan_is_beneath(const struct strv *folders, const char *path)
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

int scan_add(struct scan *s, const char *path, struct change change)
{
	struct changes *changes = s->changes;

	s->bytes += sizeof(change) + strlen(path);
	if (s->bytes > LIST_BYTES_MAX)
		return -E2BIG;
	change.path = scan_join(s->layer->prefix, path);
	if (skip_if_too_deep(change.path))
		change.flags |= CHANGE_TOO_DEEP;
	ARRAY_PUSH(changes->v, changes->n, change);
	return skip_if_too_deep(change.path);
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

/* A file that the host only touched is not stale. */
struct change scan_change_from(struct scan *s, const char *path, const struct origin *origin,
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
	const bool hidden = scan_is_beneath(&s->layer->hidden, entry->path);
	AUTO_ENTRY struct node now = ENTRY_INIT;
	struct origin origin = { 0 };
	struct change change;
	int r;

	if (!hidden) {
		(void)!entry_find(&now, entry->twin, entry->name, false);
		origin = origin_of(s, entry, &now);
	}
	change = scan_change_from(s, entry->path, &origin, &now);
	if (is_unchanged(s, entry, &change, &now))
		return skip_if_too_deep(entry->path);
	change.flags |= hidden ? CHANGE_HIDDEN : 0;
	change.new_mode = entry->st.st_mode;
	change.new_size = S_ISDIR(change.new_mode) ? 0 : (uint64_t)entry->st.st_size;
	if (now.fd >= 0 && !(change.flags & CHANGE_STALE))
		change_digest(&now, change.old_digest);
	r = scan_add(s, entry->path, change);
	if (r == 0 && s->layer->overlay && now.fd >= 0 && S_ISDIR(now.st.st_mode) &&
	    !S_ISDIR(change.new_mode))
		r = scan_add_contents_removed(s, entry->twin, entry->name, entry->path);
	return r;
}

static int visit_overlay(const struct tree_entry *entry, void *arg)
{
	struct scan *s = arg;

	if (strv_contains(&s->layer->mounts, entry->path))
		return TREE_SKIP;
	if (!is_whiteout(&entry->st))
		return compare_with_base(s, entry);
	return scan_add_removed(s, entry->twin, entry->name, entry->path);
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
			AUTO_FREE char *path = scan_join(entry->path, names.v[i]);

			r = scan_add_removed(s, entry->twin, names.v[i], path);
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
			       scan_add_refs_removed_by_both(s, base);
	r = baseline_load(&s->baseline, dir, s->layer->name, err);
	r = r ?: tree_walk(dir, s->layer->name, base, &copy, s, err);
	r = r ?: scan_add_unseen(s, base) ?: scan_add_refs_removed_by_both(s, base);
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
