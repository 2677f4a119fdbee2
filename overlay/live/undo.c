/*
 * Nothing is overwritten or unlinked. What is in the way moves to RUN/replaced/N, and the old file
 * is then made afresh, so a save that comes in between is moved away too.
 */
#include "overlay/live/undo.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "overlay/live/aside.h"
#include "overlay/live/compare.h"

#define TRIES_MAX 8

struct folder_mode {
	size_t layer, order;
	char *path;
	mode_t mode;
};

struct work {
	struct undo *undo;
	struct error *err;
	int kept;
	struct folder_mode *modes; /* to set at the end; until then each folder is open to us */
	size_t n_modes;
};

/* Where a change is, in the host's tree. */
struct place {
	size_t layer;
	const char *path, *name;
	int dir;
};

static struct live_layer *live_layer(const struct work *w, size_t layer)
{
	return &w->undo->changes->live->layers[layer];
}

static int open_kept(struct work *w)
{
	AUTO_FREE char *all = path_join(w->undo->run_dir, "replaced");

	close_fd(&w->kept);
	if (make_folders(all) < 0)
		return fail_errno(w->err, "cannot make %s", all);
	for (unsigned int n = 1; w->kept < 0; n++) {
		AUTO_FREE char *path = xasprintf("%s/%u", all, n);

		if (mkdir(path, 0700) < 0 && errno == EEXIST)
			continue;
		w->kept = kernel_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
		if (w->kept < 0)
			return fail_errno(w->err, "cannot make %s", path);
		free(w->undo->kept);
		w->undo->kept = take_ptr(path);
	}
	return 0;
}

/* A folder whose files went first, or a path that is saved again, is kept under a longer name. */
static int move_away(struct work *w, const struct place *at)
{
	const char *prefix = w->undo->changes->layers.v[at->layer].prefix;
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	AUTO_BUF struct buf path = { 0 };
	int r = w->kept < 0 ? open_kept(w) : 0;
	struct stat st;

	if (r < 0)
		return r;
	buf_printf(&path, "%s%s%s", prefix, *prefix ? "/" : "", at->path);
	while (fstatat(w->kept, path.data, &st, AT_SYMLINK_NOFOLLOW) == 0)
		buf_add_char(&path, '~');
	if (entry_find(&entry, at->dir, at->name, false) == 0 && S_ISDIR(entry.st.st_mode))
		(void)chmod(FD_PATH(entry.fd), (entry.st.st_mode & ALLPERMS) | S_IRWXU);
	return aside_move(at->dir, at->name, w->kept, path.data, w->err);
}

static void set_mode_later(struct work *w, size_t layer, const char *path, mode_t mode)
{
	ARRAY_PUSH(w->modes, w->n_modes,
		   (struct folder_mode){ layer, w->n_modes, xstrdup(path), mode & ALLPERMS });
}

static void open_up(struct work *w, size_t layer, const char *path, const struct node *folder)
{
	const mode_t mode = folder->st.st_mode & ALLPERMS;

	if ((mode & S_IRWXU) != S_IRWXU && !w->undo->dry_run &&
	    chmod(FD_PATH(folder->fd), mode | S_IRWXU) == 0)
		set_mode_later(w, layer, path, mode);
}

static void give_back(const struct place *at, const struct item *item)
{
	if (geteuid() == 0)
		(void)!fchownat(at->dir, at->name, item->uid, item->gid, AT_SYMLINK_NOFOLLOW);
}

static int make_folder(struct work *w, const struct place *at, bool occupied)
{
	const struct item *item = inventory_find(&live_layer(w, at->layer)->start, at->path);
	int r = occupied ? move_away(w, at) : 0;

	if (r < 0)
		return r;
	if (mkdirat(at->dir, at->name, (item ? item->mode & ACCESSPERMS : 0) | S_IRWXU) < 0)
		return fail_errno(w->err, "cannot make the folder %.400s", at->path);
	if (item) {
		give_back(at, item);
		set_mode_later(w, at->layer, at->path, item->mode);
	}
	return 0;
}

