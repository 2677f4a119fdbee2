#include "gateway/exchange/private.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define DIGITS_MAX 18 /* so that no sum overflows */
#define OPEN_END UINT64_MAX

static const char *const range_fields[] = { "Range", "X-Ms-Range", NULL };

/* Both of these give what follows, or NULL, which they also take. */
static const char *after(const char *text, const char *prefix)
{
	return text ? text_after(text, prefix) : NULL;
}

static const char *after_number(const char *text, uint64_t *number)
{
	size_t len = text ? strspn(text, "0123456789") : 0;

	if (len == 0 || len > DIGITS_MAX)
		return NULL;
	*number = strtoull(text, NULL, 10);
	return text + len;
}

static bool parse_request(struct range *range, const char *text)
{
	text = after(text, "bytes=");
	range->from_end = after(text, "-") != NULL;
	text = after(range->from_end ? text : after_number(text, &range->first), "-");
	range->last = OPEN_END;
	if (text && (*text || range->from_end))
		text = after_number(text, &range->last);
	return text && !*text && range->first <= range->last;
}

void range_widen(struct range *range, struct request *request, uint64_t margin)
{
	const char *name = range_fields[!fields_get(&request->fields, range_fields[0])];
	AUTO_BUF struct buf wider = { 0 };

	range->margin = margin;
	range->asked = strcmp(request->method, "GET") == 0 &&
		       parse_request(range, fields_get(&request->fields, name));
	fields_remove_like(&request->fields, range_fields);
	if (!range->asked)
		return;
	buf_add_str(&wider, "bytes=");
	if (!range->from_end)
		buf_printf(&wider, "%" PRIu64, range->first - MIN(range->first, margin));
	buf_add_char(&wider, '-');
	if (range->last != OPEN_END)
		buf_printf(&wider, "%" PRIu64, range->last + margin);
	fields_add(&request->fields, name, wider.data);
}

/* Bytes from `start` up to, and without, `end`. */
struct byte_span {
	uint64_t start, end, total;
};

static bool parse_response(const struct response *response, struct byte_span *part)
{
	const char *text = after(fields_get(&response->fields, "Content-Range"), "bytes ");

	text = after(after_number(text, &part->start), "-");
	text = after_number(after(after_number(text, &part->end), "/"), &part->total);
	return text && !*text && part->start < ++part->end && part->end <= part->total &&
	       (response->length == LENGTH_UNKNOWN || response->length == part->end - part->start);
}

static void set_part(struct range *range, struct response *response, uint64_t skip,
		     struct byte_span part)
{
	AUTO_FREE char *text = part.start < part.end ?
				       xasprintf("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
						 part.start, part.end - 1, part.total) :
				       xasprintf("bytes */%" PRIu64, part.total);

	range->cutting = true;
	range->skip = skip;
	range->left = part.end - part.start;
	fields_set(&response->fields, "Content-Range", text);
	if (response->length != LENGTH_UNKNOWN)
		response->length = range->left;
}

bool range_narrow(struct range *range, struct response *response)
{
	struct byte_span got = { 0 }, given;

	if (!range->asked || !parse_response(response, &got))
		return false;
	given = (struct byte_span){ range->first, got.total, got.total };
	if (range->from_end)
		given.start = got.total - MIN(range->last, got.total);
	else if (range->last < got.total)
		given.end = range->last + 1;
	if (given.start >= got.total) { /* only the margin exists */
		response->status = 416;
		set_part(range, response, 0, (struct byte_span){ .total = got.total });
		return true;
	}
	/* An origin may give less than it was asked for. */
	if (got.end < got.total)
		given.end = MIN(given.end, got.end - MIN(got.end, range->margin));
	if (given.start >= given.end || (got.start > 0 && given.start < got.start + range->margin))
		return false;
	set_part(range, response, given.start - got.start, given);
	return true;
}

struct cursor range_cut(struct range *range, struct cursor piece)
{
	size_t skipped = (size_t)MIN(range->skip, cursor_left(&piece));
	size_t kept = (size_t)MIN(range->left, cursor_left(&piece) - skipped);

	if (!range->cutting)
		return piece;
	range->skip -= skipped;
	range->left -= kept;
	return kept > 0 ? cursor_of(piece.at + skipped, kept) : cursor_of("", 0);
}
