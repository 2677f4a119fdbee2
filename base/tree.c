/*
 * The walk holds only the folder that it is in, and goes back up by "..", checking that it arrives
 * where it came from. So depth costs neither descriptors nor stack, and a folder that is moved
 * meanwhile ends the walk instead of leading it out of the tree.
 */
#include "base/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"

struct level {
	struct strv names;
	size_t next;
	size_t path_len;
	struct stat st, twin_st;
	bool unlocked;
};

struct walk {
	const struct tree_visitor *visitor;
	void *arg;
	struct level *levels;
	size_t depth, levels_size; /* depth: how many levels are in use */
	char *path;
	size_t path_size;
	int dir, twin;
	size_t twin_depth; /* less than `depth` while the twin lacks the folder */
};

static int read_names(int fd, struct strv *names)
{
	char block[16384] __attribute__((aligned(8)));
	ssize_t len;

	while ((len = getdents64(fd, block, sizeof(block))) > 0) {
		for (ssize_t at = 0; at < len;) {
			const struct dirent64 *d = (const void *)(block + at);

			if (strcmp(d->d_name, ".") != 0 && strcmp(d->d_name, "..") != 0)
				strv_push(names, d->d_name);
			at += d->d_reclen;
		}
	}
	return len < 0 ? -errno : 0;
}

int tree_list(int dir, struct strv *names)
{
	AUTO_CLOSE int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : read_names(fd, names);
}

/* Makes w->path the path of the current folder's entry `name`; of the folder itself for NULL. */
static void set_path(struct walk *w, const char *name)
{
	size_t len = w->levels[w->depth - 1].path_len;
	size_t needed = len + (name ? strlen(name) : 0) + 2;

	if (needed > w->path_size) {
		w->path_size = 2 * needed;
		w->path = xrealloc(w->path, w->path_size);
	}
	if (name && len)
		w->path[len++] = '/';
	memcpy(w->path + len, name ? name : "", name ? strlen(name) + 1 : 1);
}

static struct tree_entry entry_here(struct walk *w, const char *name)
{
	set_path(w, name);
	return (struct tree_entry){
		.dir = w->dir,
		.twin = w->twin_depth == w->depth ? w->twin : -1,
		.name = name ? name : ".",
		.path = w->path,
		.depth = name ? w->depth : w->depth - 1,
	};
}