/* Moves at->dir into the folder that `at` names. -ENOENT if there is none, and it makes none. */
static int enter(struct work *w, struct place *at, bool make)
{
	AUTO_ENTRY struct node folder = ENTRY_INIT;
	int r = entry_find(&folder, at->dir, at->name, false);

	if (r == -ENOENT || (r == 0 && !S_ISDIR(folder.st.st_mode))) {
		entry_close(&folder);
		if (!make)
			return -ENOENT;
		if ((r = make_folder(w, at, r == 0)) < 0)
			return r;
		r = entry_find(&folder, at->dir, at->name, false);
	}
	if (r < 0)
		return fail(w->err, -r, "cannot open %.400s: %s", at->path, strerror(-r));
	open_up(w, at->layer, at->path, &folder);
	replace_fd(&at->dir, take_fd(&folder.fd));
	return 0;
}

static void place_close(struct place *at)
{
	close_fd(&at->dir);
}
#define AUTO_PLACE __attribute__((cleanup(place_close)))

static int find_place(struct work *w, const struct change *change, bool make, struct place *at)
{
	const char *path = change_layer_path(w->undo->changes, change);
	AUTO_FREE char *way = xstrdup(path);
	const int top = live_layer(w, change->layer)->top;
	int r = top < 0 ? -ENOENT : 0;

	*at = (struct place){ change->layer, way, way, kernel_open(top, "", O_PATH, 0) };
	for (char *slash = way; r == 0 && (slash = strchr(slash, '/')); at->name = ++slash) {
		*slash = '\0';
		r = enter(w, at, make);
		*slash = '/';
	}
	at->path = path;
	at->name = basename(path);
	return r;
}

/* Returns the outcome. A new folder stays if it holds what is not the run's, or is ignored. */
static int remove_added(struct work *w, const struct change *change)
{
	AUTO_PLACE struct place at = { .dir = -1 };
	int r = find_place(w, change, false, &at);
	struct stat st;

	if (r == -ENOENT || (r == 0 && fstatat(at.dir, at.name, &st, AT_SYMLINK_NOFOLLOW) < 0))
		return UNDO_NOTHING;
	if (r < 0 || w->undo->dry_run)
		return r ?: UNDO_REMOVED;
	if (S_ISDIR(st.st_mode) && S_ISDIR(change->new_mode) && !(change->flags & CHANGE_TOO_DEEP))
		return unlinkat(at.dir, at.name, AT_REMOVEDIR) == 0 ? UNDO_REMOVED : UNDO_NOTHING;
	return move_away(w, &at) ?: UNDO_REMOVED;
}

