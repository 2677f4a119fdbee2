#include "gateway/http2/head.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"

void head_add(struct head *head, const uint8_t *name, size_t name_len, const uint8_t *value,
	      size_t value_len)
{
	head->size += name_len + value_len;
	head->too_large |=
		head->size > HTTP2_HEAD_MAX ||
		head->fields.n == (head->observed ? HTTP2_OBSERVED_FIELDS_MAX : HTTP2_FIELDS_MAX);
	if (head->too_large)
		return;
	if (strcmp((const char *)name, "cookie") == 0) {
		buf_add_str(&head->cookies, head->cookies.len > 0 ? "; " : "");
		buf_add(&head->cookies, value, value_len);
		return;
	}
	fields_add_bytes(*name == ':' ? &head->pseudo : &head->fields, (const char *)name, name_len,
			 (const char *)value, value_len);
}

void head_clear(struct head *head)
{
	fields_clear(&head->pseudo);
	fields_clear(&head->fields);
	buf_truncate(&head->cookies, 0);
	head->size = 0;
	head->too_large = false;
}

void head_free(struct head *head)
{
	fields_free(&head->pseudo);
	fields_free(&head->fields);
	buf_free(&head->cookies);
}

/* nghttp2 has refused the other fields that are about a connection. */
static void remove_framing(struct head *head)
{
	if (!head->observed) {
		fields_remove_hop_by_hop(&head->fields);
		return;
	}
	fields_remove(&head->fields, "content-length");
	fields_remove(&head->fields, "host");
	fields_remove(&head->fields, "te");
}

/* Hands over the fields that are not about framing, and returns the declared length. */
static uint64_t take_fields(struct head *head, struct fields *out)
{
	const char *declared = fields_get(&head->fields, "content-length");
	struct fields spare = *out;
	uint64_t length;

	if (!declared || !text_to_u64(declared, INT64_MAX, &length))
		length = LENGTH_UNKNOWN;
	if (head->cookies.len > 0)
		fields_add(&head->fields, "cookie", head->cookies.data);
	remove_framing(head);
	*out = head->fields;
	head->fields = spare;
	head_clear(head);
	return length;
}

static unsigned refuse(const char **why, unsigned status, const char *text)
{
	*why = text;
	return status;
}

unsigned head_take_request(struct head *head, struct request *out, const char **why)
{
	const char *host = fields_get(&head->fields, "host");
	const char *authority = fields_get(&head->pseudo, ":authority") ?: host;
	bool is_tunnel;

	out->http2 = true;
	if (head->too_large)
		return refuse(why, 431, "the head has more than 64 KiB or 256 fields");
	if (!request_set_method(out, fields_get(&head->pseudo, ":method") ?: ""))
		return refuse(why, 400, "the method is malformed");
	is_tunnel = strcmp(out->method, "CONNECT") == 0;
	if (is_tunnel && !head->observed)
		return refuse(why, 405, "the gateway is not a proxy");
	if (!authority || (host && strcasecmp(host, authority) != 0))
		return refuse(why, 400, "a request needs exactly one host");
	if (is_tunnel)
		buf_add_str(&out->target, authority);
	else if (!request_set_target(out, fields_get(&head->pseudo, ":path") ?: ""))
		return refuse(why, 400,
			      "the target is no path, or holds a space or a control character");
	buf_add_str(&out->authority, authority);
	out->accepts_trailers = fields_get(&head->fields, "te");
	out->length = take_fields(head, &out->fields);
	return 0;
}

unsigned head_status(const struct head *head)
{
	uint64_t status;

	if (!text_to_u64(fields_get(&head->pseudo, ":status") ?: "", 999, &status))
		return 0;
	return (unsigned)status;
}

void head_take_response(struct head *head, struct response *out)
{
	out->status = head_status(head);
	out->length = take_fields(head, &out->fields);
}

const struct fields *head_trailers(struct head *head)
{
	remove_framing(head);
	return &head->fields;
}

void block_add_number(struct block *block, const char *name, uint64_t number)
{
	char room[TEXT_U64_SIZE];

	fields_add(&block->fields, name, text_from_u64(number, room));
}

const nghttp2_nv *block_pairs(struct block *block)
{
	const struct fields *fields = &block->fields;

	if (block->size < fields->n) {
		block->size = fields->size;
		block->v = xrealloc(block->v, block->size * sizeof(*block->v));
	}
	for (size_t i = 0; i < fields->n; i++)
		block->v[i] =
			(nghttp2_nv){ (uint8_t *)field_name(fields, i),
				      (uint8_t *)field_value(fields, i), fields->v[i].name_len,
				      fields->v[i].value_len, NGHTTP2_NV_FLAG_NONE };
	return block->v;
}
