#include "router/sniff/sniff.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "router/sniff/state.h"

bool sniff_set_name(struct sniff *s, struct cursor text)
{
	size_t len = 0;
	uint8_t c;

	while (cursor_u8(&text, &c)) {
		if (c <= ' ' || c > '~' || len == SNIFF_NAME_MAX)
			return false;
		s->name[len++] = (char)c;
	}
	s->name[len] = '\0';
	return len > 0;
}

enum sniff_status sniff_feed(struct sniff *s, const void *data, size_t len)
{
	struct cursor in = cursor_of(data, len);

	if (s->status != SNIFF_MORE || len == 0)
		return s->status;
	if (!s->state) {
		s->state = xcalloc(1, sizeof(*s->state));
		s->state->parser =
			sniff_tls_may_start(*(const uint8_t *)data) ? sniff_tls : sniff_http;
	}
	s->status = s->state->parser(s, &in);
	if (s->status == SNIFF_MORE)
		return s->status;
	s->unread = cursor_left(&in);
	if (s->status != SNIFF_NAME)
		s->name[0] = '\0';
	sniff_release(s);
	return s->status;
}

void sniff_release(struct sniff *s)
{
	if (!s->state)
		return;
	buf_free(&s->state->message);
	free(s->state);
	s->state = NULL;
}
