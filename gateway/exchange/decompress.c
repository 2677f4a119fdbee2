#include "gateway/exchange/decompress.h"

#include <strings.h>
#include <zlib.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/buf.h"

#define PIECE_MAX 32768
#define EITHER_HEADER 32
#define ZSTD_WINDOW_LOG 23 /* the most that HTTP allows: RFC 9659 */

struct decompressor {
	ZSTD_DCtx *zstd; /* or else `stream` */
	z_stream stream;
	struct buf input;
	size_t taken;
	bool within_member, filled;
	unsigned char piece[PIECE_MAX];
};

struct decompressor *decompress_new(const char *encoding)
{
	bool zstd = strcasecmp(encoding, "zstd") == 0;
	struct decompressor *g;

	if (!zstd && strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "x-gzip") != 0 &&
	    strcasecmp(encoding, "deflate") != 0)
		return NULL;
	g = xcalloc(1, sizeof(*g));
	if (zstd ? !(g->zstd = ZSTD_createDCtx()) :
		   inflateInit2(&g->stream, MAX_WBITS + EITHER_HEADER) != Z_OK)
		out_of_memory();
	if (zstd)
		ZSTD_DCtx_setParameter(g->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG);
	return g;
}

void decompress_add(struct decompressor *g, const void *data, size_t len)
{
	if (g->taken == g->input.len)
		buf_truncate(&g->input, g->taken = 0);
	buf_add(&g->input, data, len);
}

bool decompress_busy(const struct decompressor *g)
{
	return g->filled || g->taken < g->input.len;
}

static bool next_of_zstd(struct decompressor *g, struct cursor *piece)
{
	ZSTD_inBuffer in = { g->input.data, g->input.len, g->taken };
	ZSTD_outBuffer out = { g->piece, PIECE_MAX, 0 };
	size_t result = ZSTD_decompressStream(g->zstd, &out, &in);

	g->taken = in.pos;
	g->within_member = result != 0;
	*piece = cursor_of(g->piece, out.pos);
	return !ZSTD_isError(result);
}

static bool next_of_zlib(struct decompressor *g, struct cursor *piece)
{
	z_stream *stream = &g->stream;
	int result;

	stream->next_in = (unsigned char *)g->input.data + g->taken;
	stream->avail_in = (unsigned)MIN(g->input.len - g->taken, PIECE_MAX);
	stream->next_out = g->piece;
	stream->avail_out = PIECE_MAX;
	result = inflate(stream, Z_SYNC_FLUSH);
	g->taken = (size_t)((char *)stream->next_in - g->input.data);
	g->within_member = result != Z_STREAM_END;
	*piece = cursor_of(g->piece, PIECE_MAX - stream->avail_out);
	if (result == Z_STREAM_END)
		result = inflateReset(stream);
	return result == Z_OK || result == Z_BUF_ERROR;
}

bool decompress_next(struct decompressor *g, struct cursor *piece)
{
	bool sound = g->zstd ? next_of_zstd(g, piece) : next_of_zlib(g, piece);

	g->filled = g->within_member && cursor_left(piece) == PIECE_MAX;
	return sound;
}

bool decompress_complete(const struct decompressor *g)
{
	return !g->within_member;
}

void decompress_free(struct decompressor *g)
{
	if (!g)
		return;
	if (g->zstd)
		ZSTD_freeDCtx(g->zstd);
	else
		inflateEnd(&g->stream);
	buf_free(&g->input);
	free(g);
}
