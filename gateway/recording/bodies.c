#include "gateway/recording/private.h"

#include <string.h>

#include "base/io.h"
#include "protocol/router.h"
#include "router/router.h"

#define PENDING_MAX (128u << 10)
/* How many bodies are remembered, so that their like is not written again. */
#define KNOWN_MAX 16384

static json_int_t file_end;
static json_t *known; /* extents, by digest */

static json_int_t number_at(const json_t *extents, size_t i)
{
	const json_t *value = json_array_get(extents, i);

	return json_is_integer(value) ? json_integer_value(value) : -1;
}

static void flush(struct body_writer *w)
{
	const json_int_t len = (json_int_t)w->pending.len;
	const size_t n = json_array_size(w->extents);

	if (len == 0)
		return;
	if (lseek(ROUTER_BODIES_FD, file_end, SEEK_SET) < 0 ||
	    write_all(ROUTER_BODIES_FD, w->pending.data, w->pending.len) < 0)
		channel_fail("cannot write the recording: %s", strerror(errno));
	if (n > 0 && number_at(w->extents, n - 2) + number_at(w->extents, n - 1) == file_end) {
		json_integer_set(json_array_get(w->extents, n - 1),
				 number_at(w->extents, n - 1) + len);
	} else {
		json_array_append_new(w->extents, json_integer(file_end));
		json_array_append_new(w->extents, json_integer(len));
	}
	file_end += len;
	buf_truncate(&w->pending, 0);
}

void body_write(struct body_writer *w, const char *data, size_t len)
{
	if (len == 0)
		return;
	if (!w->extents) {
		w->extents = json_array();
		sha256_init(&w->hash);
	}
	sha256_add(&w->hash, data, len);
	buf_add(&w->pending, data, len);
	if (w->pending.len >= PENDING_MAX)
		flush(w);
}

json_t *body_finish(struct body_writer *w)
{
	char digest[SHA256_HEX + 1];
	json_t *extents, *body;

	if (!w->extents)
		return NULL;
	sha256_finish_hex(&w->hash, digest);
	known = known ?: json_object();
	extents = json_object_get(known, digest);
	if (!extents) {
		flush(w);
		extents = w->extents;
		if (json_object_size(known) < KNOWN_MAX)
			json_object_set(known, digest, extents);
	} else if (json_array_size(w->extents) == 2 &&
		   number_at(w->extents, 0) + number_at(w->extents, 1) == file_end) {
		file_end = number_at(w->extents, 0); /* the next body takes its place */
	}
	body = json_pack("{ss sO}", "sha256", digest, "extents", extents);
	buf_free(&w->pending);
	json_decref(w->extents);
	*w = (struct body_writer){ 0 };
	return body;
}

ssize_t body_read(struct body_reader *r, size_t max, struct buf *out)
{
	const json_t *extents = json_object_get(r->body, "extents");
	json_int_t offset = number_at(extents, r->extent), len = number_at(extents, r->extent + 1);
	ssize_t n;

	if (r->extent >= json_array_size(extents))
		return 0;
	if (offset < 0 || len <= 0 || len > INT64_MAX - offset ||
	    lseek(r->fd, offset + (off_t)r->done, SEEK_SET) < 0)
		return -1;
	max = (size_t)MIN(max, (uint64_t)len - r->done);
	n = read(r->fd, buf_reserve(out, max), max);
	if (n <= 0)
		return -1;
	buf_commit(out, (size_t)n);
	r->done += (uint64_t)n;
	if (r->done == (uint64_t)len) {
		r->extent += 2;
		r->done = 0;
	}
	return n;
}

bool body_read_all(int fd, const json_t *body, size_t max, struct buf *out)
{
	struct body_reader reader = { .fd = fd, .body = body };
	ssize_t n;

	while ((n = body_read(&reader, PENDING_MAX, out)) > 0 && out->len <= max)
		continue;
	return n == 0;
}
