#include "gateway/model/meter.h"

#include <string.h>

#include "base/base64.h"
#include "gateway/model/grammar.h"

#define KEY_MAX 40
#define MODEL_NAME_MAX 200

/* Of Amazon's event stream: two lengths and a checksum before a frame, and a checksum after. */
#define FRAME_PRELUDE 12
#define FRAME_TRAILER 4

#define LAST_EVENTS                                                                                \
	"message_stop interaction.completed "                                                      \
	"response.completed response.incomplete response.failed"
#define OUTPUT_KEYS                                                                                \
	"delta content response text thinking reasoning reasoning_content arguments "              \
	"partial_json refusal"

typedef void visitor(struct meter *m, const struct jnode *value, int arg);

static void visit(struct meter *m, const struct jnode *node, const char *path, visitor *fn, int arg)
{
	size_t len = strcspn(path, ".");
	char key[KEY_MAX] = { 0 };

	if (jnode_type(node) == J_ARRAY) {
		JNODE_FOREACH(entry, node)
			visit(m, entry, path, fn, arg);
	} else if (node && !*path) {
		fn(m, node, arg);
	} else if (node) {
		memcpy(key, path, MIN(len, sizeof(key) - 1));
		visit(m, jnode_get(node, key), path + len + (path[len] == '.'), fn, arg);
	}
}

/* Counts in a stream are running totals. */
static void take_count(struct meter *m, const struct jnode *value, int which)
{
	uint64_t count;

	if (!jnode_u64(value, &count))
		return;
	m->counts[which] = MAX(m->counts[which], count);
	m->has_usage |= count > 0;
}

static void take_model(struct meter *m, const struct jnode *value, int unused)
{
	char *name = value->len > 0 && value->len <= MODEL_NAME_MAX ? jnode_string(value) : NULL;

	if (name) {
		free(m->model);
		m->model = name;
	}
}

static void take_id(struct meter *m, const struct jnode *value, int kind)
{
	AUTO_FREE char *id = jnode_string(value);

	if (id && *id)
		issued_add(m->issued, (enum issued_kind)kind, id);
}

static void add_step(struct meter *m, const struct jnode *step, int sum)
{
	uint64_t count;

	JNODE_FOREACH(value, step)
		if (jnode_type(step) == J_OBJECT && jnode_u64(value, &count) &&
		    memmem(jnode_key(value)->text, jnode_key(value)->len, "put_tokens", 10))
			m->steps += count;
}

static uint64_t output_bytes(const struct jnode *node)
{
	uint64_t bytes = 0;

	JNODE_FOREACH(value, node) {
		const struct jnode *key = jnode_key(value);

		if (jnode_type(value) != J_STRING)
			bytes += output_bytes(value);
		else if (jnode_type(node) == J_OBJECT &&
			 check_names(OUTPUT_KEYS, key->text, key->len))
			bytes += value->len;
	}
	return bytes;
}

static void read_reply(struct meter *m, const struct jnode *reply)
{
	const struct provider *api = m->provider;

	for (const struct count_path *c = api->counts; c->path; c++)
		visit(m, reply, c->path, take_count, (int)c->count);
	for (const char *const *path = api->model_paths; *path; path++)
		visit(m, reply, *path, take_model, 0);
	for (const char *const *path = api->id_paths; m->issued && *path; path++)
		visit(m, reply, *path, take_id, ISSUED_ID);
	if (m->issued && api->url_path)
		visit(m, reply, api->url_path, take_id, ISSUED_URL);

	/* Anthropic leaves compaction and an advisor's work out of its totals. */
	m->steps = 0;
	visit(m, reply, "usage.iterations", add_step, 0);
	m->counts[COUNT_TOTAL] = MAX(m->counts[COUNT_TOTAL], m->steps);
}

static const struct jnode *reply_within(const struct jnode *event)
{
	return jnode_get(event, "response")	       ?:
		       jnode_get(event, "message")     ?:
		       jnode_get(event, "interaction") ?:
							 event;
}

