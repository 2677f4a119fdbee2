#include <stdio.h>

#include "base/text.h"
#include "gateway/http1/http1.h"

/* Such as "NOT_FOUND". */
static const char *status_name(unsigned status)
{
	switch (status) {
#define CASE(number, name, text)                                                                   \
	case number:                                                                               \
		return #name;
		HTTP_STATUS_MAP(CASE)
#undef CASE
	default:
		return "UNKNOWN";
	}
}

void http1_write_status(struct buf *out, unsigned status)
{
	const char *name = status_name(status);

	if (status == 200) {
		buf_add_str(out, "HTTP/1.1 200 OK\r\n");
		return;
	}
	buf_printf(out, "HTTP/1.1 %u %c", status, *name);
	for (const char *c = name + 1; *c; c++)
		buf_add_char(out, (char)(*c == '_' ? ' ' : c[-1] == '_' ? *c : ascii_lower(*c)));
	buf_add_str(out, "\r\n");
}

void http1_write_field(struct buf *out, const char *name, const char *value)
{
	buf_add_str(out, name);
	buf_add(out, ": ", 2);
	buf_add_str(out, value);
	buf_add(out, "\r\n", 2);
}

void http1_write_fields(struct buf *out, const struct fields *fields)
{
	for (size_t i = 0; i < fields->n; i++)
		http1_write_field(out, field_name(fields, i), field_value(fields, i));
}

void http1_write_framing(struct buf *out, uint64_t length)
{
	char room[TEXT_U64_SIZE];

	if (length == LENGTH_UNKNOWN)
		http1_write_field(out, "Transfer-Encoding", "chunked");
	else
		http1_write_field(out, "Content-Length", text_from_u64(length, room));
}

void http1_write_chunk(struct buf *out, const char *data, size_t len)
{
	char line[24];

	buf_add(out, line, (size_t)snprintf(line, sizeof(line), "%zx\r\n", len));
	buf_add(out, data, len);
	buf_add(out, "\r\n", 2);
}

void http1_write_last_chunk(struct buf *out, const struct fields *trailers)
{
	buf_add_str(out, "0\r\n");
	http1_write_fields(out, trailers);
	buf_add_str(out, "\r\n");
}

void http1_write_upgrade(struct buf *out, const struct request *request)
{
	http1_write_field(out, "Connection", "Upgrade");
	http1_write_field(out, "Upgrade", buf_str(&request->upgrade));
}
