/*
 * Finished /etc trees, kept in STATE/etc:
 *
 *   KEY          the paths to watch and to bind. KEY is a digest of what the run itself puts in
 * /etc KEY.STAMP    the tree. STAMP is a digest of that list and of the watched files' status
 *
 * So a launch finds no tree once the host has changed, and a tree itself never changes. Each run
 * holds a shared lock on its tree. Trees are made and removed under a lock on STATE/etc.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/mount/build.h"

#define KEY_HEX 16
#define INDEX_MAX (1 << 20)
#define WATCHED 'w'
#define BOUND 'b'
#define ROOM_NEEDED (64 << 20) /* on a disk that is nearly full, the run's record comes first */
#define KEPT_S (7 * 24 * 3600) /* for a tree of another key */
#define TICK_NS 20000000       /* two changes this close may give a file the same time */
#define LOCK_TRIES 500
#define LOCK_PAUSE_US 4000
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct cache {
	char *path;
	char key[KEY_HEX + 1];
};

static int64_t nanoseconds(struct timespec time)
{
	return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void add_entry(struct buf *list, char kind, const char *path)
{
	buf_add_char(list, kind);
	buf_add(list, path, strlen(path) + 1);
}

/* Trees are not synced, so none may outlive a boot. That also tells apart hosts that share HOME. */
static void find_key(const struct root *root, char key[static KEY_HEX + 1])
{
	AUTO_BUF struct buf text = { 0 };
	char hex[SHA256_HEX + 1];

	(void)!read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", BUFSIZ, &text);
	etc_describe(root, &text);
	FOR_EACH_MOUNT(m, root)
		if (path_below(m->inside, "/etc"))
			add_entry(&text, S_ISDIR(m->st.st_mode) ? 'd' : 'f', m->inside);
	sha256_hex(text.data, text.len, hex);
	(void)snprintf(key, KEY_HEX + 1, "%s", hex);
}

/* The path of the tree that fits the host as it is now. Sets *newest to the latest change. */
static char *name_tree(const struct cache *cache, const struct buf *index, int64_t *newest)
{
	char hex[SHA256_HEX + 1];
	struct sha256 hash;

	sha256_init(&hash);
	sha256_add(&hash, buf_str(index), index->len);
	*newest = 0;
	for (size_t at = 0; at < index->len; at += strlen(index->data + at) + 1) {
		struct stat st;

		if (index->data[at] != WATCHED || stat(index->data + at + 1, &st) < 0)
			continue;

		const uint64_t stamp[] = { at, st.st_dev, st.st_ino, (uint64_t)st.st_size,
					   (uint64_t)nanoseconds(st.st_ctim) };

		sha256_add(&hash, stamp, sizeof(stamp));
		*newest = MAX(*newest, nanoseconds(st.st_ctim));
	}
	sha256_finish_hex(&hash, hex);
	return xasprintf("%s/%s.%.32s", cache->path, cache->key, hex);
}

/* Whoever removes a tree renames it first, under an exclusive lock. */
static bool pin(struct system_files *files, const char *path)
{
	AUTO_CLOSE int fd = open(path, OPEN_FOLDER);
	struct stat held, named;

	if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 || fstat(fd, &held) < 0 ||
	    lstat(path, &named) < 0 || held.st_ino != named.st_ino)
		return false;
	files->tree = xstrdup(path);
	files->pin = take_fd(&fd);
	return true;
}

static bool reuse(const struct cache *cache, struct system_files *files)
{
	AUTO_FREE char *path = path_join(cache->path, cache->key), *tree = NULL;
	AUTO_BUF struct buf index = { 0 };
	int64_t newest;

	if (read_file(AT_FDCWD, path, INDEX_MAX, &index) < 0)
		return false;
	tree = name_tree(cache, &index, &newest);
	if (!pin(files, tree))
		return false;
	for (size_t at = 0; at < index.len; at += strlen(index.data + at) + 1)
		if (index.data[at] == BOUND)
			strv_push(&files->bound, index.data + at + 1);
	return true;
}

