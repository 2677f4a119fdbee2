#include "gateway/exchange/private.h"

#include <string.h>

#define OPENING_LEN 2

#define FRAME_FINAL 0x80
#define FRAME_RESERVED 0x70
#define FRAME_OPCODE 0x0f
#define FRAME_CONTROL 0x08
#define FRAME_MASKED 0x80
#define LENGTH_IN_2 126
#define LENGTH_IN_8 127

void redact_in_place(const struct strv *secrets, char *text, size_t len)
{
	for (size_t i = 0; i < secrets->n && len > 0; i++) {
		size_t n = strlen(secrets->v[i]);

		for (char *at = text;
		     (at = memmem(at, (size_t)(text + len - at), secrets->v[i], n)); at += n)
			memset(at, '*', n);
	}
}

size_t redact_margin(const struct strv *secrets)
{
	size_t margin = 0;

	for (size_t i = 0; i < secrets->n; i++)
		margin = MAX(margin, strlen(secrets->v[i]) - 1);
	return margin;
}

/*
 * How much of the end of @text to hold back. The agent sees this, and can have a guess echoed, so
 * it must depend on no more of a secret than its opening: else it would confirm one byte at a time.
 */
static size_t unfinished(const struct strv *secrets, const char *text, size_t len)
{
	size_t reach = MIN(len, redact_margin(secrets)), held = 0;

	/* No secret has a control character. */
	for (size_t n = 1; n <= reach && (unsigned char)text[len - n] >= ' '; n++)
		for (size_t i = 0; i < secrets->n; i++)
			if (strncmp(text + len - n, secrets->v[i], MIN(n, OPENING_LEN)) == 0)
				held = n;
	return held;
}

struct cursor redact_feed(struct redactor *r, const void *data, size_t len, bool last)
{
	if (r->held > 0)
		memmove(r->text.data, r->text.data + r->text.len - r->held, r->held);
	buf_truncate(&r->text, r->held);
	buf_add(&r->text, data, len);
	redact_in_place(r->secrets, r->text.data, r->text.len);
	r->held = last ? 0 : unfinished(r->secrets, r->text.data, r->text.len);
	return cursor_of(r->text.data, r->text.len - r->held);
}

static size_t head_size(const struct frames *f)
{
	if (f->head_len < 2 || f->head[1] < LENGTH_IN_2)
		return 2;
	return f->head[1] == LENGTH_IN_2 ? 4 : 10;
}

static void write_head(struct buf *out, unsigned first, uint64_t len)
{
	int bytes = len < LENGTH_IN_2 ? 0 : len <= UINT16_MAX ? 2 : 8;

	buf_add_char(out, (char)first);
	buf_add_char(out, (char)(bytes == 0 ? len : bytes == 2 ? LENGTH_IN_2 : LENGTH_IN_8));
	while (bytes-- > 0)
		buf_add_char(out, (char)(len >> 8 * bytes));
}

/* A final fragment goes out as one, together with what earlier ones left held. */
static bool begin_frame(struct frames *f, const struct redactor *r, struct buf *out)
{
	unsigned first = f->head[0];

	f->left = f->head_len == 2 ? f->head[1] : 0;
	for (size_t i = 2; i < f->head_len; i++)
		f->left = f->left << 8 | f->head[i];
	if ((first & FRAME_RESERVED) || (f->head[1] & FRAME_MASKED) || f->left > INT64_MAX)
		return false;
	if (first & FRAME_CONTROL)
		return f->left < LENGTH_IN_2;
	if (first & FRAME_OPCODE)
		f->opcode = first & FRAME_OPCODE;
	if (first & FRAME_FINAL)
		write_head(out, FRAME_FINAL | f->opcode, r->held + f->left);
	return true;
}

static void pass_control(struct frames *f, const struct redactor *r, const void *data, size_t len,
			 struct buf *out)
{
	buf_add(&f->control, data, len);
	if (f->left > 0)
		return;
	redact_in_place(r->secrets, f->control.data, f->control.len);
	write_head(out, f->head[0], f->control.len);
	buf_add(out, f->control.data, f->control.len);
	buf_truncate(&f->control, 0);
}

static void pass_data(struct frames *f, struct redactor *r, const void *data, size_t len,
		      struct buf *out)
{
	bool final = f->head[0] & FRAME_FINAL;
	struct cursor clear = redact_feed(r, data, len, final && f->left == 0);

	if (!final && cursor_left(&clear) > 0) {
		write_head(out, f->opcode, cursor_left(&clear));
		f->opcode = 0;
	}
	buf_add(out, clear.at, cursor_left(&clear));
}

bool redact_frames(struct frames *f, struct redactor *r, struct cursor in, struct buf *out)
{
	while (cursor_left(&in) > 0) {
		size_t len;

		if (f->head_len < head_size(f)) {
			(void)!cursor_u8(&in, &f->head[f->head_len++]);
			if (f->head_len < head_size(f))
				continue;
			if (!begin_frame(f, r, out))
				return false;
		}
		len = (size_t)MIN(f->left, cursor_left(&in));
		f->left -= len;
		(f->head[0] & FRAME_CONTROL ? pass_control(f, r, in.at, len, out) :
					      pass_data(f, r, in.at, len, out));
		(void)!cursor_skip(&in, len);
		if (f->left == 0)
			f->head_len = 0;
	}
	return true;
}
