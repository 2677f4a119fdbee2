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
	struct decompressor *d;

	if (!zstd && strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "x-gzip") != 0 &&
	    strcasecmp(encoding, "deflate") != 0)
		return NULL;
	d = xcalloc(1, sizeof(*d));
	if (zstd ? !(d->zstd = ZSTD_createDCtx()) :
		   inflateInit2(&d->stream, MAX_WBITS + EITHER_HEADER) != Z_OK)
		out_of_memory();
	if (zstd)
		ZSTD_DCtx_setParameter(d->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG);
	return d;
}

void decompress_add(struct decompressor *d, const void *data, size_t len)
{
	if (d->taken == d->input.len)
		buf_truncate(&d->input, d->taken = 0);
	buf_add(&d->input, data, len);
}

bool decompress_busy(const struct decompressor *d)
{
	return d->filled || d->taken < d->input.len;
}

static bool next_of_zstd(struct decompressor *d, struct cursor *piece)
{
	ZSTD_inBuffer in = { d->input.data, d->input.len, d->taken };
	ZSTD_outBuffer out = { d->piece, PIECE_MAX, 0 };
	size_t result = ZSTD_decompressStream(d->zstd, &out, &in);

	d->taken = in.pos;
	d->within_member = result != 0;
	*piece = cursor_of(d->piece, out.pos);
	return !ZSTD_isError(result);
}

static bool next_of_zlib(struct decompressor *d, struct cursor *piece)
{
	z_stream *stream = &d->stream;
	int result;

	stream->next_in = (unsigned char *)d->input.data + d->taken;
	stream->avail_in = (unsigned)MIN(d->input.len - d->taken, PIECE_MAX);
	stream->next_out = d->piece;
	stream->avail_out = PIECE_MAX;
	result = inflate(stream, Z_SYNC_FLUSH);
	d->taken = (size_t)((char *)stream->next_in - d->input.data);
	d->within_member = result != Z_STREAM_END;
	*piece = cursor_of(d->piece, PIECE_MAX - stream->avail_out);
	if (result == Z_STREAM_END)
		result = inflateReset(stream);
	return result == Z_OK || result == Z_BUF_ERROR;
}

bool decompress_next(struct decompressor *d, struct cursor *piece)
{
	bool sound = d->zstd ? next_of_zstd(d, piece) : next_of_zlib(d, piece);

	d->filled = d->within_member && cursor_left(piece) == PIECE_MAX;
	return sound;
}

bool decompress_complete(const struct decompressor *d)
{
	return !d->within_member;
}

void decompress_free(struct decompressor *d)
{
	if (!d)
		return;
	if (d->zstd)
		ZSTD_freeDCtx(d->zstd);
	else
		inflateEnd(&d->stream);
	buf_free(&d->input);
	free(d);
}
