/* Requests and responses, free of any version of HTTP. Their memory is kept and used again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "policy/decide/url_path.h"

#define LENGTH_UNKNOWN UINT64_MAX
/* The status of a response that grants an upgrade, however the version of HTTP spells that. */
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
void fields_add_all(struct fields *fields, const struct fields *more);
/* Whether the Content-Type is gRPC's own, which needs HTTP/2. */
bool fields_are_grpc(const struct fields *fields);
void fields_clear(struct fields *fields);
void fields_free(struct fields *fields);

/* `fields` has no Host, and nothing about framing or the connection. */
struct request {
	const char *method; /* lasts until the exchange is finished */
	bool tls, http2;    /* how the client came */
	bool websocket;	    /* it asks for that upgrade */
	bool accepts_trailers;
	struct buf upgrade;   /* the protocol that it asks to switch to, or empty */
	struct buf authority; /* the host that the client named, as it wrote it; may be empty */
	struct url_path path;
	struct buf query; /* with its "?", or empty */
	struct fields fields;
	bool has_body;	 /* perhaps of length 0 */
	uint64_t length; /* of the body, or LENGTH_UNKNOWN */
	struct fields trailers;

	/* A request that no rule could judge safely is refused by a service, but is recorded. */
	const char *oddity; /* static text, or NULL */
	unsigned oddity_status;
	struct buf target;	/* the path and query as the client wrote them */
	struct buf method_text; /* behind `method` */
};

/* Each returns false if the text could not be sent on, and may set `oddity`. */
MUST_CHECK bool request_set_method(struct request *request, const char *text);
MUST_CHECK bool request_set_target(struct request *request, const char *text);

/* Whether @text is a registered method, in capitals. */
bool method_is_known(const char *text);
bool is_token_char(int c);

void request_clear(struct request *request);
void request_free(struct request *request);

/* How a recorded server wrote its response in HTTP/1, for a replay to write it in the same way. */
struct wire {
	struct buf heads; /* those of any interim responses, and then the final one */
	bool chunked, last;
	bool reset; /* if it broke off: with a reset, and not by closing */
};

struct response {
	unsigned status; /* STATUS_WEBSOCKET, or from 200 up */
	struct fields fields;
	uint64_t length;	/* as declared, even for HEAD; or LENGTH_UNKNOWN */
	struct fields trailers; /* from origin_end() on */
	bool is_reset;		/* an observed stream of HTTP/2 broke off, with this code */
	uint32_t reset_code;
	const struct wire *wire; /* borrowed from the origin; or NULL */
};

static inline bool status_has_body(unsigned status)
{
	return status >= 200 && status != 204 && status != 304;
}
