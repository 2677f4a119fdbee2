#include "gateway/git/receive_pack.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define LENGTH_DIGITS 4
#define PACKET_MAX 65520
#define BAND_DATA_MAX 995 /* what the smaller of the two side-bands takes */
#define REF_MAX 4096
#define FLUSH "0000"

enum band { BAND_DATA = 1, BAND_MESSAGE };

static const char malformed[] = "it is not a push as git sends one";
static const char cut_short[] = "its list of refs is cut short, or too long to check";

/* A flush leaves *line empty; an empty packet is refused, so nothing else does. */
static const char *read_packet(struct cursor *in, struct cursor *line)
{
	char digits[LENGTH_DIGITS];
	size_t len = 0;

	if (!cursor_copy(in, digits, sizeof(digits)))
		return cut_short;
	for (size_t i = 0; i < sizeof(digits); i++) {
		if (ascii_hex_value(digits[i]) < 0)
			return malformed;
		len = len << 4 | (size_t)ascii_hex_value(digits[i]);
	}
	if (len > PACKET_MAX || (len > 0 && len <= LENGTH_DIGITS))
		return malformed;
	return cursor_sub(in, len ? len - LENGTH_DIGITS : 0, line) ? NULL : cut_short;
}

/* All of it, NULs too, without a final newline. */
static void take_text(struct cursor line, struct buf *text)
{
	buf_truncate(text, 0);
	buf_add(text, line.at, cursor_left(&line));
	if (text->data[text->len - 1] == '\n')
		buf_truncate(text, text->len - 1);
}

static bool has_control(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if ((unsigned char)text[i] < ' ' || text[i] == 0x7f)
			return true;
	return false;
}

/* The rules of git-check-ref-format(1). A server that lacked them could be led to another ref. */
static bool is_ref(const char *ref)
{
	static const char *const barred[] = { "..", "//", "/.", ".lock/", "@{" };

	for (size_t i = 0; i < ARRAY_LEN(barred); i++)
		if (strstr(ref, barred[i]))
			return false;
	return text_after(ref, "refs/") && strlen(ref) <= REF_MAX && !strpbrk(ref, " ~^:?*[\\") &&
	       !has_control(ref, strlen(ref)) && !text_ends_with(ref, "/") &&
	       !text_ends_with(ref, ".") && !text_ends_with(ref, ".lock");
}

/* Of the SHA-1 or SHA-256 that `text` starts with; else 0. */
static size_t id_length(const char *text)
{
	const size_t len = strspn(text, "0123456789abcdef");

	return len == 40 || len == 64 ? len : 0;
}

static const char *add_update(struct push *push, const char *command)
{
	const size_t len = id_length(command);
	const char *new_id, *ref;

	if (len == 0 || command[len] != ' ')
		return malformed;
	new_id = command + len + 1;
	if (id_length(new_id) != len || new_id[len] != ' ')
		return malformed;
	ref = new_id + len + 1;
	if (!is_ref(ref))
		return "it names a ref that git would not accept";
	ARRAY_PUSH(push->v, push->n,
		   (struct ref_update){ xstrdup(ref), strspn(new_id, "0") == len });
	return NULL;
}

/* Only the first command has capabilities, behind a NUL. */
static const char *add_command(struct push *push, const struct buf *text, bool *has_options)
{
	const char *shallow = text_after(text->data, "shallow ");
	const size_t len = strlen(text->data);
	const char *capabilities = text->data + len + 1;

	if (text_after(text->data, "push-cert"))
		return "a signed push cannot be checked; push with --no-signed";
	if (len < text->len) {
		if (shallow || push->n > 0 || has_control(capabilities, text->len - len - 1))
			return malformed;
		push->wants_report = strstr(capabilities, "report-status");
		push->wants_bands = strstr(capabilities, "side-band");
		*has_options = strstr(capabilities, "push-options");
	}
	if (shallow)
		return id_length(shallow) && !shallow[id_length(shallow)] ? NULL : malformed;
	return add_update(push, text->data);
}

static const char *read_options(struct push *push, struct cursor *in, struct buf *text)
{
	struct cursor line;
	const char *why;

	while (!(why = read_packet(in, &line)) && cursor_left(&line)) {
		take_text(line, text);
		if (has_control(text->data, text->len))
			return malformed;
		strv_push(&push->options, text->data);
	}
	return why;
}

const char *push_parse(struct push *push, struct cursor in, bool whole)
{
	AUTO_BUF struct buf text = { 0 };
	bool has_options = false;
	struct cursor line;
	char signature[4];
	const char *why;

	while (!(why = read_packet(&in, &line)) && cursor_left(&line)) {
		take_text(line, &text);
		if ((why = add_command(push, &text, &has_options)))
			return why;
	}
	if (!why && has_options)
		why = read_options(push, &in, &text);
	if (why || (whole && cursor_left(&in) == 0))
		return why;
	if (!cursor_copy(&in, signature, sizeof(signature)))
		return cut_short;
	return push->n > 0 && memcmp(signature, "PACK", sizeof(signature)) == 0 ? NULL : malformed;
}

void push_free(struct push *push)
{
	for (size_t i = 0; i < push->n; i++)
		free(push->v[i].ref);
	free(push->v);
	strv_free(&push->options);
	*push = (struct push){ 0 };
}

static void add_packet(struct buf *out, const char *text)
{
	buf_printf(out, "%04zx%s", LENGTH_DIGITS + strlen(text), text);
}

static void add_band(struct buf *out, enum band band, const char *text)
{
	for (size_t len; (len = strnlen(text, BAND_DATA_MAX)) > 0; text += len)
		buf_printf(out, "%04zx%c%.*s", LENGTH_DIGITS + 1 + len, band, (int)len, text);
}

void push_report(const struct push *push, const struct strv *reasons, const char *message,
		 struct buf *out)
{
	AUTO_BUF struct buf report = { 0 };

	add_packet(&report, "unpack ok\n");
	for (size_t i = 0; i < push->n; i++) {
		AUTO_FREE char *line = xasprintf("ng %s %s\n", push->v[i].ref, reasons->v[i]);

		add_packet(&report, line);
	}
	buf_add_str(&report, FLUSH);
	if (!push->wants_bands) {
		buf_add(out, report.data, report.len);
		return;
	}
	add_band(out, BAND_MESSAGE, message);
	add_band(out, BAND_DATA, report.data);
	buf_add_str(out, FLUSH);
}
