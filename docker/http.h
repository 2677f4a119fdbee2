/* One request on a connection, and its reply. Whatever reads or writes here waits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/json.h"

#define HTTP_HEAD_MAX (1U << 20)       /* a build's arguments and logins come in the head */
#define HTTP_FIELDS_MAX 256	       /* headers, and parameters of the query */
#define HTTP_JSON_MAX (4U << 20)       /* a body that is not an archive */
#define HTTP_ARCHIVE_MAX (64ULL << 30) /* one that is */

struct request {
	int fd;
	const char *method;
	char *path;	 /* decoded, and without the version */
	char *name;	 /* what the route's "*" matched */
	int version;	 /* of the API: 43 for 1.43 */
	json_t *query;	 /* by name, an array of texts */
	json_t *headers; /* by name in lower case, a text */
	json_t *body;	 /* an object, empty if none was sent; NULL for a route that streams */

	/* For request.c and reply.c. */
	struct connection *connection;
	struct buf reply_headers;
	enum { REPLY_NONE, REPLY_WHOLE, REPLY_CHUNKED, REPLY_RAW } reply;
	bool keep_alive;
};

/* request.c */

/* It borrows the socket. */
struct connection *connection_new(int fd);
void connection_free(struct connection *connection);

/* Reads the next head. -EPIPE if the client has left. Call request_destroy() in any case. */
MUST_CHECK int request_begin(struct request *request, struct connection *connection,
			     struct error *err);
void request_destroy(struct request *request);

/* Reads the body into request->body. */
MUST_CHECK int request_read_json(struct request *request, struct error *err);

/* The body's next bytes, borrowed until the next call. Returns their number; 0 at the end. */
MUST_CHECK ssize_t request_read(struct request *request, const void **bytes, struct error *err);

/* Writes all of the body to a blocking descriptor. */
MUST_CHECK int request_copy(struct request *request, int fd, struct error *err);

bool request_is_read(const struct request *request);

/* Moves what has arrived after the request to `out`, for a connection that is taken over. */
void request_take_rest(struct request *request, struct buf *out);

/* The first value, or `otherwise` if there is none or it is empty. */
const char *query_text(const struct request *request, const char *name, const char *otherwise);
bool query_flag(const struct request *request, const char *name);

/* Both leave *out alone if there is none. A time is SECONDS[.FRACTION], and comes out in ns. */
MUST_CHECK int query_number(const struct request *request, const char *name, int64_t *out,
			    struct error *err);
MUST_CHECK int query_time(const struct request *request, const char *name, int64_t *out,
			  struct error *err);

/* reply.c: these return 0, or -EPIPE if the client has left. */

/* Adds a header to the reply that is still to be sent. */
void reply_header(struct request *request, const char *name, const char *value);

int reply_empty(struct request *request, int status);
int reply_text(struct request *request, int status, const char *type, const char *text);

/* Takes the reference, as does reply_json_line(). */
int reply_json(struct request *request, int status, json_t *body);

/* In Docker's form, with the status that resource.h gives for the errno. */
int reply_error(struct request *request, int code, const struct error *err);

/* Begins a 200 whose body follows piece by piece. It ends when the handler returns. */
int reply_stream(struct request *request, const char *type);

/* Begins a reply after which the connection carries plain bytes, both ways. */
int reply_take_over(struct request *request, const char *type);

int reply_write(struct request *request, const void *bytes, size_t len);
int reply_json_line(struct request *request, json_t *value);

/* Output of stream 1 or 2, behind the header that tells them apart. */
int reply_frame(struct request *request, int stream, const void *bytes, size_t len);

int reply_end(struct request *request);

/* Writes to the socket as it is. */
int reply_raw(struct request *request, const char *text);
