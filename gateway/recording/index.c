#include "gateway/recording/private.h"

#include <sodium.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "gateway/recording/recording.h"

#define READ_SIZE 65536
#define LINE_KEPT 256
/* One more kind of key: the head of a stream, under "stream". */
#define KIND_STREAM FINGERPRINT_KINDS

const char *const index_fingerprint_keys[FINGERPRINT_KINDS] = { "exact", "steady", "head" };

struct entry {
	json_int_t number;
	off_t offset;
	size_t len;
	char *line;
	struct index_use use;
};

struct index_key {
	uint8_t digest[16];
	uint32_t kind, entry;
	uint32_t skip; /* in the first of equal keys: so many are known to be used */
};

struct index {
	int fd;
	struct entry *entries;
	struct index_key *keys; /* sorted, and equal ones in the order of their requests */
	size_t n_entries, n_keys;
	json_t *targets; /* each is true if it was spoken to in HTTP/2 */
};

static bool make_key(struct index_key *key, size_t kind, const char *hex)
{
	*key = (struct index_key){ .kind = (uint32_t)kind };
	return strlen(hex) == SHA256_HEX &&
	       sodium_hex2bin(key->digest, sizeof(key->digest), hex, 2 * sizeof(key->digest), NULL,
			      NULL, NULL) == 0;
}

static int compare_fingerprints(const struct index_key *a, const struct index_key *b)
{
	return (int)a->kind - (int)b->kind ?: memcmp(a->digest, b->digest, sizeof(a->digest));
}

static int compare_keys(const void *left, const void *right, void *arg)
{
	const struct entry *entries = arg;
	const struct index_key *a = left, *b = right;
	json_int_t first = entries[a->entry].number, second = entries[b->entry].number;

	return compare_fingerprints(a, b) ?: (first > second) - (first < second);
}

static int add_line(struct index *index, const char *text, size_t len, off_t offset,
		    struct error *err)
{
	AUTO_JSON json_t *entry = json_loadb(text, len, JSON_REJECT_DUPLICATES, NULL);
	const char *line = json_get_text(entry, "line", NULL);
	const char *target = json_get_text(entry, "target", NULL);
	struct index_key key;

	if (offset == 0 && json_integer_value(json_object_get(entry, "format")) != RECORDING_FORMAT)
		return fail(err, EPROTO, "it is damaged, or from a newer agentrun");
	if (offset == 0)
		return 0;
	if (!line || !target || strlen(target) > 2 * LINE_KEPT)
		return fail(err, EBADMSG, "exchange %zu is damaged", index->n_entries + 1);
	if (index->n_entries == INDEX_ENTRIES_MAX)
		return fail(err, E2BIG, "it has more than %u exchanges", INDEX_ENTRIES_MAX);
	for (size_t i = 0; i <= KIND_STREAM; i++) {
		const char *field = i == KIND_STREAM ? "stream" : index_fingerprint_keys[i];

		if (!make_key(&key, i, json_get_text(entry, field, "")))
			continue;
		key.entry = (uint32_t)index->n_entries;
		ARRAY_PUSH(index->keys, index->n_keys, key);
	}
	if (!json_is_true(json_object_get(index->targets, target)))
		json_object_set_new(index->targets, target,
				    json_boolean(json_is_true(json_object_get(entry, "http2"))));
	ARRAY_PUSH(index->entries, index->n_entries,
		   (struct entry){ json_integer_value(json_object_get(entry, "number")),
				   offset,
				   len,
				   xstrndup(line, LINE_KEPT),
				   { 0 } });
	return 0;
}

static int read_lines(struct index *index, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	off_t offset = 0;
	ssize_t n;

	while ((n = read(index->fd, buf_reserve(&text, READ_SIZE), READ_SIZE)) > 0) {
		char *start = text.data, *from = text.data + text.len, *end;

		buf_commit(&text, (size_t)n);
		while ((end = memchr(from, '\n', (size_t)(text.data + text.len - from)))) {
			int r = add_line(index, start, (size_t)(end - start), offset, err);

			if (r < 0)
				return r;
			offset += end + 1 - start;
			start = from = end + 1;
		}
		n = text.data + text.len - start;
		if (n > INDEX_LINE_MAX)
			return fail(err, E2BIG, "it has a line of more than %u bytes",
				    INDEX_LINE_MAX);
		memmove(text.data, start, (size_t)n);
		buf_truncate(&text, (size_t)n);
	}
	return n < 0 ? fail_errno(err, "cannot read it") : 0;
}

int index_load(int fd, struct index **out, struct error *err)
{
	struct index *index = xmalloc(sizeof(*index));
	int r;

	*index = (struct index){ .fd = fd, .targets = json_object() };
	r = lseek(fd, 0, SEEK_SET) < 0 ? fail_errno(err, "cannot read it") : read_lines(index, err);
	if (r < 0) {
		index_free(index);
		return r;
	}
	if (index->n_keys > 0)
		qsort_r(index->keys, index->n_keys, sizeof(*index->keys), compare_keys,
			index->entries);
	*out = index;
	return 0;
}

void index_free(struct index *index)
{
	for (size_t i = 0; i < index->n_entries; i++)
		free(index->entries[i].line);
	free(index->entries);
	free(index->keys);
	json_decref(index->targets);
	free(index);
}

