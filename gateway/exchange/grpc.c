#include "gateway/exchange/private.h"

#include <string.h>
#include <strings.h>

bool grpc_is_call(const struct request *request, const struct response *response)
{
	return request->http2 && strcmp(request->method, "POST") == 0 &&
	       fields_are_grpc(&request->fields) && response->status == 200 &&
	       response->length == LENGTH_UNKNOWN && fields_are_grpc(&response->fields);
}

void grpc_decline_compression(struct fields *request)
{
	fields_remove_like(request, (const char *const[]){ "Grpc-Accept-Encoding",
							   "Connect-Accept-Encoding", NULL });
	if (fields_are_grpc(request))
		fields_add(request, "Grpc-Accept-Encoding", "identity");
}

/* A server may compress its answer for no other reason than that the request was compressed. */
struct grpc_unpacker *grpc_take_compression(struct fields *response)
{
	static const char *const names[] = { "Grpc-Encoding", "Connect-Content-Encoding", NULL };

	for (size_t i = 0; i < response->n; i++) {
		/* Removing a field leaves its text where it is. */
		const char *encoding = field_value(response, i);

		if (name_is_like_any(field_name(response, i), names) &&
		    strcasecmp(encoding, "identity") != 0) {
			fields_remove_like(response, names);
			return grpc_unpack_new(encoding);
		}
	}
	return NULL;
}

bool grpc_follow(struct grpc_messages *m, struct cursor in)
{
	for (uint8_t byte; cursor_left(&in) > 0;) {
		size_t len;

		while (m->prefix_len < GRPC_PREFIX_LEN && cursor_u8(&in, &byte)) {
			if (m->prefix_len++ == 0 && byte != 0)
				return false;
			m->left = m->left << 8 | byte;
		}
		len = MIN(m->left, cursor_left(&in));
		m->left -= (uint32_t)len;
		(void)!cursor_skip(&in, len);
		if (m->prefix_len == GRPC_PREFIX_LEN && m->left == 0)
			m->prefix_len = 0;
	}
	return true;
}

static const char *code_of(unsigned status)
{
	switch (status) {
	case 403:
		return "7"; /* PERMISSION_DENIED */
	case 413:
	case 414:
	case 429:
	case 431:
		return "8"; /* RESOURCE_EXHAUSTED */
	default:
		return status >= 502 ? "14" : "13"; /* UNAVAILABLE; INTERNAL */
	}
}

void grpc_add_failure(struct fields *fields, unsigned status, const char *text)
{
	AUTO_BUF struct buf message = { 0 };

	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		buf_printf(&message, *c < ' ' || *c > '~' || *c == '%' ? "%%%02X" : "%c", *c);
	fields_add(fields, "Grpc-Status", code_of(status));
	fields_add(fields, "Grpc-Message", buf_str(&message));
}
