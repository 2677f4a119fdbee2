/* Header blocks, read into the model of message.h and written afresh from it. Pure. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "gateway/exchange/message.h"

#define HTTP2_HEAD_MAX 65536 /* of names and values, once decompressed */
#define HTTP2_FIELDS_MAX 256
#define HTTP2_OBSERVED_FIELDS_MAX 4096

/* A block that has passed nghttp2's checks. Starts as { 0 }. */
struct head {
	struct fields pseudo, fields;
	struct buf cookies; /* which may come in crumbs, and count as one field */
	size_t size;
	bool too_large;
	bool observed; /* it is only recorded, so as little as may be is dropped or refused */
};

void head_add(struct head *head, const uint8_t *name, size_t name_len, const uint8_t *value,
	      size_t value_len);
void head_clear(struct head *head);
void head_free(struct head *head);

/* Returns 0; or the status to refuse it with, and static text in @why. `tls` is left alone. */
MUST_CHECK unsigned head_take_request(struct head *head, struct request *out, const char **why);
unsigned head_status(const struct head *head);
void head_take_response(struct head *head, struct response *out);
/* Borrowed from @head. */
const struct fields *head_trailers(struct head *head);

/* A block to be sent. Starts as { 0 }, and may be used again. */
struct block {
	struct fields fields;
	nghttp2_nv *v;
	size_t size;
};

void block_add_number(struct block *block, const char *name, uint64_t number);
/* As many as `fields` has; borrowed until that changes. */
const nghttp2_nv *block_pairs(struct block *block);
