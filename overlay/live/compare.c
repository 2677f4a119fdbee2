#include "overlay/live/compare.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"

static bool is_same(const struct live_layer *l, const struct item *old, const struct item *new)
{
	AUTO_CONTENT struct content before = CONTENT_INIT, after = CONTENT_INIT;

	if (old->mode != new->mode || old->size != new->size)
		return false;
	return S_ISDIR(old->mode) || item_is_untouched(old, new) ||
	       (content_open(&before, &l->start, old) == 0 &&
		content_open(&after, &l->later, new) == 0 && content_same(&before, &after));
}

static void add_change(struct changes *changes, size_t layer, const char *path,
		       const struct item *old, const struct item *new)
{
	const char *prefix = changes->layers.v[layer].prefix;
	const bool unlisted = new &&S_ISDIR(new->mode) && new->state == ITEM_UNKEPT;

	ARRAY_PUSH(changes->v, changes->n,
		   (struct change){ .path = *prefix ? path_join(prefix, path) : xstrdup(path),
				    .layer = (unsigned int)layer,
				    .flags = unlisted ? CHANGE_TOO_DEEP : 0,
				    .old_mode = old ? old->mode : 0,
				    .new_mode = new ? new->mode : 0,
				    .old_size = old ? old->size : 0,
				    .new_size = new ? new->size : 0 });
}

/* Whether the start's entry `i` comes before the later entry `k`. Past its end, a list is last. */
static int order_of(const struct live_layer *l, size_t i, size_t k)
{
	if (i >= l->start.n || k >= l->later.n)
		return i >= l->start.n ? 1 : -1;
	return inventory_order(item_path(&l->start, &l->start.v[i]),
			       item_path(&l->later, &l->later.v[k]));
}

/* What was in a folder that could not be listed at the start is not known to be new. */
static void compare_layer(struct changes *changes, size_t layer)
{
	const struct live_layer *l = &changes->live->layers[layer];
	const char *unlisted = NULL;

	for (size_t i = 1, k = 1; i < l->start.n || k < l->later.n;) {
		const int order = order_of(l, i, k);
		const struct item *old = order > 0 ? NULL : &l->start.v[i++];
		const struct item *new = order < 0 ? NULL : &l->later.v[k++];
		const struct item *first = order > 0 ? new : old;
		const char *path = item_path(order > 0 ? &l->later : &l->start, first);

		if (first->state == ITEM_IGNORED || (unlisted && path_below(path, unlisted)))
			continue;
		if (order <= 0 && first->state == ITEM_UNKEPT && S_ISDIR(first->mode))
			unlisted = path;
		if (order != 0 || !is_same(l, old, new))
			add_change(changes, layer, path, old, new);
	}
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

static void list_changes(struct changes *changes)
{
	while (changes->n)
		free(changes->v[--changes->n].path);
	free(take_ptr(changes->v));
	for (size_t i = 0; i < changes->live->n; i++)
		compare_layer(changes, i);
	if (changes->n)
		qsort(changes->v, changes->n, sizeof(*changes->v), compare_paths);
}

static int take_now(struct changes *changes, size_t layer, struct error *err)
{
	struct live_layer *l = &changes->live->layers[layer];

	changes->live->until_now = true;
	inventory_free(&l->later);
	return inventory_take(&l->later,
			      &(struct inventory_request){ .layer = &changes->layers.v[layer],
							   .top = l->top,
							   .packs = -1,
							   .previous = &l->start,
							   .during_run = true,
							   .unlock = changes->at_rest },
			      err);
}

static int open_layer(struct changes *changes, size_t layer, struct error *err)
{
	struct live_layer *l = &changes->live->layers[layer];
	int r;

	l->packs = kernel_open(changes->live->dir, changes->layers.v[layer].name, O_PATH, 0);
	l->top = layer_open_base(&changes->layers.v[layer]);
	changes->live->n++;
	if (faccessat(l->packs, INVENTORY_START, F_OK, 0) < 0)
		return fail(err, ENOENT, "it has no files: its agent has not started");
	r = inventory_load(&l->start, l->packs, INVENTORY_START, err);
	if (r == 0 && inventory_load(&l->later, l->packs, INVENTORY_END, NULL) < 0)
		r = take_now(changes, layer, err);
	return r;
}

int live_changes_open(struct changes *changes, const char *run_dir, struct error *err)
{
	AUTO_FREE char *path = path_join(run_dir, LIVE_FOLDER);
	struct live_changes *live =
		xcalloc(1, sizeof(*live) + changes->layers.n * sizeof(*live->layers));
	int r = 0;

	changes->live = live;
	live->dir = kernel_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
	/* The guard holds this lock, and outlasts a supervisor that was killed. */
	if (changes->at_rest)
		(void)TEMP_FAILURE_RETRY(flock(live->dir, LOCK_SH));
	for (size_t i = 0; r == 0 && i < changes->layers.n; i++)
		r = open_layer(changes, i, err);
	if (r == 0)
		list_changes(changes);
	return r;
}

void live_changes_close(struct live_changes *live)
{
	if (!live)
		return;
	for (struct live_layer *l = live->layers; l < live->layers + live->n; l++) {
		inventory_free(&l->start);
		inventory_free(&l->later);
		close_fd(&l->packs);
		close_fd(&l->top);
	}
	close_fd(&live->dir);
	free(live);
}

static bool is_lost(const struct live_layer *l)
{
	AUTO_STRV struct strv names = { 0 };

	if (l->top < 0)
		return true;
	if (tree_list(l->top, &names) < 0)
		return false;
	return (!names.n && l->later.n > 1) ||
	       (inventory_find(&l->later, ".git") && !strv_contains(&names, ".git"));
}

int live_changes_add_losses(struct changes *changes, struct error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < changes->live->n; i++)
		if (is_lost(&changes->live->layers[i]) && (r = take_now(changes, i, err)) == 0)
			list_changes(changes);
	return r;
}

int live_change_read(const struct changes *changes, const struct change *change, bool after,
		     size_t max, struct buf *out)
{
	const struct live_layer *l = &changes->live->layers[change->layer];
	const struct inventory *inventory = after ? &l->later : &l->start;
	const struct item *item = inventory_find(inventory, change_layer_path(changes, change));
	AUTO_CONTENT struct content content = CONTENT_INIT;

	if (!item)
		return -ENOENT;
	if (item->size > max)
		return -EFBIG;
	return content_open(&content, inventory, item) ?: content_read(&content, max, out);
}