static int write_entry(const struct place *at, const struct item *item, const struct content *old)
{
	AUTO_BUF struct buf target = { 0 };
	AUTO_CLOSE int fd = -1;
	int64_t len;

	if (S_ISLNK(item->mode)) {
		len = content_read(old, PATH_MAX, &target);
		if (len < 0 || symlinkat(buf_str(&target), at->dir, at->name) < 0)
			return len < 0 ? (int)len : -errno;
		give_back(at, item);
		return 0;
	}
	fd = openat(at->dir, at->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	len = fd < 0 ? -errno : content_copy(old, fd);
	if (len != (int64_t)item->size)
		return len < 0 ? (int)len : -ENODATA;
	give_back(at, item);
	return fchmod(fd, item->mode & ALLPERMS) < 0 ? -errno : 0;
}

static int restore_file(struct work *w, const struct place *at, const struct item *item)
{
	AUTO_CONTENT struct content old = CONTENT_INIT, now = CONTENT_INIT;
	struct stat st;
	int r;

	if (content_open(&old, &live_layer(w, at->layer)->start, item) < 0 ||
	    fstat(old.fd, &st) < 0 || (uint64_t)st.st_size < old.offset + old.size)
		return UNDO_LOST;
	if (fstatat(at->dir, at->name, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_mode == item->mode &&
	    content_open_host(&now, at->dir, at->name) == 0 && content_same(&old, &now))
		return UNDO_NOTHING;
	if (w->undo->dry_run)
		return UNDO_RESTORED;
	for (int tries = 0; (r = write_entry(at, item, &old)) == -EEXIST && tries < TRIES_MAX;
	     tries++)
		if ((r = move_away(w, at)) < 0)
			return r;
	return r < 0 ? fail(w->err, -r, "cannot write %.400s: %s", at->path, strerror(-r)) :
		       UNDO_RESTORED;
}

static int restore_folder(struct work *w, struct place *at, const struct item *item)
{
	struct stat st;
	int r;

	if (fstatat(at->dir, at->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		st.st_mode = 0;
	if (!w->undo->dry_run && (r = enter(w, at, true)) < 0)
		return r;
	if (!w->undo->dry_run)
		set_mode_later(w, at->layer, at->path, item->mode);
	if (item->state == ITEM_UNKEPT && !S_ISDIR(st.st_mode))
		return UNDO_LOST;
	return st.st_mode == item->mode ? UNDO_NOTHING : UNDO_RESTORED;
}

static int restore(struct work *w, const struct change *change)
{
	AUTO_PLACE struct place at = { .dir = -1 };
	const int r = find_place(w, change, !w->undo->dry_run, &at);
	const struct item *item = inventory_find(&live_layer(w, change->layer)->start, at.path);

	if (!item)
		return UNDO_LOST;
	if (r == -ENOENT && w->undo->dry_run)
		return item->state == ITEM_KEPT ? UNDO_RESTORED : UNDO_LOST;
	if (r < 0)
		return r;
	return S_ISDIR(item->mode) ? restore_folder(w, &at, item) : restore_file(w, &at, item);
}

/* Makes the workspace itself, if that is gone. */
static int open_top(struct work *w, size_t layer, bool whole)
{
	const struct layer *source = &w->undo->changes->layers.v[layer];
	struct live_layer *l = live_layer(w, layer);
	AUTO_ENTRY struct node top = ENTRY_INIT;
	const bool gone = l->top == -ENOENT;

	if (gone && make_folders(source->source) == 0) {
		l->top = layer_open_base(source);
		give_back(&(struct place){ .dir = l->top, .name = "." }, l->start.v);
	}
	if (l->top < 0 || (top.fd = kernel_open(l->top, "", O_PATH, 0)) < 0 ||
	    fstat(top.fd, &top.st) < 0)
		return fail(w->err, ENOTDIR, "%s is no folder any more; move what is there aside",
			    source->source);
	open_up(w, layer, "", &top);
	if (l->start.n && (gone || (whole && l->later.n && l->later.v->mode != l->start.v->mode)))
		set_mode_later(w, layer, "", l->start.v->mode);
	return 0;
}

/* The deepest come first, and of two for one folder the later one is set last. */
static int compare_modes(const void *left, const void *right)
{
	const struct folder_mode *a = left, *b = right;

	return strcmp(b->path, a->path) ?: (a->order > b->order) - (a->order < b->order);
}

static void set_modes(struct work *w)
{
	if (w->n_modes)
		qsort(w->modes, w->n_modes, sizeof(*w->modes), compare_modes);
	for (struct folder_mode *m = w->modes; m && m < w->modes + w->n_modes; m++) {
		AUTO_CLOSE int dir =
			kernel_open(live_layer(w, m->layer)->top, m->path, O_PATH | O_DIRECTORY,
				    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

		if (dir >= 0)
			(void)chmod(FD_PATH(dir), m->mode);
		free(m->path);
	}
	free(w->modes);
}

static int undo_one(struct work *w, size_t index)
{
	const struct change *change = &w->undo->changes->v[index];
	const int r = change->old_mode ? restore(w, change) : remove_added(w, change);

	if (r < 0)
		return r;
	w->undo->outcomes[index] = (enum undo_outcome)r;
	return 0;
}

int undo_changes(struct undo *undo, struct error *err)
{
	const struct changes *changes = undo->changes;
	AUTO_FREE bool *wanted = xcalloc(changes->n + 1, sizeof(*wanted));
	struct work w = { .undo = undo, .err = err, .kept = -1 };
	int r = 0;

	memcpy(wanted, undo->chosen, changes->n * sizeof(*wanted));
	undo_spare_git(undo, wanted);
	for (size_t i = 0; r == 0 && !undo->dry_run && i < changes->live->n; i++)
		r = open_top(&w, i, !undo->named);
	for (size_t i = changes->n; r == 0 && i-- > 0;)
		if (wanted[i] && !changes->v[i].old_mode)
			r = undo_one(&w, i);
	for (size_t i = 0; r == 0 && i < changes->n; i++)
		if (wanted[i] && changes->v[i].old_mode)
			r = undo_one(&w, i);
	set_modes(&w);
	close_fd(&w.kept);
	return r;
}
