/*
 * Takes an inventory: first lists the folders, and then examines their regular files on several
 * cores. The agent may be at work, so no symlink is followed.
 */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/tree_entry.h"
#include "overlay/live/examine.h"

#define DEPTH_MAX 256
#define FOLDER_PATH_MAX 3839 /* so that any name in it fits in PATH_MAX */

struct walk {
	const struct inventory_request *request;
	struct inventory *inventory;
	struct examiner examiner;
	struct buf path;
	size_t cursor; /* in request->previous */
	size_t depth;
	struct listed *files; /* still to be examined */
	struct ignored **folders;
	size_t n_files, n_folders;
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

static void push(struct walk *w, struct item item)
{
	item.path = w->inventory->names.len;
	buf_add(&w->inventory->names, buf_str(&w->path), w->path.len + 1);
	buf_add(&w->inventory->new_items, &item, sizeof(item));
	w->inventory->n++;
}

/* `others` gets those of the names that are not known to be regular files. Both are sorted. */
static int list(int dir, struct strv *names, struct strv *others)
{
	const int fd = kernel_open(dir, ".", O_RDONLY | O_DIRECTORY, 0);
	DIR *listing = fd < 0 ? NULL : allocated(fdopendir(fd));
	int r;

	if (!listing)
		return fd;
	for (const struct dirent *e; errno = 0, (e = readdir(listing));) {
		if (strcmp(e->d_name, ".") == 0 || strcmp(e->d_name, "..") == 0)
			continue;
		strv_push(names, e->d_name);
		if (e->d_type != DT_REG)
			strv_push(others, e->d_name);
	}
	r = -errno;
	closedir(listing);
	strv_sort_unique(names);
	strv_sort_unique(others);
	return r;
}

static int walk_folder(struct walk *w, struct ignored *above, int dir, struct item item);

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it */
static int walk_entry(struct walk *w, struct ignored *folder, int dir, const char *name,
		      bool regular)
{
	const struct listed entry = { folder, find_previous(w), w->inventory->n, regular };
	AUTO_CLOSE int inner = -1;
	struct item item = { 0 };
	int r = 0;

	/* A folder that is unlocked for the walk would be closed again by then. */
	if (regular && !w->request->unlock)
		ARRAY_PUSH(w->files, w->n_files, entry);
	else
		r = examine(&w->examiner, &entry, dir, w->path.data, &item);
	if (S_ISDIR(item.mode) && item.state == ITEM_KEPT) {
		if (w->depth >= DEPTH_MAX || w->path.len > FOLDER_PATH_MAX)
			item.state = ITEM_UNKEPT;
		else if ((inner = kernel_open(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0)) >=
			 0)
			return walk_folder(w, folder, inner, item);
		else
			return inner == -ENOENT || inner == -ENOTDIR ? 0 : inner;
	}
	push(w, item);
	return r;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int walk_folder(struct walk *w, struct ignored *above, int dir, struct item item)
{
	const mode_t listable = S_IRUSR | S_IXUSR, mode = item.mode & ALLPERMS;
	const bool unlocked = w->request->unlock && (mode & listable) != listable &&
			      chmod(FD_PATH(dir), mode | listable) == 0;
	struct ignored *folder = xmalloc(sizeof(*folder));
	AUTO_STRV struct strv names = { 0 }, others = { 0 };
	const size_t len = w->path.len;
	int r = list(dir, &names, &others);

	if (r == -EACCES)
		item.state = ITEM_UNKEPT;
	if (r == -EACCES || r == -ENOENT)
		r = 0;
	push(w, item);
	ignored_enter(folder, above, w->request, buf_str(&w->path), &names);
	ARRAY_PUSH(w->folders, w->n_folders, folder);
	w->depth++;
	for (size_t i = 0; r == 0 && i < names.n; i++) {
		buf_truncate(&w->path, len);
		if (len)
			buf_add_char(&w->path, '/');
		buf_add_str(&w->path, names.v[i]);
		r = walk_entry(w, folder, dir, names.v[i],
			       !strv_sorted_contains(&others, names.v[i]));
	}
	w->depth--;
	if (unlocked)
		(void)chmod(FD_PATH(dir), mode);
	return r;
}

static void drop_gone(struct inventory *inventory)
{
	struct item *items = (struct item *)inventory->new_items.data;
	size_t n = 0;

	for (size_t i = 0; i < inventory->n; i++)
		if (items[i].mode)
			items[n++] = items[i];
	buf_truncate(&inventory->new_items, n * sizeof(*items));
	inventory->v = items;
	inventory->n = n;
	inventory->paths = inventory->names.data;
}

static int walk_all(struct walk *w, const char **failed)
{
	const struct examiner model = w->examiner;
	struct stat st;
	int r = fstat(w->request->top, &st) < 0 ?
			-errno :
			walk_folder(w, NULL, w->request->top, item_of(&st));
	const int finished = pack_finish(&w->examiner.writer);

	*failed = buf_str(&w->path);
	return r		?:
		       finished ?:
				  examine_all(&model, w->files, w->n_files,
					      (struct item *)w->inventory->new_items.data,
					      w->inventory->names.data, failed);
}

int inventory_take(struct inventory *inventory, const struct inventory_request *request,
		   struct error *err)
{
	struct walk w = {
		.request = request,
		.inventory = inventory,
		.examiner = { request, .writer = { .packs = request->packs, .fd = -1 } },
	};
	const char *failed;
	struct timespec now;
	int r = 0;

	*inventory = (struct inventory){ .packs = request->previous->packs, .top = request->top };
	if (request->packs >= 0)
		inventory->packs = request->packs;
	/* Only at the end, where no agent waits for the copying. */
	if (request->packs >= 0 && request->during_run)
		pack_retire(&w.examiner.writer, request->previous);
	(void)clock_gettime(CLOCK_REALTIME_COARSE, &now);
	w.examiner.began_ns = timespec_ns(&now);
	if (request->top >= 0 && (r = walk_all(&w, &failed)) < 0)
		r = fail(err, -r, "cannot %s %s/%.400s: %s",
			 request->packs < 0 ? "read" : "keep a copy of", request->layer->source,
			 failed, strerror(-r));
	drop_gone(inventory);
	while (w.n_folders) {
		ignored_leave(w.folders[--w.n_folders]);
		free(w.folders[w.n_folders]);
	}
	free(w.folders);
	free(w.files);
	free(w.examiner.writer.retired);
	buf_free(&w.path);
	return r;
}
