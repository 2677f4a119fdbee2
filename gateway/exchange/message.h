/* Requests and responses, free of any version of HTTP. Their memory is kept and used again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "policy/decide/url_path.h"

#define LENGTH_UNKNOWN UINT64_MAX
/* The status of a response that opens a WebSocket, however the version of HTTP spells that. */
#define STATUS_WEBSOCKET 101

struct field {
	uint32_t name, name_len, value, value_len; /* places in `text` */
};

/* Header fields, in order. Starts as { 0 }. Texts are borrowed until the next change. */
struct fields {
	struct buf text;
	struct field *v;
	size_t n, size;
};

static inline char *field_name(const struct fields *fields, size_t i)
{
	return fields->text.data + fields->v[i].name;
}

static inline char *field_value(const struct fields *fields, size_t i)
{
	return fields->text.data + fields->v[i].value;
}

/* Names are compared without regard to case. Neither text may hold a line break. */
bool field_is(const struct fields *fields, size_t i, const char *name);
const char *fields_get(const struct fields *fields, const char *name); /* the first, or NULL */
size_t fields_count(const struct fields *fields, const char *name);
/* The Content-Encoding, or NULL for none. Several are "*", which nothing decodes. */
const char *fields_encoding(const struct fields *fields);
void fields_add(struct fields *fields, const char *name, const char *value);
void fields_add_bytes(struct fields *fields, const char *name, size_t name_len, const char *value,
		      size_t value_len);
void fields_set(struct fields *fields, const char *name, const char *value);
void fields_remove(struct fields *fields, const char *name);
/* Takes any mark for any other, as servers do that make variables of names. @names ends in NULL. */
bool name_is_like_any(const char *name, const char *const *names);
/* Returns how many there were. */
size_t fields_remove_like(struct fields *fields, const char *const *names);
/* Removes Host, and the fields about framing or the connection, which no message here has. */
void fields_remove_hop_by_hop(struct fields *fields);
void fields_clear(struct fields *fields);
void fields_free(struct fields *fields);

/* `fields` has no Host, and nothing about framing or the connection. */
struct request {
	const char *method;   /* lasts until the exchange is finished */
	bool tls, websocket;  /* how the client came, and whether it asks for the upgrade */
	struct buf authority; /* the host that the client named, as it wrote it; may be empty */
	struct url_path path;
	struct buf query; /* with its "?", or empty */
	struct fields fields;
	bool has_body;	 /* perhaps of length 0 */
	uint64_t length; /* of the body, or LENGTH_UNKNOWN */
};

struct response {
	unsigned status; /* STATUS_WEBSOCKET, or from 200 up */
	struct fields fields;
	uint64_t length; /* as declared, even for HEAD; or LENGTH_UNKNOWN */
};

static inline bool status_has_body(unsigned status)
{
	return status >= 200 && status != 204 && status != 304;
}
