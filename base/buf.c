#include "base/buf.h"

#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

char *buf_reserve(struct buf *buf, size_t more)
{
	if (more > SIZE_MAX / 4 - buf->len)
		out_of_memory();
	if (buf->len + more >= buf->size) {
		buf->size = MAX(buf->len + more + 1, MAX(2 * buf->size, 64));
		buf->data = xrealloc(buf->data, buf->size);
		buf->data[buf->len] = '\0';
	}
	return buf->data + buf->len;
}

void buf_commit(struct buf *buf, size_t added)
{
	buf->len += added;
	buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *bytes, size_t len)
{
	char *end = buf_reserve(buf, len);

	if (len)
		memcpy(end, bytes, len);
	buf_commit(buf, len);
}

void buf_add_str(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char c)
{
	*buf_reserve(buf, 1) = c;
	buf_commit(buf, 1);
}

void buf_add_number(struct buf *buf, uint64_t number)
{
	char room[TEXT_U64_SIZE];

	buf_add_str(buf, text_from_u64(number, room));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	buf_add_str(buf, text);
}

void buf_truncate(struct buf *buf, size_t len)
{
	if (len < buf->len)
		buf->data[buf->len = len] = '\0';
}

const char *buf_str(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
	char *data = buf->data ? buf->data : xstrdup("");

	*buf = (struct buf){ 0 };
	return data;
}

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}
