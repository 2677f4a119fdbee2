/*
 * A message's length comes before it. So a compressed one is held, decompressed once to be
 * measured, and then again to be passed on, and the memory that it takes is only what the server
 * sent.
 */
#include "base/alloc.h"
#include "gateway/exchange/private.h"

#define FLAG_COMPRESSED 0x01
#define FLAGS_KNOWN 0x83 /* with Connect's end of a stream, and gRPC-Web's trailers */

struct grpc_unpacker {
	char *encoding;
	struct buf input, packed;
	size_t taken;
	uint8_t prefix[GRPC_PREFIX_LEN];
	size_t prefix_len;
	uint32_t left; /* of the message as it comes, once its prefix is whole */
	struct decompressor *passing;
};

static const char damaged[] = "a compressed gRPC message is damaged";
static const char too_large[] = "a compressed gRPC message is larger than 64 MiB";

static size_t packed_total;

struct grpc_unpacker *grpc_unpack_new(const char *encoding)
{
	struct grpc_unpacker *u = xcalloc(1, sizeof(*u));

	u->encoding = xstrdup(encoding);
	return u;
}

void grpc_unpack_add(struct grpc_unpacker *u, struct cursor piece)
{
	if (u->taken == u->input.len)
		buf_truncate(&u->input, u->taken = 0);
	buf_add(&u->input, piece.at, cursor_left(&piece));
}

bool grpc_unpack_busy(const struct grpc_unpacker *u)
{
	return u->passing || u->taken < u->input.len;
}

bool grpc_unpack_complete(const struct grpc_unpacker *u)
{
	return u->prefix_len == 0;
}

static void drop_packed(struct grpc_unpacker *u)
{
	decompress_free(take_ptr(u->passing));
	packed_total -= u->packed.len;
	buf_free(&u->packed);
}

static bool start_pass(struct grpc_unpacker *u)
{
	decompress_free(u->passing);
	u->passing = decompress_new(u->encoding);
	if (u->passing)
		decompress_add(u->passing, buf_str(&u->packed), u->packed.len);
	return u->passing;
}

/* Gives the prefix that the held message has without its compression. */
static const char *measure(struct grpc_unpacker *u, struct cursor *prefix)
{
	struct cursor piece;
	size_t len = 0;

	if (!start_pass(u))
		return "a compressed gRPC message in that encoding cannot be checked for secrets";
	while (decompress_busy(u->passing)) {
		if (!decompress_next(u->passing, &piece))
			return damaged;
		len += cursor_left(&piece);
		if (len > GRPC_MESSAGE_MAX)
			return too_large;
	}
	if (!decompress_complete(u->passing))
		return damaged;
	start_pass(u);
	u->prefix[0] &= (uint8_t)~FLAG_COMPRESSED;
	for (size_t i = GRPC_PREFIX_LEN; --i > 0; len >>= 8)
		u->prefix[i] = (uint8_t)len;
	*prefix = cursor_of(u->prefix, GRPC_PREFIX_LEN);
	return NULL;
}

static const char *take_prefix(struct grpc_unpacker *u, struct cursor *piece)
{
	while (u->prefix_len < GRPC_PREFIX_LEN && u->taken < u->input.len) {
		u->prefix[u->prefix_len] = (uint8_t)u->input.data[u->taken++];
		u->left = u->left << 8 | u->prefix[u->prefix_len++];
	}
	if (u->prefix[0] & ~FLAGS_KNOWN)
		return damaged;
	if (u->prefix_len < GRPC_PREFIX_LEN)
		return NULL;
	if (u->prefix[0] & FLAG_COMPRESSED)
		return u->left > GRPC_MESSAGE_MAX ? too_large : NULL;
	*piece = cursor_of(u->prefix, GRPC_PREFIX_LEN);
	return NULL;
}

static const char *take_message(struct grpc_unpacker *u, struct cursor *piece)
{
	const char *data = u->input.data + u->taken;
	size_t len = MIN(u->left, u->input.len - u->taken);

	u->taken += len;
	u->left -= (uint32_t)len;
	if (!(u->prefix[0] & FLAG_COMPRESSED)) {
		*piece = cursor_of(data, len);
		return NULL;
	}
	if (len > EXCHANGE_HELD_MAX - packed_total)
		return "too many compressed gRPC messages are being checked at once";
	packed_total += len;
	buf_add(&u->packed, data, len);
	return NULL;
}

const char *grpc_unpack_next(struct grpc_unpacker *u, struct cursor *piece)
{
	const char *error;

	*piece = cursor_of("", 0);
	if (u->passing && decompress_busy(u->passing))
		return decompress_next(u->passing, piece) ? NULL : damaged;
	if (u->passing) {
		drop_packed(u);
		return NULL;
	}
	error = (u->prefix_len < GRPC_PREFIX_LEN ? take_prefix : take_message)(u, piece);
	if (error || u->prefix_len < GRPC_PREFIX_LEN || u->left > 0)
		return error;
	u->prefix_len = 0;
	return u->prefix[0] & FLAG_COMPRESSED ? measure(u, piece) : NULL;
}

void grpc_unpack_free(struct grpc_unpacker *u)
{
	if (!u)
		return;
	drop_packed(u);
	buf_free(&u->input);
	free(u->encoding);
	free(u);
}