/* False if the event only holds the usage that the gateway asked for. */
static bool read_event(struct meter *m, const char *data, size_t len)
{
	AUTO_JDOC struct jdoc doc = { 0 };

	m->finished |= len == strlen("[DONE]") && memcmp(data, "[DONE]", len) == 0;
	if (jdoc_parse(data, len, &doc, NULL) < 0)
		return true;

	const struct jnode *event = doc.root;
	const struct jnode *type = jnode_get(event, "type") ?: jnode_get(event, "event_type");
	const struct jnode *choices = jnode_get(event, "choices");
	/* A typed event that is no delta repeats what the deltas said. */
	uint64_t bytes = !type || jnode_get(event, "delta") ? output_bytes(event) : 0;

	m->has_events = true;
	read_reply(m, type ? reply_within(event) : event);
	m->output_bytes += bytes;
	m->pieces += bytes > 0;
	m->finished |= type && check_names(LAST_EVENTS, type->text, type->len);
	return !(m->hide_usage && jnode_given(jnode_get(event, "usage")) &&
		 !jnode_next(choices, NULL) && !jnode_get(event, "error"));
}

static void feed_events(struct meter *m, const char *data, size_t len, struct buf *out)
{
	struct cursor in = cursor_of(data, len);
	const struct buf *raw = &m->sse.raw;
	enum sse_status status;

	m->stream_bytes += len;
	while ((status = sse_feed(&m->sse, &in)) == SSE_EVENT)
		if (read_event(m, buf_str(&m->sse.data), m->sse.data.len) && m->hide_usage)
			buf_add(out, raw->data, raw->len);
	if (m->hide_usage && (len == 0 || status == SSE_TOO_LARGE)) {
		buf_add(out, buf_str(raw), raw->len);
		buf_add(out, data + len - cursor_left(&in), cursor_left(&in));
	}
	if (status == SSE_TOO_LARGE) {
		m->form = REPLY_TOO_LARGE;
		m->output_bytes += raw->len;
	}
	m->finished |= len == 0;
}

/* Adds to the line or frame that is being collected. False if that has grown too large. */
static bool collect(struct meter *m, const char *data, size_t len)
{
	if (len <= JDOC_BYTES_MAX - m->whole.len) {
		buf_add(&m->whole, data, len);
		return true;
	}
	m->form = REPLY_TOO_LARGE;
	m->output_bytes += m->whole.len + len;
	buf_free(&m->whole);
	return false;
}

static void feed_lines(struct meter *m, const char *data, size_t len)
{
	m->stream_bytes += len;
	m->finished |= len == 0;
	for (const char *end; (end = len ? memchr(data, '\n', len) : NULL); data = end + 1) {
		if (!collect(m, data, (size_t)(end - data)))
			return;
		read_event(m, buf_str(&m->whole), m->whole.len);
		buf_truncate(&m->whole, 0);
		len -= (size_t)(end + 1 - data);
	}
	if (collect(m, data, len) && m->finished && m->whole.len > 0)
		read_event(m, m->whole.data, m->whole.len);
}

/* A frame's payload holds one of Anthropic's events, in base64. */
static void read_frame(struct meter *m, const char *payload, size_t len)
{
	AUTO_JDOC struct jdoc doc = { 0 };
	AUTO_BUF struct buf event = { 0 };
	AUTO_FREE char *bytes = jdoc_parse(payload, len, &doc, NULL) < 0 ?
					NULL :
					jnode_string(jnode_get(doc.root, "bytes"));

	if (bytes && base64_decode(&event, bytes, strlen(bytes)))
		read_event(m, buf_str(&event), event.len);
}

/* The size of the frame being collected, as far as it is known; and where its payload starts. */
static size_t frame_size(const struct buf *frame, size_t *payload)
{
	struct cursor in = cursor_of(buf_str(frame), frame->len);
	uint32_t total, headers;

	*payload = FRAME_PRELUDE;
	if (!cursor_be32(&in, &total) || !cursor_be32(&in, &headers))
		return FRAME_PRELUDE;
	*payload += headers;
	return MAX(total, *payload + FRAME_TRAILER);
}

