/* What reads a response's body. The first byte chooses the reader: see fuzz(). */
#include <inttypes.h>
#include <stdio.h>

#include "gateway/exchange/decompress.h"
#include "gateway/exchange/private.h"
#include "gateway/model/meter.h"
#include "tests/fuzz/fuzz.h"

#define INFLATED_MAX (1u << 18)

static const struct strv secrets = { (char *[]){ "aabaac", "token-1", NULL }, 2 };

static void require_rewritable(const struct sse *sse)
{
	AUTO_BUF struct buf text = { 0 };
	struct sse again = { 0 };
	struct cursor in;

	buf_add_str(&text, "\n"); /* past the place of a byte order mark */
	sse_rewrite(sse, "new", 3, &text);
	in = cursor_of(text.data, text.len);
	require(sse_feed(&again, &in) == SSE_EVENT && sse_feed(&again, &in) == SSE_EVENT);
	require(in.left == 0);
	require_same(&again.name, &sse->name);
	require_same(&again.data, TEXT("new"));
	sse_free(&again);
}

static void read_events(struct pieces *in, struct buf *out)
{
	const struct buf stream = { (char *)in->rest.at, in->rest.left, 0 };
	AUTO_BUF struct buf joined = { 0 };
	struct sse sse = { 0 };

	while (pieces_next(in)) {
		while (sse_feed(&sse, &in->piece) == SSE_EVENT) {
			buf_add(&joined, sse.raw.data, sse.raw.len);
			buf_printf(out, "%s %d %zu\n", buf_str(&sse.name), sse.has_data,
				   sse.data.len);
			buf_add(out, buf_str(&sse.data), sse.data.len);
			require_rewritable(&sse);
		}
	}
	buf_add(&joined, buf_str(&sse.raw), sse.raw.len);
	require_same(&joined, &stream);
	sse_free(&sse);
}

static void redact_body(struct pieces *in, struct buf *out)
{
	struct redactor b = { .secrets = &secrets };
	size_t len = in->rest.left;

	while (pieces_next(in)) {
		struct cursor clear = redact_feed(&b, in->piece.at, in->piece.left, !in->rest.left);

		buf_add(out, clear.at, clear.left);
	}
	require(out->len == len);
	for (size_t i = 0; i < secrets.n; i++)
		require(!memmem(buf_str(out), len, secrets.v[i], strlen(secrets.v[i])));
	buf_free(&b.text);
}

static bool next_frame(struct cursor *in, uint8_t *first, struct cursor *payload)
{
	uint64_t len;
	uint8_t small;

	if (!cursor_u8(in, first) || !cursor_u8(in, &small) || small > 127)
		return false;
	if (small == 126)
		return cursor_sub_be16(in, payload);
	len = small;
	return (small < 126 || cursor_be64(in, &len)) && cursor_sub(in, len, payload);
}

/* As a client joins them: the data messages and the control frames, each in their order. */
static void read_frames(struct cursor in, bool redact, struct buf *out)
{
	AUTO_BUF struct buf message = { 0 }, control = { 0 };
	struct cursor payload;
	uint8_t first, opcode = 0;

	while (next_frame(&in, &first, &payload) && !(first & 0x70)) {
		struct buf *to = first & 8 ? &control : &message;

		if (first & 8 ? payload.left > 125 : !(first & 7) == !opcode)
			break;
		opcode = first & 8 || opcode ? opcode : first & 7;
		buf_add(to, payload.at, payload.left);
		if (!(first & 0x88))
			continue;
		if (redact)
			redact_in_place(&secrets, to->data, to->len);
		buf_printf(out, "%x %zu\n", first & 8 ? first : opcode, to->len);
		buf_add(out, to->data, to->len);
		buf_truncate(to, 0);
		opcode = first & 8 ? opcode : 0;
	}
}

/* The client gets each message that the server sent, redacted. */
static void try_frames(const char *data, size_t len)
{
	AUTO_PIECES struct pieces in = pieces_of(data, len, true);
	AUTO_BUF struct buf sent = { 0 }, got = { 0 }, wanted = { 0 };
	struct redactor b = { .secrets = &secrets };
	struct frames f = { 0 };

	while (pieces_next(&in) && redact_frames(&f, &b, in.piece, &sent))
		continue;
	read_frames(cursor_of(data, len), true, &wanted);
	read_frames(cursor_of(sent.data, sent.len), false, &got);
	buf_truncate(&got, MIN(got.len, wanted.len)); /* after a server's fault, anything goes */
	require_same(&got, &wanted);
	buf_free(&b.text);
	buf_free(&f.control);
}

static bool read_part(const char *text, size_t *first, size_t *last, size_t *total)
{
	/* NOLINTNEXTLINE(cert-err34-c): the product has refused numbers that overflow */
	return sscanf(text, "bytes %zu-%zu/%zu", first, last, total) == 3;
}

