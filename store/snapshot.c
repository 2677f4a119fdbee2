/*
 *   snapshots/names/NAME       a symlink whose text is HEX
 *   snapshots/trees/HEX/       info.json, and the files in tree/
 *   snapshots/drafts/RANDOM/   the same, while it is being made or freed
 *
 * info.json has `format`, `files`, `bytes` and `created`.
 *
 * Three kinds of flock() keep it whole. That of snapshots/ is held briefly: shared to follow a
 * name, exclusive to change one or to move a tree. Whoever uses a tree holds its lock shared. And
 * a draft's lock is held by whoever works on it, so one without was left by a crash.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/digest.h"
#include "store/folders.h"
#include "store/snapshot.h"

#define NAME_LEN_MAX 128
#define INFO_NAME "info.json"
#define INFO_MAX 4096

int store_open_locked(int dir, const char *path, int how)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 ? -errno : take_fd(&fd);
}

int store_lock(const char *state, int how, struct error *err)
{
	static const char *const folders[] = { "", "names", "trees", "drafts" };
	AUTO_FREE char *store = path_join(state, "snapshots");
	int fd;

	for (size_t i = 0; how == LOCK_EX && i < ARRAY_LEN(folders); i++) {
		AUTO_FREE char *path = path_join(store, folders[i]);

		if (mkdir(path, 0700) < 0 && errno != EEXIST)
			return fail_errno(err, "cannot make %s", path);
	}
	fd = store_open_locked(AT_FDCWD, store, how);
	return fd < 0 ? fail(err, -fd, "cannot lock %s: %s", store, strerror(-fd)) : fd;
}

static bool is_hex(const char *text)
{
	return strspn(text, "0123456789abcdef") == SHA256_HEX && !text[SHA256_HEX];
}

static bool is_name(const char *text)
{
	size_t len = 0;

	while (ascii_is_alnum(text[len]) || (len && text[len] && strchr("._-:", text[len])))
		len++;
	return len > 0 && len <= NAME_LEN_MAX && !text[len] && !text_after(text, DIGEST_PREFIX);
}

bool store_follow(int store, const char *what, char hex[static SHA256_HEX + 1])
{
	AUTO_FREE char *link = path_join("names", what);
	const char *digest = text_after(what, DIGEST_PREFIX);

	if (digest && is_hex(digest))
		memcpy(hex, digest, SHA256_HEX);
	else if (!is_name(what) || readlinkat(store, link, hex, SHA256_HEX + 1) != SHA256_HEX)
		return false;
	hex[SHA256_HEX] = '\0';
	return is_hex(hex);
}

static int open_tree_of(int store, const char *hex, int how)
{
	AUTO_FREE char *path = path_join("trees", hex);

	return store_open_locked(store, path, how);
}

bool store_is_in_use(int store, const char *hex)
{
	AUTO_CLOSE int fd = open_tree_of(store, hex, LOCK_EX | LOCK_NB);

	return fd == -EWOULDBLOCK;
}

static json_t *load_info(int store, const char *hex)
{
	AUTO_FREE char *path = xasprintf("trees/%s/" INFO_NAME, hex);
	AUTO_BUF struct buf text = { 0 };

	return read_file(store, path, INFO_MAX, &text) < 0 ? NULL :
							     json_loads(buf_str(&text), 0, NULL);
}

static int no_such(const char *what, struct error *err)
{
	return fail(err, ENOENT, "there is no snapshot '%.200s'; `agentrun snapshot ls` lists them",
		    what);
}

static int pin(struct snapshot *snapshot, const char *state, int store, const char *what,
	       struct error *err)
{
	AUTO_JSON json_t *info = NULL;
	AUTO_CLOSE int fd = -1;
	char hex[SHA256_HEX + 1];

	if (!store_follow(store, what, hex) || (fd = open_tree_of(store, hex, LOCK_SH)) == -ENOENT)
		return no_such(what, err);
	if (fd < 0)
		return fail(err, -fd, "cannot open snapshot '%s': %s", what, strerror(-fd));
	info = load_info(store, hex);
	if (json_integer_value(json_object_get(info, "format")) != SNAPSHOT_FORMAT)
		return fail(err, EPROTO, "snapshot '%s' is damaged, or from a newer agentrun",
			    what);
	(void)snprintf(snapshot->digest, sizeof(snapshot->digest), DIGEST_PREFIX "%s", hex);
	snapshot->tree = xasprintf("%s/snapshots/trees/%s/" SNAPSHOT_TREE, state, hex);
	snapshot->pin = take_fd(&fd);
	return 0;
}

int snapshot_open(struct snapshot *snapshot, const char *state, const char *what, struct error *err)
{
	AUTO_CLOSE int store = store_lock(state, LOCK_SH, err);

	if (store < 0)
		return store == -ENOENT ? no_such(what, err) : store;
	return pin(snapshot, state, store, what, err);
}

void snapshot_close(struct snapshot *snapshot)
{
	close_fd(&snapshot->pin);
	free(take_ptr(snapshot->tree));
}

int snapshot_draft(const char *state, char **path, struct error *err)
{
	AUTO_CLOSE int store = store_lock(state, LOCK_EX, err);
	int draft;

	if (store < 0)
		return store;
	*path = path_join(state, "snapshots/drafts/XXXXXX");
	if (!mkdtemp(*path) || (draft = store_open_locked(AT_FDCWD, *path, LOCK_EX)) < 0)
		return fail_errno(err, "cannot make %s", *path);
	return draft;
}

/* The lock is an empty draft, so that a sweep frees one that a crash left. */
int snapshot_take_turn(struct snapshot_turn *turn, const char *state, const char *digest,
		       struct error *err)
{
	AUTO_CLOSE int store = store_lock(state, LOCK_EX, err);
	struct stat st = { 0 };

