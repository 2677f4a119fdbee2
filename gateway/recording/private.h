/* What the recorder and the player share. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/sha256.h"
#include "base/volatile.h"
#include "gateway/exchange/decompress.h"
#include "gateway/exchange/exchange.h"

/*
 * bodies.c: the file of bodies. Several arrive at once, so each is a list of extents in it. A body
 * is described as {"sha256", "extents": [offset, length, ...]}, and equal ones share their extents.
 */

/* Starts as { 0 }. A failure to write ends the run. */
struct body_writer {
	struct sha256 hash;
	struct buf pending;
	json_t *extents;
};

void body_write(struct body_writer *w, const char *data, size_t len);

/* Frees the writer, and returns a new description; NULL for an empty body. */
json_t *body_finish(struct body_writer *w);

/* Set `fd`, and `body` to a description of any shape or NULL; zero the rest. */
struct body_reader {
	int fd;
	const json_t *body;
	size_t extent;
	uint64_t done; /* of that extent */
};

/* Adds up to @max bytes to @out. Returns how many: 0 at the end, -1 if the recording is damaged. */
ssize_t body_read(struct body_reader *r, size_t max, struct buf *out);

/* Adds the body to @out, and returns whether that was all of it and at most @max bytes. */
bool body_read_all(int fd, const json_t *body, size_t max, struct buf *out);

/* fingerprint.c: a request's fingerprints, taken as its body streams past. */

/* From the strictest to the loosest. */
enum fingerprint_kind {
	FINGERPRINT_EXACT,
	FINGERPRINT_STABLE, /* without what changes on each run */
	FINGERPRINT_HEAD,   /* without the body, for a request that was answered in mid-upload */
	FINGERPRINT_KINDS,
};

/* How much of the stable text a recording keeps, to show where another request differs. */
#define FINGERPRINT_TEXT_MAX (4u << 20)

struct fingerprint {
	char digests[FINGERPRINT_KINDS]
		    [SHA256_HEX + 1]; /* these three after fingerprint_finish() */
	struct buf text;	      /* the start of what FINGERPRINT_STABLE is taken over */
	json_t *rpc_id;		      /* of a JSON-RPC call, or NULL */

	struct sha256 hashes[FINGERPRINT_KINDS];
	struct decompressor *decompressor;
	struct volatile_filter volatile_filter;
	struct buf small, piece;
	uint64_t size;
};

void fingerprint_start(struct fingerprint *fp, const struct exchange *x);
void fingerprint_add(struct fingerprint *fp, const char *data, size_t len);
/* FINGERPRINT_HEAD, which is known from the start. */
void fingerprint_of_head(const struct fingerprint *fp, char out[static SHA256_HEX + 1]);
void fingerprint_finish(struct fingerprint *fp);
void fingerprint_free(struct fingerprint *fp);

/* "METHOD HOST:PORT/PATH?QUERY", without values that look like credentials. To be freed. */
char *fingerprint_line(const struct exchange *x);

/* index.c: finds recorded exchanges. Only their keys stay in memory. The file may be hostile. */
#define INDEX_LINE_MAX (8u << 20)
#define INDEX_ENTRIES_MAX (1u << 20)

/* The field of an entry for each enum fingerprint_kind. */
extern const char *const index_fingerprint_keys[FINGERPRINT_KINDS];

struct index;

/* Reads @fd, which stays in use, from its start. A last line without its end is passed over. */
MUST_CHECK int index_load(int fd, struct index **out, struct error *err);
void index_free(struct index *index);

bool index_has_target(const struct index *index, const char *target);
bool index_has_http2(const struct index *index, const char *target);

/* What has become of an entry. It lasts as long as the index. */
struct index_use {
	bool used;
	unsigned playing; /* in so many dialogues */
};

/* Calls @add on up to @max unused entries of streams with this head, in order. It takes the
 * reference. */
void index_each_stream(struct index *index, const char *head_digest, size_t max,
		       void (*add)(json_t *entry, struct index_use *use, void *arg), void *arg);

/*
 * Marks as used, and returns a new reference to, the first unused entry that matches by the
 * strictest fingerprint; or NULL. With @repeat, the last match serves again when all are used.
 */
json_t *index_take(struct index *index, const struct fingerprint *fingerprint, bool repeat);

/* The entry whose line starts most like @line; of several, the first that is unused. Or NULL. */
json_t *index_nearest(const struct index *index, const char *line);

/* Fills in a response's head. False if the entry has none that could be sent. */
MUST_CHECK bool index_response(const json_t *entry, struct response *response);
MUST_CHECK bool index_trailers(const json_t *entry, struct response *response);
/* The @n-th interim response; false if there is none, or it is damaged. */
bool index_interim(const json_t *entry, size_t n, struct response *response);

/*
 * dialogue.c: a streaming client may wait for an answer before it sends the rest, so its request
 * cannot be matched as a whole. The entries that agree with it so far are narrowed down as it goes.
 *
 * An entry's `turns` are pairs: how much of the request had come, when the response had got how
 * far. The end of a request counts as one more byte, as do the head and the end of a response.
 */
#define DIALOGUE_TURNS_MAX 200000
#define DIALOGUE_CANDIDATES_MAX 256

/* Whether the request is of the kind that may turn out to be one. */
static inline bool is_stream(const struct exchange *x)
{
	return x->request.http2 && x->request.length == LENGTH_UNKNOWN;
}

enum dialogue_turn {
	DIALOGUE_WAIT, /* for more of the request */
	DIALOGUE_HEAD,
	DIALOGUE_DATA,
	DIALOGUE_END,
	DIALOGUE_LOST, /* no entry agrees */
};

/* @fd is the file of bodies. */
struct dialogue *dialogue_new(struct index *index, const struct fingerprint *fingerprint, int fd);

/* The next piece of the request; one of length 0 is its end. */
void dialogue_hear(struct dialogue *d, const char *data, size_t len);

/*
 * What is to be said now, by the borrowed @entry; data is added to @out. If the client is @silent,
 * an entry that waits for more from it gives way to one that does not.
 */
enum dialogue_turn dialogue_next(struct dialogue *d, bool silent, const json_t **entry,
				 struct buf *out);

/* Whether some entry with this head was answered only after its whole request. */
bool dialogue_may_be_plain(const struct dialogue *d);

/* Whether the response of @entry starts with what has been said, which @reader is then past. */
bool dialogue_leads_to(const struct dialogue *d, const json_t *entry, struct body_reader *reader);

/* Marks the entry that was played as used. Takes NULL. */
void dialogue_free(struct dialogue *d);
