/*
 * HTTP/1 messages, read with llhttp into the model of message.h and written afresh from it. No byte
 * of a peer's framing is ever passed on, so the two peers cannot disagree about it. Pure.
 */
#pragma once

#include <llhttp.h>

#include "base/cursor.h"
#include "gateway/exchange/message.h"

#define HTTP1_HEAD_MAX 65536 /* also the most framing between two pieces of a body */
#define HTTP1_FIELDS_MAX 256

enum http1_status {
	HTTP1_MORE,  /* all of the input is taken */
	HTTP1_HEAD,  /* call http1_take_request() or http1_take_response() */
	HTTP1_END,   /* call http1_expect() for the next message */
	HTTP1_ERROR, /* final */
};

/* Set the first two fields, zero the rest, and call http1_expect(). */
struct http1_reader {
	void (*body)(const char *data, size_t len, void *arg);
	void *arg;

	bool begun; /* some of a message has come */
	/* After the head. */
	bool keep_alive, old_version, expects_continue, to_websocket;
	struct fields trailers; /* after the end */
	/* After an error: what to answer a client with, and static text. */
	unsigned status;
	const char *why;

	/* Private. */
	llhttp_t parser;
	enum http1_status reached;
	bool to_head_request, past_method, past_target, past_head;
	size_t framing;
	struct buf method, target, name, value;
	struct fields fields;
};

enum http1_message { HTTP1_REQUEST, HTTP1_RESPONSE, HTTP1_RESPONSE_TO_HEAD };
void http1_expect(struct http1_reader *r, enum http1_message what);

/* Takes bytes from @in, up to the next thing to report. */
enum http1_status http1_read(struct http1_reader *r, struct cursor *in);

/* Whether the end of the stream, at this point, is the end of the message. */
bool http1_ends_with_stream(const struct http1_reader *r);

/* False if the head has no safe meaning. A request's `tls` is left alone. */
MUST_CHECK bool http1_take_request(struct http1_reader *r, struct request *out);
MUST_CHECK bool http1_take_response(struct http1_reader *r, struct response *out);

void http1_reader_free(struct http1_reader *r);

void http1_write_status(struct buf *out, unsigned status);
void http1_write_field(struct buf *out, const char *name, const char *value);
void http1_write_fields(struct buf *out, const struct fields *fields);
/* Declares a body of this length, which is chunked if that is LENGTH_UNKNOWN. */
void http1_write_framing(struct buf *out, uint64_t length);
/* One of length 0 is the last, with no trailers. */
void http1_write_chunk(struct buf *out, const char *data, size_t len);
void http1_write_last_chunk(struct buf *out, const struct fields *trailers);
/* The fields that ask for the request's upgrade, or grant it. */
void http1_write_upgrade(struct buf *out, const struct request *request);

#define HTTP1_CLOSE "Connection: close\r\n"
