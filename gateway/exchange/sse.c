#include "gateway/exchange/sse.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool take_prefix(struct cursor *c, const char *prefix)
{
	size_t len = strlen(prefix);

	return cursor_left(c) >= len && memcmp(c->at, prefix, len) == 0 && cursor_skip(c, len);
}

/* Whether `line` is a field called `name`; if so, sets `value`. */
static bool is_field(struct cursor line, const char *name, struct cursor *value)
{
	if (!take_prefix(&line, name) || (cursor_left(&line) > 0 && !take_prefix(&line, ":")))
		return false;
	take_prefix(&line, " ");
	*value = line;
	return true;
}

static void read_line(struct sse *sse, struct cursor line)
{
	struct cursor value;

	if (is_field(line, "data", &value)) {
		if (sse->has_data)
			buf_add_char(&sse->data, '\n');
		buf_add(&sse->data, value.at, cursor_left(&value));
		sse->has_data = true;
		return;
	}
	if (is_field(line, "event", &value)) {
		buf_truncate(&sse->name, 0);
		buf_add(&sse->name, value.at, cursor_left(&value));
	}
	buf_add(&sse->other, line.at, cursor_left(&line));
	buf_add_char(&sse->other, '\n');
}

static void begin_event(struct sse *sse)
{
	buf_truncate(&sse->raw, 0);
	buf_truncate(&sse->name, 0);
	buf_truncate(&sse->data, 0);
	buf_truncate(&sse->other, 0);
	sse->line = 0;
	sse->has_data = sse->complete = false;
}

/* A CR ends its line at once, so the LF of a CRLF may come with the next bytes. */
static void finish_crlf(struct sse *sse, struct cursor *in)
{
	if (!sse->after_cr || cursor_left(in) == 0)
		return;
	sse->after_cr = false;
	if (take_prefix(in, "\n")) {
		buf_add_char(&sse->raw, '\n');
		sse->line = sse->raw.len;
	}
}

/* `raw` ends with the first byte of a line break. */
static void end_line(struct sse *sse)
{
	struct cursor line = cursor_of(sse->raw.data + sse->line, sse->raw.len - 1 - sse->line);

	if (!sse->started)
		take_prefix(&line, BYTE_ORDER_MARK);
	sse->started = true;
	sse->after_cr = sse->raw.data[sse->raw.len - 1] == '\r';
	sse->line = sse->raw.len;
	sse->complete = cursor_left(&line) == 0;
	if (!sse->complete)
		read_line(sse, line);
}

enum sse_status sse_feed(struct sse *sse, struct cursor *in)
{
	if (sse->complete)
		begin_event(sse);
	finish_crlf(sse, in);
	while (cursor_left(in) > 0 && !sse->complete && sse->raw.len <= SSE_EVENT_MAX) {
		struct cursor part;
		size_t len = 0;

		while (len < cursor_left(in) && in->at[len] != '\n' && in->at[len] != '\r')
			len++;

		bool ends = len < cursor_left(in);
		if (cursor_sub(in, len + ends, &part))
			buf_add(&sse->raw, part.at, cursor_left(&part));
		if (ends && sse->raw.len <= SSE_EVENT_MAX)
			end_line(sse);
		finish_crlf(sse, in);
	}
	if (sse->complete)
		return SSE_EVENT;
	return sse->raw.len > SSE_EVENT_MAX ? SSE_TOO_LARGE : SSE_MORE;
}

void sse_rewrite(const struct sse *sse, const char *data, size_t len, struct buf *out)
{
	buf_add(out, buf_str(&sse->other), sse->other.len);
	buf_add_str(out, "data: ");
	buf_add(out, data, len);
	buf_add_str(out, "\n\n");
}

void sse_free(struct sse *sse)
{
	buf_free(&sse->raw);
	buf_free(&sse->name);
	buf_free(&sse->data);
	buf_free(&sse->other);
	*sse = (struct sse){ 0 };
}
