/*
 *   snapshots/names/NAME       a symlink whose text is HEX
 *   snapshots/trees/HEX/       info.json, and the files in tree/
 *   snapshots/drafts/RANDOM/   the same, while it is being made or freed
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
#include "store/run_manifest.h"
#include "store/snapshot.h"

#define NAME_LEN_MAX 128
#define INFO_NAME "info.json"
#define INFO_MAX 4096
#define RECIPE_MAX (64u << 20)

static int open_locked(int dir, const char *path, int how)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 ? -errno : take_fd(&fd);
}

static int lock_store(const char *state, int how, struct error *err)
{
	static const char *const folders[] = { "", "names", "trees", "drafts" };
	AUTO_FREE char *store = path_join(state, "snapshots");
	int fd;

	for (size_t i = 0; how == LOCK_EX && i < ARRAY_LEN(folders); i++) {
		AUTO_FREE char *path = path_join(store, folders[i]);

		if (mkdir(path, 0700) < 0 && errno != EEXIST)
			return fail_errno(err, "cannot make %s", path);
	}
	fd = open_locked(AT_FDCWD, store, how);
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

static bool follow(int store, const char *what, char hex[static SHA256_HEX + 1])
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

	return open_locked(store, path, how);
}

static bool is_in_use(int store, const char *hex)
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

	if (!follow(store, what, hex) || (fd = open_tree_of(store, hex, LOCK_SH)) == -ENOENT)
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
	AUTO_CLOSE int store = lock_store(state, LOCK_SH, err);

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
	AUTO_CLOSE int store = lock_store(state, LOCK_EX, err);
	int draft;

	if (store < 0)
		return store;
	*path = path_join(state, "snapshots/drafts/XXXXXX");
	if (!mkdtemp(*path) || (draft = open_locked(AT_FDCWD, *path, LOCK_EX)) < 0)
		return fail_errno(err, "cannot make %s", *path);
	return draft;
}

static int seal_draft(int draft, struct tree_digest *digest, struct error *err)
{
	AUTO_FREE char *info = NULL;
	char created[sizeof("2000-01-01T00:00:00Z")];
	int r;

	if (fchmodat(draft, SNAPSHOT_TREE, 0755, 0) < 0)
		return fail_errno(err, "cannot finish the snapshot");
	r = tree_digest(draft, SNAPSHOT_TREE, digest, err);
	if (r < 0)
		return r;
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

static int publish(struct snapshot *snapshot, const char *state, const char *name, int draft,
		   const char *path, const char *hex, struct error *err)
{
	AUTO_FREE char *tree = path_join("trees", hex), *link = path_join("names", name ?: "");
	AUTO_FREE char *digest = xasprintf(DIGEST_PREFIX "%s", hex);
	AUTO_CLOSE int store = lock_store(state, LOCK_EX, err);

	if (store < 0)
		return store;
	if (faccessat(store, tree, F_OK, 0) < 0 && sync_draft(store, draft) < 0)
		return fail_errno(err, "cannot write the snapshot");
	/* If the same tree is there already, the draft stays behind. */
	if (renameat(AT_FDCWD, path, store, tree) == 0)
		(void)flock(draft, LOCK_UN);
	else if (errno != ENOTEMPTY && errno != EEXIST)
		return fail_errno(err, "cannot store the snapshot");
	if (!name)
		return pin(snapshot, state, store, digest, err);
	(void)unlinkat(store, "names/.new", 0);
	if (symlinkat(hex, store, "names/.new") < 0 ||
	    renameat(store, "names/.new", store, link) < 0)
		return fail_errno(err, "cannot name the snapshot");
	return pin(snapshot, state, store, name, err);
}

int snapshot_build(struct snapshot *snapshot, const char *state, const char *name,
		   snapshot_filler *fill, const void *arg, struct error *err)
{
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int draft = -1;
	struct tree_digest digest;
	int r;

	if (name && !is_name(name))
		return fail(err, EINVAL,
			    "'%.200s' cannot be a name: use up to %d letters, digits, '.', '_' and "
			    "'-', starting with a letter or digit",
			    name, NAME_LEN_MAX);
	draft = snapshot_draft(state, &path, err);
	if (draft < 0)
		return draft;
	r = fill(draft, arg, err) ?: seal_draft(draft, &digest, err);
	r = r ?: publish(snapshot, state, name, draft, path, digest.hex, err);
	(void)!tree_remove(AT_FDCWD, path, NULL); /* or else snapshot_sweep() will */
	return r;
}

static void list_in(int dir, const char *folder, struct strv *names)
{
	AUTO_CLOSE int fd = kernel_open(dir, folder, O_PATH | O_DIRECTORY, 0);

	if (fd >= 0 && tree_list(fd, names) == 0)
		strv_sort_unique(names);
}