bool index_has_target(const struct index *index, const char *target)
{
	return json_object_get(index->targets, target) != NULL;
}

bool index_has_http2(const struct index *index, const char *target)
{
	return json_is_true(json_object_get(index->targets, target));
}

static json_t *load_entry(const struct index *index, const struct entry *entry)
{
	AUTO_FREE char *text = xmalloc(entry->len);

	if (lseek(index->fd, entry->offset, SEEK_SET) < 0 ||
	    read(index->fd, text, entry->len) != (ssize_t)entry->len)
		return NULL;
	return json_loadb(text, entry->len, 0, NULL);
}

/* Where keys like @wanted start, or would. */
static size_t first_key(const struct index *index, const struct index_key *wanted)
{
	size_t low = 0;

	for (size_t high = index->n_keys; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (compare_fingerprints(&index->keys[middle], wanted) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first unused entry with this fingerprint, else the last used one, else NULL. */
static struct entry *find(struct index *index, const struct index_key *wanted)
{
	struct entry *found = NULL;
	size_t low = first_key(index, wanted);

	if (low == index->n_keys)
		return NULL;
	for (size_t i = low + index->keys[low].skip;
	     i < index->n_keys && compare_fingerprints(&index->keys[i], wanted) == 0; i++) {
		index->keys[low].skip = (uint32_t)(i - low);
		found = &index->entries[index->keys[i].entry];
		if (!found->use.used)
			break;
	}
	return found;
}

json_t *index_take(struct index *index, const struct fingerprint *fingerprint, bool repeat)
{
	struct entry *again = NULL;
	struct index_key key;

	for (size_t i = 0; i < FINGERPRINT_KINDS; i++) {
		struct entry *entry =
			make_key(&key, i, fingerprint->digests[i]) ? find(index, &key) : NULL;

		if (entry && !entry->use.used) {
			entry->use.used = true;
			return load_entry(index, entry);
		}
		again = again ?: entry;
	}
	return again && repeat ? load_entry(index, again) : NULL;
}

void index_each_stream(struct index *index, const char *head_digest, size_t max,
		       void (*add)(json_t *entry, struct index_use *use, void *arg), void *arg)
{
	struct index_key key;
	size_t i;

	if (!make_key(&key, KIND_STREAM, head_digest) || !find(index, &key))
		return;
	i = first_key(index, &key);
	for (i += index->keys[i].skip;
	     max > 0 && i < index->n_keys && compare_fingerprints(&index->keys[i], &key) == 0;
	     i++) {
		struct entry *entry = &index->entries[index->keys[i].entry];

		if (entry->use.used)
			continue;
		add(load_entry(index, entry), &entry->use, arg);
		max--;
	}
}

json_t *index_nearest(const struct index *index, const char *line)
{
	const struct entry *best = NULL;
	size_t best_score = 0;

	for (size_t i = 0; i < index->n_entries; i++) {
		const struct entry *entry = &index->entries[i];
		size_t same = 0, score;

		while (line[same] && line[same] == entry->line[same])
			same++;
		score = 4 * same + 2 * (size_t)(line[same] == entry->line[same]) + !entry->use.used;
		if (!best || score > best_score ||
		    (score == best_score && entry->number < best->number)) {
			best = entry;
			best_score = score;
		}
	}
	return best ? load_entry(index, best) : NULL;
}

static bool is_field(const char *name, const char *value)
{
	if (!name || !value || !*name || strpbrk(value, "\r\n") ||
	    strcasecmp(name, "Content-Length") == 0 || strcasecmp(name, "Transfer-Encoding") == 0)
		return false;
	while (is_token_char(*name))
		name++;
	return !*name;
}

static bool add_fields(struct fields *fields, const json_t *pairs)
{
	for (size_t i = 0; i < json_array_size(pairs); i++) {
		const char *name = json_string_value(json_array_get(json_array_get(pairs, i), 0));
		const char *value = json_string_value(json_array_get(json_array_get(pairs, i), 1));

		if (!is_field(name, value))
			return false;
		fields_add(fields, name, value);
	}
	return true;
}

bool index_response(const json_t *entry, struct response *response)
{
	const json_int_t status = json_integer_value(json_object_get(entry, "status"));
	const json_t *length = json_object_get(entry, "length");

	if (status < 200 || status > 999 || json_integer_value(length) < 0)
		return false;
	response->status = (unsigned)status;
	response->length = length ? (uint64_t)json_integer_value(length) : LENGTH_UNKNOWN;
	return add_fields(&response->fields, json_object_get(entry, "headers"));
}

bool index_interim(const json_t *entry, size_t n, struct response *response)
{
	const json_t *head = json_array_get(json_object_get(entry, "interim"), n);
	const json_int_t status = json_integer_value(json_object_get(head, "status"));

	if (status / 100 != 1 || status == STATUS_WEBSOCKET)
		return false;
	response->status = (unsigned)status;
	return add_fields(&response->fields, json_object_get(head, "headers"));
}

bool index_trailers(const json_t *entry, struct response *response)
{
	return add_fields(&response->trailers, json_object_get(entry, "trailers"));
}