/* Removes what no run holds: all of this key, and what is old or unfinished of any other. */
static void prune(const struct cache *cache, int dir)
{
	AUTO_STRV struct strv names = { 0 };

	if (tree_remove(dir, "old", NULL) < 0 || tree_remove(dir, "new", NULL) < 0 ||
	    tree_list(dir, &names) < 0)
		return;
	for (size_t i = 0; i < names.n; i++) {
		AUTO_CLOSE int fd = openat(dir, names.v[i], O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
		struct stat st;

		if (fd < 0 || fstat(fd, &st) < 0 ||
		    (!text_after(names.v[i], cache->key) && st.st_mtime > time(NULL) - KEPT_S))
			continue;
		if ((S_ISREG(st.st_mode) || flock(fd, LOCK_EX | LOCK_NB) == 0) &&
		    renameat(dir, names.v[i], dir, "old") == 0)
			(void)!tree_remove(dir, "old", NULL);
	}
}

static int write_tree(const struct root *root, int dir)
{
	mode_t mask = umask(0);
	AUTO_CLOSE int tree = mkdirat(dir, "new", 0755) < 0 ? -1 : openat(dir, "new", OPEN_FOLDER);
	int r = tree < 0 ? -errno : system_tree_write(root, tree);

	umask(mask);
	return r;
}

static void list(struct buf *index, char kind, const struct strv *paths)
{
	for (size_t i = 0; i < paths->n; i++)
		add_entry(index, kind, paths->v[i]);
}

/* A tree that was made while the host was changing serves one run: no index leads to it. */
static void store(struct root *root, const struct cache *cache, int dir, int64_t surveyed)
{
	AUTO_BUF struct buf index = { 0 };
	AUTO_FREE char *tree = NULL;
	int64_t newest;
	bool settled;

	list(&index, WATCHED, &root->system.watched);
	list(&index, BOUND, &root->system.bound);
	tree = name_tree(cache, &index, &newest);
	settled = newest < surveyed - TICK_NS;
	if (!settled) {
		free(tree);
		tree = xasprintf("%s/%s.%jd", cache->path, cache->key, (intmax_t)surveyed);
	}
	prune(cache, dir);
	/* The tree is there already if only its index was lost. */
	if (!pin(&root->system, tree) &&
	    (write_tree(root, dir) < 0 || renameat(dir, "new", AT_FDCWD, tree) < 0 ||
	     !pin(&root->system, tree)))
		(void)!tree_remove(dir, "new", NULL);
	else if (settled && write_new(dir, "new", 0600, index.data, index.len) == 0)
		(void)renameat(dir, "new", dir, cache->key);
}

/* Of many runs that start at once, one makes the tree and the others wait for it. */
static int lock_cache(const struct cache *cache)
{
	AUTO_CLOSE int dir = -1;
	struct statvfs fs;

	(void)mkdir(cache->path, 0700);
	dir = open(cache->path, OPEN_FOLDER);
	if (dir < 0 || fstatvfs(dir, &fs) < 0 || (uint64_t)fs.f_bavail * fs.f_frsize < ROOM_NEEDED)
		return -1;
	for (int waited = 0; flock(dir, LOCK_EX | LOCK_NB) < 0; waited++)
		if (errno != EWOULDBLOCK || waited == LOCK_TRIES || usleep(LOCK_PAUSE_US) < 0)
			return -1; /* its holder may have been suspended */
	return take_fd(&dir);
}

int system_files_plan(struct root *root, struct error *err)
{
	const struct mount *etc = plan_find(root, "/etc");
	AUTO_FREE char *path = path_join(root->request.state_dir, "etc");
	struct cache cache = { .path = path };
	AUTO_CLOSE int dir = -1;
	struct timespec now;
	int r;

	if (root->mounts[0].method != METHOD_LIST)
		return 0;
	if (etc->method != METHOD_LIST)
		return system_survey(&root->system, err); /* for what is outside /etc */
	find_key(root, cache.key);
	if (reuse(&cache, &root->system))
		return 0;
	dir = lock_cache(&cache);
	if (reuse(&cache, &root->system))
		return 0;
	(void)clock_gettime(CLOCK_REALTIME, &now);
	r = system_survey(&root->system, err);
	if (r == 0 && dir >= 0)
		store(root, &cache, dir, nanoseconds(now));
	return r;
}

void system_files_free(struct system_files *files)
{
	strv_free(&files->bound);
	strv_free(&files->copied);
	strv_free(&files->watched);
	strv_free(&files->packaged);
	free(files->tree);
	close_fd(&files->pin);
}
