#include <string.h>

#include "base/alloc.h"
#include "gateway/recording/private.h"

#define PIECE_SIZE 65536

struct candidate {
	json_t *entry;
	struct index_use *use;
	struct body_reader request, response;
	size_t turn; /* in `turns`: the first that is not yet due */
};

struct dialogue {
	int fd;
	struct candidate *v;
	size_t n;
	struct index_use *leader; /* of the candidate that is being played */
	uint64_t heard, said;	  /* counted as in `turns` */
	bool heard_all, may_be_plain;
	json_int_t status;
	struct sha256 said_hash;
};

static json_int_t status_of(const json_t *entry)
{
	return json_integer_value(json_object_get(entry, "status"));
}

static void add_candidate(json_t *entry, struct index_use *use, void *arg)
{
	struct dialogue *d = arg;

	d->may_be_plain |= !json_object_get(entry, "turns");
	ARRAY_PUSH(d->v, d->n,
		   (struct candidate){
			   .entry = entry,
			   .use = use,
			   .request = { .fd = d->fd, .body = json_object_get(entry, "request") },
			   .response = { .fd = d->fd, .body = json_object_get(entry, "response") },
		   });
}

struct dialogue *dialogue_new(struct index *index, const struct fingerprint *fingerprint, int fd)
{
	struct dialogue *d = xmalloc(sizeof(*d));
	char head[SHA256_HEX + 1];

	*d = (struct dialogue){ .fd = fd };
	sha256_init(&d->said_hash);
	fingerprint_of_head(fingerprint, head);
	index_each_stream(index, head, DIALOGUE_CANDIDATES_MAX, add_candidate, d);
	return d;
}

static void set_leader(struct dialogue *d, struct index_use *leader)
{
	if (d->leader)
		d->leader->playing--;
	d->leader = leader;
	if (leader)
		leader->playing++;
}

/* Keeps the candidates that @agree with the next piece of the request or of the response. */
static void narrow(struct dialogue *d,
		   bool (*agree)(const struct dialogue *d, struct candidate *c,
				 struct cursor piece),
		   struct cursor piece)
{
	size_t kept = 0;

	for (size_t i = 0; i < d->n; i++) {
		if (agree(d, &d->v[i], piece)) {
			d->v[kept++] = d->v[i];
			continue;
		}
		if (d->v[i].use == d->leader)
			set_leader(d, NULL);
		json_decref(d->v[i].entry);
	}
	d->n = kept;
}

static void read_up_to(struct body_reader *reader, size_t len, struct buf *out)
{
	while (out->len < len && body_read(reader, len - out->len, out) > 0)
		continue;
}

static bool agrees_on_request(const struct dialogue *d, struct candidate *c, struct cursor piece)
{
	bool whole = json_object_get(c->entry, index_fingerprint_keys[FINGERPRINT_EXACT]);
	size_t len = cursor_left(&piece);
	AUTO_BUF struct buf recorded = { 0 };

	read_up_to(&c->request, MAX(len, 1), &recorded);
	if (recorded.len > len || (whole && recorded.len < len))
		return false;
	return memcmp(buf_str(&recorded), piece.at, recorded.len) == 0;
}

static bool agrees_on_status(const struct dialogue *d, struct candidate *c, struct cursor piece)
{
	return status_of(c->entry) == d->status;
}

static bool agrees_on_response(const struct dialogue *d, struct candidate *c, struct cursor piece)
{
	AUTO_BUF struct buf recorded = { 0 };

	if (c->use == d->leader)
		return true;
	read_up_to(&c->response, cursor_left(&piece), &recorded);
	return recorded.len == cursor_left(&piece) &&
	       memcmp(buf_str(&recorded), piece.at, recorded.len) == 0;
}

void dialogue_hear(struct dialogue *d, const char *data, size_t len)
{
	d->heard += MAX(len, 1);
	d->heard_all = len == 0;
	narrow(d, agrees_on_request, cursor_of(data, len));
}

/* How much more the candidate may say after what has been heard. */
static uint64_t due(const struct dialogue *d, struct candidate *c)
{
	const json_t *turns = json_object_get(c->entry, "turns");

	if (d->heard_all || !turns)
		return d->heard_all ? UINT64_MAX : 0;
	for (; c->turn < json_array_size(turns); c->turn += 2) {
		uint64_t heard = (uint64_t)json_integer_value(json_array_get(turns, c->turn));
		uint64_t said = (uint64_t)json_integer_value(json_array_get(turns, c->turn + 1));

		if (heard > d->heard)
			return said - MIN(said, d->said);
	}
	return UINT64_MAX;
}

/* The present leader; else the first that no other call has. */
static struct candidate *choose(struct dialogue *d, bool silent)
{
	struct candidate *best = NULL;
	int best_score = -1;

	for (struct candidate *c = d->v; c < d->v + d->n; c++) {
		int score = 4 * (silent && due(d, c) > 0) + 2 * (c->use == d->leader) +
			    (!c->use->used && c->use->playing == 0);

		if (score > best_score) {
			best = c;
			best_score = score;
		}
	}
	set_leader(d, best ? best->use : NULL);
	return best;
}

enum dialogue_turn dialogue_next(struct dialogue *d, bool silent, const json_t **entry,
				 struct buf *out)
{
	struct candidate *c = choose(d, silent);
	ssize_t len;

	if (!c)
		return DIALOGUE_LOST;
	if (due(d, c) == 0)
		return DIALOGUE_WAIT;
	*entry = c->entry;
	if (d->said == 0) {
		d->said = 1;
		d->status = status_of(c->entry);
		narrow(d, agrees_on_status, cursor_of("", 0));
		return DIALOGUE_HEAD;
	}
	len = body_read(&c->response, (size_t)MIN(due(d, c), PIECE_SIZE), out);
	if (len <= 0)
		return len == 0 ? DIALOGUE_END : DIALOGUE_LOST;
	d->said += (uint64_t)len;
	sha256_add(&d->said_hash, out->data, out->len);
	narrow(d, agrees_on_response, cursor_of(out->data, out->len));
	return DIALOGUE_DATA;
}

bool dialogue_may_be_plain(const struct dialogue *d)
{
	return d->may_be_plain;
}

bool dialogue_leads_to(const struct dialogue *d, const json_t *entry, struct body_reader *reader)
{
	uint8_t ours[SHA256_SIZE], theirs[SHA256_SIZE];
	struct sha256 said = d->said_hash, recorded;
	AUTO_BUF struct buf piece = { 0 };

	sha256_init(&recorded);
	for (uint64_t left = d->said - 1; left > 0; left -= piece.len) {
		buf_truncate(&piece, 0);
		if (body_read(reader, (size_t)MIN(left, PIECE_SIZE), &piece) <= 0)
			return false;
		sha256_add(&recorded, piece.data, piece.len);
	}
	sha256_finish(&said, ours);
	sha256_finish(&recorded, theirs);
	return status_of(entry) == d->status && memcmp(ours, theirs, sizeof(ours)) == 0;
}

void dialogue_free(struct dialogue *d)
{
	if (!d)
		return;
	if (d->leader && d->said > 0)
		d->leader->used = true;
	set_leader(d, NULL);
	for (size_t i = 0; i < d->n; i++)
		json_decref(d->v[i].entry);
	free(d->v);
	free(d);
}