static void twin_descend(struct walk *w, const char *name, struct level *level)
{
	AUTO_CLOSE int fd = -1;

	if (w->twin < 0 || w->twin_depth != w->depth)
		return;
	fd = openat(w->twin, w->depth ? name : ".", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	/* Looking up "." proves that ".." will work. */
	if (fd < 0 || fstatat(fd, ".", &level->twin_st, 0) < 0) {
		if (w->depth == 0)
			close_fd(&w->twin);
		return;
	}
	replace_fd(&w->twin, take_fd(&fd));
	w->twin_depth++;
}

static int descend(struct walk *w, int dir, const char *name, const struct stat *st)
{
	struct level level = { .st = *st, .path_len = strlen(w->path) };
	struct tree_entry entry;
	int fd, r;

	if (w->visitor->unlock && (st->st_mode & S_IRWXU) != S_IRWXU)
		level.unlocked = fchmodat(dir, name, (st->st_mode & ALLPERMS) | S_IRWXU, 0) == 0;
	fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	replace_fd(&w->dir, fd);
	twin_descend(w, name, &level);

	r = read_names(fd, &level.names);
	if (w->depth == w->levels_size) {
		w->levels_size = 2 * w->levels_size + 8;
		w->levels = xrealloc(w->levels, w->levels_size * sizeof(*w->levels));
	}
	w->levels[w->depth++] = level;
	if (r < 0 || !w->visitor->enter)
		return r;
	entry = entry_here(w, NULL);
	entry.st = *st;
	return w->visitor->enter(&entry, w->arg);
}

static int go_up(int *dir, int flags, const struct stat *expected)
{
	AUTO_CLOSE int fd = openat(*dir, "..", flags | O_DIRECTORY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	if (st.st_dev != expected->st_dev || st.st_ino != expected->st_ino)
		return -ESTALE;
	replace_fd(dir, take_fd(&fd));
	return 0;
}

static int ascend(struct walk *w)
{
	struct level *level = &w->levels[--w->depth], *parent;
	struct tree_entry entry;
	const char *name;
	int r;

	strv_free(&level->names);
	if (w->depth == 0)
		return level->unlocked && fchmod(w->dir, level->st.st_mode & ALLPERMS) ? -errno : 0;

	parent = level - 1;
	name = parent->names.v[parent->next - 1];
	r = go_up(&w->dir, O_RDONLY, &parent->st);
	if (r == 0 && w->twin_depth > w->depth) {
		r = go_up(&w->twin, O_PATH, &parent->twin_st);
		w->twin_depth--;
	}
	if (r < 0)
		return r;
	if (level->unlocked && fchmodat(w->dir, name, level->st.st_mode & ALLPERMS, 0) < 0)
		return -errno;
	entry = entry_here(w, name);
	entry.st = level->st;
	return w->visitor->leave ? w->visitor->leave(&entry, w->arg) : 0;
}

static int step(struct walk *w)
{
	struct level *level = &w->levels[w->depth - 1];
	struct tree_entry entry;
	int r;

	if (level->next == level->names.n)
		return ascend(w);
	entry = entry_here(w, level->names.v[level->next++]);
	if (fstatat(w->dir, entry.name, &entry.st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	r = w->visitor->visit ? w->visitor->visit(&entry, w->arg) : 0;
	if (r != 0 || !S_ISDIR(entry.st.st_mode))
		return r == TREE_SKIP ? 0 : r;
	return descend(w, w->dir, entry.name, &entry.st);
}

int tree_walk(int dir, const char *name, int twin, const struct tree_visitor *visitor, void *arg,
	      struct error *err)
{
	struct walk w = { .visitor = visitor, .arg = arg, .dir = -1, .twin = -1 };
	struct stat st;
	int r;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (twin >= 0 && (w.twin = fcntl(twin, F_DUPFD_CLOEXEC, 0)) < 0))
		return fail_errno(err, "cannot open %s", name);
	w.path = xstrdup("");
	r = descend(&w, dir, name, &st);
	while (r >= 0 && w.depth)
		r = step(&w);
	if (r < 0)
		r = fail(err, -r, "%.200s: %s", *w.path ? w.path : name,
			 r == -ESTALE ? "a folder was moved meanwhile" : strerror(-r));

	while (w.depth)
		strv_free(&w.levels[--w.depth].names);
	close_fd(&w.dir);
	close_fd(&w.twin);
	free(w.levels);
	free(w.path);
	return r;
}

static int remove_entry(const struct tree_entry *entry, void *arg)
{
	(void)arg;
	return unlinkat(entry->dir, entry->name, S_ISDIR(entry->st.st_mode) ? AT_REMOVEDIR : 0) &&
			       errno != ENOENT ?
		       -errno :
		       0;
}

static int remove_if_easy(const struct tree_entry *entry, void *arg)
{
	int r = remove_entry(entry, arg);

	if (r == -ENOTEMPTY || r == -EEXIST)
		return 0;
	return r < 0 ? r : TREE_SKIP;
}

int tree_remove(int dir, const char *name, struct error *err)
{
	static const struct tree_visitor remover = {
		.visit = remove_if_easy,
		.leave = remove_entry,
		.unlock = true,
	};
	int r;

	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return fail_errno(err, "cannot remove %s", name);
	r = tree_walk(dir, name, -1, &remover, NULL, err);
	if (r < 0)
		return r;
	if (unlinkat(dir, name, AT_REMOVEDIR) < 0)
		return fail_errno(err, "cannot remove %s", name);
	return 0;
}