	if (store < 0)
		return store;
	close_fd(&store);
	turn->path = xasprintf("%s/snapshots/drafts/%s", state, digest);
	while (!st.st_nlink) {
		if (mkdir(turn->path, 0700) < 0 && errno != EEXIST)
			return fail_errno(err, "cannot make %s", turn->path);
		replace_fd(&turn->lock, store_open_locked(AT_FDCWD, turn->path, LOCK_EX));
		if (turn->lock != -ENOENT && (turn->lock < 0 || fstat(turn->lock, &st) < 0))
			return fail_errno(err, "cannot lock %s", turn->path);
	}
	return 0;
}

void snapshot_end_turn(struct snapshot_turn *turn)
{
	if (turn->lock >= 0)
		(void)rmdir(turn->path);
	close_fd(&turn->lock);
	free(take_ptr(turn->path));
}

static int write_info(int draft, const struct tree_digest *digest, struct error *err)
{
	AUTO_FREE char *info = NULL;
	char created[sizeof("2000-01-01T00:00:00Z")];

	(void)strftime(created, sizeof(created), "%FT%TZ",
		       gmtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
	info = xasprintf("{\"format\": %d, \"files\": %ju, \"bytes\": %ju, \"created\": \"%s\"}\n",
			 SNAPSHOT_FORMAT, (uintmax_t)digest->files, (uintmax_t)digest->bytes,
			 created);
	if (write_new(draft, INFO_NAME, 0600, info, strlen(info)) < 0)
		return fail_errno(err, "cannot write the snapshot");
	return 0;
}

/*
 * A tree that a power cut had damaged would keep its good name, so it is synced first. That waits
 * for all writes to the disk, and the store is not kept locked meanwhile.
 */
static int sync_draft(int store, int draft)
{
	if (flock(store, LOCK_UN) < 0 || syncfs(draft) < 0)
		return -errno;
	return TEMP_FAILURE_RETRY(flock(store, LOCK_EX)) < 0 ? -errno : 0;
}

int snapshot_check_name(const char *name, struct error *err)
{
	if (!name || is_name(name))
		return 0;
	return fail(err, EINVAL,
		    "'%.200s' cannot be a name: use up to %d letters, digits, '.', '_' and '-', "
		    "starting with a letter or digit",
		    name, NAME_LEN_MAX);
}

static int point(int store, const char *name, const char *hex, struct error *err)
{
	AUTO_FREE char *link = path_join("names", name);

	(void)unlinkat(store, "names/.new", 0);
	if (symlinkat(hex, store, "names/.new") < 0 ||
	    renameat(store, "names/.new", store, link) < 0)
		return fail_errno(err, "cannot name the snapshot");
	return 0;
}

int snapshot_name(const char *state, const struct snapshot *snapshot, const char *name,
		  struct error *err)
{
	AUTO_CLOSE int store = snapshot_check_name(name, err) ?: store_lock(state, LOCK_EX, err);

	return store < 0 ? store :
			   point(store, name, snapshot->digest + strlen(DIGEST_PREFIX), err);
}

int snapshot_publish(struct snapshot *snapshot, const char *state, const char *name, int draft,
		     const char *path, const struct tree_digest *content, bool durable,
		     struct error *err)
{
	AUTO_FREE char *tree = path_join("trees", content->hex);
	AUTO_FREE char *digest = xasprintf(DIGEST_PREFIX "%s", content->hex);
	int r = snapshot_check_name(name, err) ?: write_info(draft, content, err);
	AUTO_CLOSE int store = r ?: store_lock(state, LOCK_EX, err);

	if (store < 0)
		return store;
	if (durable && faccessat(store, tree, F_OK, 0) < 0 && sync_draft(store, draft) < 0)
		return fail_errno(err, "cannot write the snapshot");
	/* If the same tree is there already, the draft stays behind. */
	if (renameat(AT_FDCWD, path, store, tree) == 0)
		(void)flock(draft, LOCK_UN);
	else if (errno != ENOTEMPTY && errno != EEXIST)
		return fail_errno(err, "cannot store the snapshot");
	r = name ? point(store, name, content->hex, err) : 0;
	return r ?: pin(snapshot, state, store, digest, err);
}

int snapshot_build(struct snapshot *snapshot, const char *state, const char *name,
		   snapshot_filler *fill, const void *arg, struct error *err)
{
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int draft = -1;
	struct tree_digest digest;
	int r;

	draft = snapshot_check_name(name, err) ?: snapshot_draft(state, &path, err);
	if (draft < 0)
		return draft;
	r = fill(draft, arg, err);
	if (r == 0 && fchmodat(draft, SNAPSHOT_TREE, 0755, 0) < 0)
		r = fail_errno(err, "cannot finish the snapshot");
	r = r ?: tree_digest(draft, SNAPSHOT_TREE, &digest, err);
	r = r ?: snapshot_publish(snapshot, state, name, draft, path, &digest, true, err);
	(void)!tree_remove(AT_FDCWD, path, NULL); /* or else snapshot_sweep() will */
	return r;
}

void store_list(int dir, const char *folder, struct strv *names)
{
	AUTO_CLOSE int fd = kernel_open(dir, folder, O_PATH | O_DIRECTORY, 0);

	if (fd >= 0 && tree_list(fd, names) == 0)
		strv_sort_unique(names);
}

int snapshot_list(const char *state, json_t **list, struct error *err)
{
	AUTO_CLOSE int store = store_lock(state, LOCK_EX, err);
	AUTO_STRV struct strv names = { 0 };
	char hex[SHA256_HEX + 1];

	if (store < 0)
		return store;
	store_list(store, "names", &names);
	*list = json_array();
	for (size_t i = 0; i < names.n; i++) {
		AUTO_JSON json_t *info = NULL;

		if (!store_follow(store, names.v[i], hex))
			continue;
		info = load_info(store, hex);
		json_array_append_new(*list, json_pack("{ss ss+ sO? sO? sO? sb}", "name",
						       names.v[i], "digest", DIGEST_PREFIX, hex,
						       "files", json_object_get(info, "files"),
						       "bytes", json_object_get(info, "bytes"),
						       "created", json_object_get(info, "created"),
						       "in_use", store_is_in_use(store, hex)));
	}
	return 0;
}

static int remove_name(const char *state, const char *name, bool in_use_too, struct error *err)
{
	AUTO_CLOSE int store = store_lock(state, LOCK_EX, err);
	AUTO_FREE char *link = path_join("names", name);
	char hex[SHA256_HEX + 1];

	if (store < 0)
		return store;
	if (!is_name(name) || !store_follow(store, name, hex))
		return no_such(name, err);
	if (!in_use_too && store_is_in_use(store, hex))
		return fail(err, EBUSY, "'%s' is in use by a live run; stop that first", name);
	return unlinkat(store, link, 0) < 0 ? fail_errno(err, "cannot remove '%s'", name) : 0;
}

int snapshot_remove(const char *state, const char *name, struct error *err)
{
	return remove_name(state, name, false, err);
}

int snapshot_unname(const char *state, const char *name, struct error *err)
{
	return remove_name(state, name, true, err);
}