/* Whatever part the origin serves, the client gets the same bytes as from the redacted whole. */
static void try_range(struct cursor in)
{
	char served[] = "0123token-1456789aabaactoken-1abcdefghijklmn", whole[sizeof(served)];
	AUTO_FREE char *asked = fuzz_line(&in), *answer = fuzz_line(&in);
	struct response response = { 206, .length = LENGTH_UNKNOWN };
	struct request request = { .method = "GET" };
	struct range range = { 0 };
	size_t first, last, total;

	redact_in_place(&secrets, memcpy(whole, served, sizeof(whole)), strlen(served));
	fields_add(&request.fields, "Range", asked);
	fields_add(&response.fields, "Content-Range", answer);
	range_widen(&range, &request, redact_margin(&secrets));
	if (range_narrow(&range, &response) && response.status == 206 &&
	    read_part(answer, &first, &last, &total) && total == strlen(served)) {
		struct cursor got = cursor_of(served + first, last + 1 - first);

		redact_in_place(&secrets, served + first, got.left);
		got = range_cut(&range, got);
		require(read_part(fields_get(&response.fields, "Content-Range"), &first, &last,
				  &total));
		require(got.left == last + 1 - first &&
			memcmp(got.at, whole + first, got.left) == 0);
	}
	fields_free(&request.fields);
	fields_free(&response.fields);
}

static void inflate_body(struct pieces *in, struct buf *out)
{
	struct decompressor *g =
		decompress_new(in->rest.left && *in->rest.at == '(' ? "zstd" : "gzip");
	struct cursor piece;
	bool ok = true;

	while (ok && pieces_next(in)) {
		decompress_add(g, in->piece.at, in->piece.left);
		while (ok && decompress_busy(g)) {
			ok = decompress_next(g, &piece) && out->len + piece.left < INFLATED_MAX;
			buf_add(out, piece.at, piece.left);
		}
	}
	if (!ok || !decompress_complete(g))
		buf_truncate(out, 0);
	decompress_free(g);
}

static void unpack_messages(struct pieces *in, struct buf *out)
{
	struct grpc_unpacker *u = grpc_unpack_new("gzip");
	uint32_t len;
	struct cursor piece;
	bool ok = true;

	while (ok && pieces_next(in)) {
		grpc_unpack_add(u, in->piece);
		while (ok && grpc_unpack_busy(u)) {
			ok = !grpc_unpack_next(u, &piece) && out->len + piece.left < INFLATED_MAX;
			buf_add(out, piece.at, piece.left);
		}
	}
	if (!ok || !grpc_unpack_complete(u))
		buf_truncate(out, 0);
	/* What comes out is whole messages, and none is compressed. */
	for (struct cursor rest = cursor_of(buf_str(out), out->len); rest.left > 0;) {
		require(!(*rest.at & 1) && cursor_skip(&rest, 1) && cursor_be32(&rest, &len));
		require(cursor_skip(&rest, len));
	}
	grpc_unpack_free(u);
}

static enum service_kind kind;

static void meter_body(struct pieces *in, struct buf *out)
{
	const struct buf reply = { (char *)in->rest.at, in->rest.left, 0 };
	struct issued issued = { 0 };
	struct meter m = { provider_of(kind), &issued, .hide_usage = kind == SERVICE_OPENAI };
	AUTO_BUF struct buf passed = { 0 };
	struct usage u;

	while (pieces_next(in))
		meter_feed(&m, (const char *)in->piece.at, in->piece.left, &passed);
	meter_feed(&m, NULL, 0, &passed);
	if (!m.hide_usage || !memchr(reply.data, 'u', reply.len)) /* as in "usage" and "\u0075" */
		require_same(&passed, &reply);
	u = meter_usage(&m, 100);
	require(u.total >= u.input && u.total >= u.output);
	buf_printf(out, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %d %zu %s\n", u.input, u.output,
		   u.total, u.estimated, issued.n, m.model ?: "");
	meter_free(&m);
	issued_free(&issued);
}

void fuzz(const char *data, size_t len)
{
	AUTO_BUF struct buf out = { 0 };

	if (len-- == 0)
		return;
	switch (*data++) {
	case 'e':
		return require_cuts_do_not_matter(read_events, data, len, &out);
	case 'b':
		return require_cuts_do_not_matter(redact_body, data, len, &out);
	case 'w':
		return try_frames(data, len);
	case 'r':
		return try_range(cursor_of(data, len));
	case 'g':
		return require_cuts_do_not_matter(unpack_messages, data, len, &out);
	case 'z':
		return require_cuts_do_not_matter(inflate_body, data, len, &out);
	default:
		kind = SERVICE_OPENAI + (uint8_t)data[-1] % 3;
		return require_cuts_do_not_matter(meter_body, data, len, &out);
	}
}
