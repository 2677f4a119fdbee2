/*
 * A key's file has `format`, `created` (seconds since 1970) and `seed`, in hex. An identity key is
 * the seed's SHA-512 modulo the order of P-256, and its `kid` is its RFC 7638 thumbprint.
 */
#include "evidence/keys.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"

#define KEYS_DIR "keys"
#define KEY_FILE_MAX 1024

/* One purpose's files. */
struct key_files {
	const struct state *state;
	const char *purpose;
	int fd;
	unsigned *generations; /* highest first */
	size_t count;
};

static void key_files_close(struct key_files *files)
{
	close_fd(&files->fd);
	free(files->generations);
}
#define AUTO_KEY_FILES __attribute__((cleanup(key_files_close)))

static char *file_name(const struct key_files *files, unsigned generation)
{
	return xasprintf("%s.%u.json", files->purpose, generation);
}

static void add_generation(struct key_files *files, const char *name)
{
	const char *rest = text_after(name, files->purpose);
	AUTO_FREE char *digits = NULL;
	uint64_t generation;

	if (!rest || rest[0] != '.' || rest[1] == '0' || !text_ends_with(rest + 1, ".json"))
		return;
	digits = xstrndup(rest + 1, strlen(rest + 1) - strlen(".json"));
	if (text_to_u64(digits, INT_MAX, &generation))
		ARRAY_PUSH(files->generations, files->count, (unsigned)generation);
}

static int highest_first(const void *a, const void *b)
{
	return (int)*(const unsigned *)b - (int)*(const unsigned *)a;
}

static int key_files_open(struct key_files *files, struct error *err)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	const struct state *state = files->state;
	const struct dirent *entry;
	DIR *dir;

	files->fd = openat(state->fd, KEYS_DIR, flags);
	if (files->fd < 0 && errno == ENOENT &&
	    (mkdirat(state->fd, KEYS_DIR, 0700) == 0 || errno == EEXIST))
		files->fd = openat(state->fd, KEYS_DIR, flags);
	dir = files->fd < 0 ? NULL : fdopendir(fcntl(files->fd, F_DUPFD_CLOEXEC, 0));
	if (!dir)
		return fail_errno(err, "cannot open %s/" KEYS_DIR, state->path);
	while ((entry = readdir(dir)))
		add_generation(files, entry->d_name);
	closedir(dir);
	if (files->count > 1)
		qsort(files->generations, files->count, sizeof(unsigned), highest_first);
	return 0;
}

static bool decode(const json_t *object, struct stored_key *key)
{
	const char *hex = json_get_text(object, "seed", "");
	size_t len;

	key->created = json_integer_value(json_object_get(object, "created"));
	return json_integer_value(json_object_get(object, "format")) == KEY_FORMAT &&
	       sodium_hex2bin(key->seed, KEY_SEED_SIZE, hex, strlen(hex), NULL, &len, NULL) == 0 &&
	       len == KEY_SEED_SIZE;
}

static int load(const struct key_files *files, unsigned generation, struct stored_key *out,
		struct error *err)
{
	AUTO_FREE char *name = file_name(files, generation);
	AUTO_FREE char *path = xasprintf("%s/" KEYS_DIR "/%s", files->state->path, name);
	AUTO_CLOSE int fd = openat(files->fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stored_key key = { .generation = generation };
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *object = NULL;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || read_all(fd, KEY_FILE_MAX, &text) < 0)
		return fail_errno(err, "cannot read the key %s", path);
	if (st.st_mode & (S_IRWXG | S_IRWXO))
		return fail(err, EPERM, "the key %s is open to other users: chmod it to 600", path);
	object = json_loadb(buf_str(&text), text.len, JSON_REJECT_DUPLICATES, NULL);
	if (!decode(object, &key))
		return fail(err, EINVAL,
			    "the key %s is damaged, or from a later version: restore or remove it",
			    path);
	*out = key;
	return 0;
}

static int write_key(int fd)
{
	char hex[2 * KEY_SEED_SIZE + 1];
	uint8_t seed[KEY_SEED_SIZE];

	if (getentropy(seed, sizeof(seed)) < 0)
		return -1;
	sodium_bin2hex(hex, sizeof(hex), seed, sizeof(seed));
	if (dprintf(fd, "{\"format\": %d, \"created\": %lld, \"seed\": \"%s\"}\n", KEY_FORMAT,
		    (long long)time(NULL), hex) < 0)
		return -1;
	return fsync(fd);
}

/* link() shows the file only once it is whole, and lets just one of several racers win. */
static int create(const struct key_files *files, unsigned generation, struct error *err)
{
	AUTO_FREE char *draft = xasprintf("%s/" KEYS_DIR "/.draft-XXXXXX", files->state->path);
	AUTO_FREE char *name = file_name(files, generation);
	AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
	int r = 0;

	if (fd < 0 || write_key(fd) < 0 ||
	    (linkat(AT_FDCWD, draft, files->fd, name, 0) < 0 && errno != EEXIST))
		r = fail_errno(err, "cannot make the key %s/" KEYS_DIR "/%s", files->state->path,
			       name);
	if (fd >= 0)
		unlink(draft);
	return r;
}

int keys_current(const struct state *state, const char *purpose, struct stored_key *out,
		 struct error *err)
{
	AUTO_KEY_FILES struct key_files files = { .state = state, .purpose = purpose };
	int r = key_files_open(&files, err);

	if (r == 0 && files.count == 0)
		r = create(&files, 1, err);
	return r < 0 ? r : load(&files, files.count ? files.generations[0] : 1, out, err);
}

int keys_list(const struct state *state, const char *purpose, struct stored_key **out,
	      size_t *count, struct error *err)
{
	AUTO_KEY_FILES struct key_files files = { .state = state, .purpose = purpose };
	int r = key_files_open(&files, err);
	struct stored_key *keys = xcalloc(files.count + 1, sizeof(*keys));

	for (size_t i = 0; r == 0 && i < files.count; i++)
		r = load(&files, files.generations[i], &keys[i], err);
	if (r < 0) {
		keys_free(keys, files.count);
		return r;
	}
	*out = keys;
	*count = files.count;
	return 0;
}

void keys_free(struct stored_key *keys, size_t count)
{
	if (keys)
		explicit_bzero(keys, count * sizeof(*keys));
	free(keys);
}

int keys_rotate(const struct state *state, const char *purpose, struct error *err)
{
	AUTO_KEY_FILES struct key_files files = { .state = state, .purpose = purpose };
	int r = key_files_open(&files, err);

	return r < 0 ? r : create(&files, files.count ? files.generations[0] + 1 : 1, err);
}

int keys_prune(const struct state *state, const char *purpose, struct error *err)
{
	AUTO_KEY_FILES struct key_files files = { .state = state, .purpose = purpose };
	int r = key_files_open(&files, err);

	for (size_t i = 1; r == 0 && i < files.count; i++) {
		AUTO_FREE char *name = file_name(&files, files.generations[i]);

		if (unlinkat(files.fd, name, 0) < 0 && errno != ENOENT)
			r = fail_errno(err, "cannot remove %s/" KEYS_DIR "/%s", state->path, name);
	}
	return r;
}