static void feed_frames(struct meter *m, const char *data, size_t len)
{
	size_t payload;

	m->stream_bytes += len;
	while (len > 0) {
		size_t step = MIN(len, frame_size(&m->whole, &payload) - m->whole.len);

		if (!collect(m, data, step))
			return;
		data += step;
		len -= step;
		if (m->whole.len < frame_size(&m->whole, &payload))
			continue;
		read_frame(m, m->whole.data + payload, m->whole.len - payload - FRAME_TRAILER);
		buf_truncate(&m->whole, 0);
	}
}

static void feed_whole(struct meter *m, const char *data, size_t len)
{
	AUTO_JDOC struct jdoc doc = { 0 };

	m->output_bytes += len;
	if (len > JDOC_BYTES_MAX - m->whole.len) {
		m->form = REPLY_TOO_LARGE;
		buf_free(&m->whole);
	} else if (len > 0) {
		buf_add(&m->whole, data, len);
	} else if (jdoc_parse(buf_str(&m->whole), m->whole.len, &doc, NULL) == 0) {
		read_reply(m, doc.root);
		m->output_bytes = output_bytes(doc.root);
		m->finished = true;
	}
}

void meter_feed(struct meter *m, const char *data, size_t len, struct buf *out)
{
	data = len ? data : "";
	if (m->form == REPLY_UNSEEN && m->flags & (CALL_LINES | CALL_AWS_EVENTS))
		m->form = m->flags & CALL_LINES ? REPLY_LINES : REPLY_FRAMES;
	/* Some servers give a stream no Content-Type, and some pad a slow reply with spaces. */
	for (; m->form == REPLY_UNSEEN && len > 0 && strchr(" \t\r\n", *data); len--)
		buf_add_char(out, *data++);
	if (m->form == REPLY_UNSEEN && len > 0)
		m->form = *data == '{' || *data == '[' ? REPLY_WHOLE : REPLY_EVENTS;
	if (m->form != REPLY_EVENTS || !m->hide_usage)
		buf_add(out, data, len);
	if (m->form == REPLY_EVENTS)
		feed_events(m, data, len, out);
	else if (m->form == REPLY_WHOLE)
		feed_whole(m, data, len);
	else if (m->form == REPLY_LINES)
		feed_lines(m, data, len);
	else if (m->form == REPLY_FRAMES)
		feed_frames(m, data, len);
	else if (m->form == REPLY_TOO_LARGE)
		m->output_bytes += len;
}

static uint64_t tokens_in(uint64_t bytes)
{
	return (bytes + BYTES_PER_TOKEN - 1) / BYTES_PER_TOKEN;
}

struct usage meter_usage(const struct meter *m, size_t request_bytes)
{
	const uint64_t *n = m->counts;
	struct usage u = { .input = n[COUNT_INPUT] + n[COUNT_TOOL_INPUT],
			   .output = n[COUNT_OUTPUT] + n[COUNT_THOUGHTS],
			   .cached = n[COUNT_CACHE_READ],
			   .estimated = !m->has_usage || !m->finished };

	if (m->provider->cache_on_top)
		u.input += n[COUNT_CACHE_READ] + n[COUNT_CACHE_WRITE];
	if (u.estimated) {
		/* It may be no stream of events after all, but some other encoding. */
		uint64_t bytes = MAX(m->output_bytes, m->has_events ? 0 : m->stream_bytes);

		u.input = u.input ?: tokens_in(request_bytes);
		u.output = MAX(u.output, MAX(m->pieces, tokens_in(bytes)));
	}
	u.total = MAX(n[COUNT_TOTAL], u.input + u.output);
	return u;
}

void meter_free(struct meter *m)
{
	free(m->model);
	buf_free(&m->whole);
	sse_free(&m->sse);
}
