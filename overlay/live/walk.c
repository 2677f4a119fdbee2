/* Takes an inventory. The agent may be at work, so all is opened by name from its folder. */
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "base/fs.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "overlay/live/ignored.h"
#include "overlay/live/pack.h"

#define DEPTH_MAX 256
#define FOLDER_PATH_MAX 3839 /* so that any name in it fits in PATH_MAX */
#define COARSEST_TICK_NS 2000000000

struct walk {
	const struct inventory_request *request;
	struct inventory *inventory;
	struct pack_writer writer;
	struct buf path;
	size_t cursor; /* in request->previous */
	size_t depth;
	uint64_t began_ns;
};

static const struct item *find_previous(struct walk *w)
{
	const struct inventory *previous = w->request->previous;

	for (; w->cursor < previous->n; w->cursor++) {
		const char *path = item_path(previous, &previous->v[w->cursor]);

		if (strcmp(path, buf_str(&w->path)) == 0)
			return &previous->v[w->cursor++];
		if (inventory_order(path, buf_str(&w->path)) > 0)
			break;
	}
	return NULL;
}

/* A second write within one tick of the filesystem's clock would leave the ctime as it is. */
static void push(struct walk *w, struct item item)
{
	const bool whole_seconds = item.ctime_ns % 1000000000 == 0;

	if (item.pack && item.ctime_ns + (whole_seconds ? COARSEST_TICK_NS : 0) >= w->began_ns)
		item.ctime_ns = 0;
	item.path = w->inventory->names.len;
	buf_add(&w->inventory->names, buf_str(&w->path), w->path.len + 1);
	buf_add(&w->inventory->new_items, &item, sizeof(item));
}

static bool is_ignored(const struct walk *w, struct ignored *folder, const struct item *before,
		       const struct item *item)
{
	const struct layer *layer = w->request->layer;

	if (strv_contains(&layer->hidden, w->path.data) ||
	    strv_contains(&layer->mounts, w->path.data))
		return true;
	if (before && w->request->during_run)
		return before->state == ITEM_IGNORED;
	if (before && before->pack && !folder->changed && item_is_untouched(before, item))
		return false;
	if (!w->request->during_run && !S_ISREG(item->mode) && !S_ISDIR(item->mode) &&
	    !S_ISLNK(item->mode))
		return true;
	return ignored_has(folder, w->path.data, S_ISDIR(item->mode));
}

static int keep(struct walk *w, const struct ignored *folder, int dir, const char *name,
		const struct item *before, struct item *item)
{
	if (before && before->pack && item_is_untouched(before, item) &&
	    !pack_is_retired(&w->writer, before->pack)) {
		item->pack = before->pack;
		item->offset = before->offset;
	} else if ((!S_ISREG(item->mode) && !S_ISLNK(item->mode)) ||
		   (item->size > INVENTORY_FILE_MAX && !folder->in_git)) {
		item->state = ITEM_UNKEPT;
	} else if (w->request->packs >= 0) {
		return pack_add(&w->writer, dir, name, item);
	}
	return 0;
}

static int walk_folder(struct walk *w, struct ignored *above, int dir, struct item item);

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it */
static int walk_entry(struct walk *w, struct ignored *folder, int dir, const char *name)
{
	const struct item *before = find_previous(w);
	AUTO_CLOSE int inner = -1;
	struct item item;
	struct stat st;
	int r = 0;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	item = item_of(&st);
	if (is_ignored(w, folder, before, &item))
		item.state = ITEM_IGNORED;
	else if (!S_ISDIR(st.st_mode))
		r = keep(w, folder, dir, name, before, &item);
	else if (w->depth >= DEPTH_MAX || w->path.len > FOLDER_PATH_MAX)
		item.state = ITEM_UNKEPT;
	else if ((inner = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) >= 0)
		return walk_folder(w, folder, inner, item);
	else
		return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
	push(w, item);
	return r;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int walk_folder(struct walk *w, struct ignored *above, int dir, struct item item)
{
	const mode_t listable = S_IRUSR | S_IXUSR, mode = item.mode & ALLPERMS;
	const bool unlocked = w->request->unlock && (mode & listable) != listable &&
			      chmod(FD_PATH(dir), mode | listable) == 0;
	AUTO_IGNORED struct ignored folder = { 0 };
	AUTO_STRV struct strv names = { 0 };
	const size_t len = w->path.len;
	int r = tree_list(dir, &names);

	if (r == -EACCES)
		item.state = ITEM_UNKEPT;
	if (r == -EACCES || r == -ENOENT)
		r = 0;
	push(w, item);
	strv_sort_unique(&names);
	ignored_enter(&folder, above, w->request, buf_str(&w->path), &names);
	w->depth++;
	for (size_t i = 0; r == 0 && i < names.n; i++) {
		buf_truncate(&w->path, len);
		if (len)
			buf_add_char(&w->path, '/');
		buf_add_str(&w->path, names.v[i]);
		r = walk_entry(w, &folder, dir, names.v[i]);
	}
	w->depth--;
	if (unlocked)
		(void)chmod(FD_PATH(dir), mode);
	return r;
}

int inventory_take(struct inventory *inventory, const struct inventory_request *request,
		   struct error *err)
{
	struct walk w = {
		.request = request,
		.inventory = inventory,
		.writer = { .packs = request->packs,
			    .fd = -1,
			    .progress = { .doing = "keeping a copy for undo of",
					  .what = request->layer->source } },
	};
	struct timespec now;
	struct stat st;
	int r = 0, finished;

	*inventory = (struct inventory){ .packs = request->previous->packs, .top = request->top };
	if (request->packs >= 0)
		inventory->packs = request->packs;
	/* Only at the end, where no agent waits for the copying. */
	if (request->packs >= 0 && request->during_run)
		pack_retire(&w.writer, request->previous);
	(void)clock_gettime(CLOCK_REALTIME_COARSE, &now);
	w.began_ns = timespec_ns(&now);
	if (request->top >= 0)
		r = fstat(request->top, &st) < 0 ?
			    -errno :
			    walk_folder(&w, NULL, request->top, item_of(&st));
	finished = pack_finish(&w.writer);
	if ((r = r ?: finished) < 0)
		r = fail(err, -r, "cannot %s %s/%.400s: %s",
			 request->packs < 0 ? "read" : "keep a copy of", request->layer->source,
			 buf_str(&w.path), strerror(-r));
	buf_free(&w.path);
	inventory->v = (const struct item *)inventory->new_items.data;
	inventory->n = inventory->new_items.len / sizeof(struct item);
	inventory->paths = inventory->names.data;
	return r;
}