int snapshot_list(const char *state, json_t **list, struct error *err)
{
	AUTO_CLOSE int store = lock_store(state, LOCK_EX, err);
	AUTO_STRV struct strv names = { 0 };
	char hex[SHA256_HEX + 1];

	if (store < 0)
		return store;
	list_in(store, "names", &names);
	*list = json_array();
	for (size_t i = 0; i < names.n; i++) {
		AUTO_JSON json_t *info = NULL;

		if (!follow(store, names.v[i], hex))
			continue;
		info = load_info(store, hex);
		json_array_append_new(*list, json_pack("{ss ss+ sO? sO? sO? sb}", "name",
						       names.v[i], "digest", DIGEST_PREFIX, hex,
						       "files", json_object_get(info, "files"),
						       "bytes", json_object_get(info, "bytes"),
						       "created", json_object_get(info, "created"),
						       "in_use", is_in_use(store, hex)));
	}
	return 0;
}

int snapshot_remove(const char *state, const char *name, struct error *err)
{
	AUTO_CLOSE int store = lock_store(state, LOCK_EX, err);
	AUTO_FREE char *link = path_join("names", name);
	char hex[SHA256_HEX + 1];

	if (store < 0)
		return store;
	if (!is_name(name) || !follow(store, name, hex))
		return no_such(name, err);
	if (is_in_use(store, hex))
		return fail(err, EBUSY, "'%s' is in use by a live run; stop that first", name);
	return unlinkat(store, link, 0) < 0 ? fail_errno(err, "cannot remove '%s'", name) : 0;
}

static void note_bases(const json_t *layers, json_t *needed)
{
	for (size_t i = 0; i < json_array_size(layers); i++) {
		const char *digest = json_get_text(json_array_get(layers, i), "digest", "");

		if (text_after(digest, DIGEST_PREFIX))
			json_object_set_new(needed, digest + strlen(DIGEST_PREFIX), json_true());
	}
}

static void note_recorded(int store, const char *run, json_t *needed)
{
	AUTO_FREE char *path = xasprintf("../runs/%s/recipe.json", run);
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *recipe = NULL, *image = NULL;

	if (read_file(store, path, RECIPE_MAX, &text) == 0)
		recipe = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (!json_is_true(json_object_get(recipe, "recorded")))
		return;
	image = json_pack("[{sO*}]", "digest", json_object_get(recipe, "image"));
	note_bases(json_object_get(recipe, "mounts"), needed);
	note_bases(image, needed);
}

/* The set of trees that have a name, or that a run's changes or its replay need. NULL if
 * there is no telling, as with a run from a newer agentrun. */
static json_t *find_needed(int store)
{
	AUTO_STRV struct strv names = { 0 }, runs = { 0 };
	AUTO_JSON json_t *needed = json_object();
	char hex[SHA256_HEX + 1];

	list_in(store, "names", &names);
	for (size_t i = 0; i < names.n; i++)
		if (follow(store, names.v[i], hex))
			json_object_set_new(needed, hex, json_true());
	list_in(store, "../runs", &runs);
	for (size_t i = 0; i < runs.n; i++) {
		AUTO_FREE char *path = xasprintf("../runs/%s/files", runs.v[i]);
		AUTO_CLOSE int files = kernel_open(store, path, O_PATH | O_DIRECTORY, 0);
		AUTO_JSON json_t *manifest = NULL;
		int r = files < 0 ? files : run_manifest_load(files, &manifest, NULL);

		if (r < 0 && r != -ENOENT && r != -ENOTDIR && r != -EBADMSG)
			return NULL;
		note_recorded(store, runs.v[i], needed);
		note_bases(json_object_get(manifest, "workspace"), needed);
		if (json_is_true(json_object_get(manifest, "keeps_caches")))
			note_bases(json_object_get(manifest, "caches"), needed);
	}
	return take_ptr(needed);
}

/* Use is looked at first: a run writes its manifest before it lets go of its bases. */
static int retire_unneeded(int store, struct error *err)
{
	AUTO_STRV struct strv trees = { 0 }, idle = { 0 };
	AUTO_JSON json_t *needed = NULL;

	list_in(store, "trees", &trees);
	for (size_t i = 0; i < trees.n; i++)
		if (!is_in_use(store, trees.v[i]))
			strv_push(&idle, trees.v[i]);
	needed = idle.n ? find_needed(store) : NULL;
	for (size_t i = 0; needed && i < idle.n; i++) {
		AUTO_FREE char *from = path_join("trees", idle.v[i]);
		AUTO_FREE char *to = path_join("drafts", idle.v[i]);

		if (!json_object_get(needed, idle.v[i]) && renameat(store, from, store, to) < 0 &&
		    errno != ENOTEMPTY)
			return fail_errno(err, "cannot remove snapshots/%s", from);
	}
	return 0;
}

int snapshot_sweep(const char *state, size_t *freed, struct error *err)
{
	AUTO_CLOSE int store = lock_store(state, LOCK_EX, err);
	AUTO_STRV struct strv drafts = { 0 };
	int r = store < 0 ? store : retire_unneeded(store, err);

	if (r < 0)
		return r;
	list_in(store, "drafts", &drafts);
	(void)flock(store, LOCK_UN);
	for (size_t i = 0; r == 0 && i < drafts.n; i++) {
		AUTO_FREE char *path = path_join("drafts", drafts.v[i]);
		AUTO_CLOSE int draft = open_locked(store, path, LOCK_EX | LOCK_NB);

		if (draft >= 0 && (r = tree_remove(store, path, err)) == 0)
			++*freed;
	}
	return r;
}
