#include "evidence/recording.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/path.h"
#include "base/sha256.h"

#define CHUNK 65536
#define BODIES_PATH RECORDING_NAME "/bodies"
#define EXCHANGES_PATH RECORDING_NAME "/exchanges.jsonl"

const char *const recording_names[RECORDING_FILES] = { "stdin", "stdout", "stderr",
						       "exchanges.jsonl", "bodies" };

/* A copied run may hold a FIFO or a device. */
static int open_regular(const struct run *run, const char *path, json_int_t *size)
{
	AUTO_CLOSE int fd = openat(run->fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return -1;
	*size = st.st_size;
	return take_fd(&fd);
}

/* A new string, or NULL if the file lacks those bytes. @extents are pairs of offset and length. */
static json_t *digest_of_extents(int fd, const json_t *extents)
{
	char chunk[CHUNK], hex[SHA256_HEX + 1];
	struct sha256 hash;

	sha256_init(&hash);
	for (size_t i = 0; i < json_array_size(extents); i += 2) {
		json_int_t at = json_integer_value(json_array_get(extents, i));
		json_int_t left = json_integer_value(json_array_get(extents, i + 1));

		for (ssize_t n; left > 0; at += n, left -= n) {
			n = pread(fd, chunk, (size_t)MIN(left, CHUNK), at);
			if (n <= 0)
				return NULL;
			sha256_add(&hash, chunk, (size_t)n);
		}
	}
	sha256_finish_hex(&hash, hex);
	return json_string(hex);
}

static json_t *digest_of_file(const struct run *run, const char *path)
{
	json_int_t size = 0;
	AUTO_CLOSE int fd = open_regular(run, path, &size);
	AUTO_JSON json_t *whole = json_pack("[i I]", 0, size);

	return fd < 0 ? NULL : digest_of_extents(fd, whole);
}

json_t *recording_digests(const struct run *run)
{
	json_t *digests = json_pack("{so?}", RECIPE_NAME, digest_of_file(run, RECIPE_NAME));

	for (size_t i = 0; i < RECORDING_BODIES; i++) {
		AUTO_FREE char *path = path_join(RECORDING_NAME, recording_names[i]);

		/* Only a replay may lack exchanges. Any other missing file fails to verify. */
		if (i != RECORDING_EXCHANGES || faccessat(run->fd, path, F_OK, 0) == 0)
			json_object_set_new(digests, path,
					    digest_of_file(run, path) ?: json_null());
	}
	if (faccessat(run->fd, JOB_STEPS_PATH, F_OK, 0) == 0)
		json_object_update_new(digests,
				       json_pack("{so? so?}", JOB_STEPS_PATH,
						 digest_of_file(run, JOB_STEPS_PATH), JOB_DATA_PATH,
						 digest_of_file(run, JOB_DATA_PATH)));
	return digests;
}

static bool exchange_is_whole(const char *line, int bodies)
{
	static const char *const parts[] = { "request", "response", "text" };
	AUTO_JSON json_t *exchange = json_loads(line, JSON_ALLOW_NUL, NULL);

	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		const json_t *body = json_object_get(exchange, parts[i]);
		AUTO_JSON json_t *digest =
			digest_of_extents(bodies, json_object_get(body, "extents"));

		if (body && !json_equal(digest, json_object_get(body, "sha256")))
			return false;
	}
	return true;
}

static bool bodies_are_whole(const struct run *run)
{
	json_int_t size;
	AUTO_CLOSE int bodies = open_regular(run, BODIES_PATH, &size);
	AUTO_CLOSE int fd = open_regular(run, EXCHANGES_PATH, &size);
	FILE *exchanges = fd < 0 || bodies < 0 ? NULL : fdopen(fd, "r");
	AUTO_FREE char *line = NULL;
	size_t room = 0;
	bool whole = true;

	if (!exchanges)
		return false;
	(void)take_fd(&fd);
	while (whole && getline(&line, &room, exchanges) > 0)
		whole = exchange_is_whole(line, bodies);
	whole = whole && feof(exchanges);
	(void)fclose(exchanges);
	return whole;
}

const char *recording_find_changed(const struct run *run, json_t *digests)
{
	const char *path;
	json_t *expected;

	json_object_foreach(digests, path, expected) {
		AUTO_JSON json_t *digest = digest_of_file(run, path);

		if (!json_equal(digest, expected))
			return path;
	}
	return json_object_get(digests, EXCHANGES_PATH) && !bodies_are_whole(run) ? BODIES_PATH :
										    NULL;
}
