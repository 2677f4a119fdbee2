#include <string.h>

#include "gateway/exchange/sse.h"
#include "tests/support/unit.h"

static void splits_alike_in_pieces_of_any_size(void **state)
{
	const char *stream = "\xef\xbb\xbf"
			     "data: one\n\n"
			     ": ping\r\n\r\n"
			     "event:a\revent: b\rdata:  two\rdata\rdatax: no\rdata:three\r\r"
			     "id: 7\r\ndata: four\r\n\r\n"
			     "data: unfinished\n";
	size_t len = strlen(stream);

	for (size_t piece = 1; piece <= len; piece++) {
		AUTO_BUF struct buf events = { 0 }, raw = { 0 };
		struct sse sse = { 0 };

		for (size_t at = 0; at < len; at += piece) {
			struct cursor in = cursor_of(stream + at, MIN(piece, len - at));

			while (sse_feed(&sse, &in) == SSE_EVENT) {
				buf_printf(&events, "<%s|%s>", buf_str(&sse.name),
					   sse.has_data ? buf_str(&sse.data) : "-");
				buf_add_str(&raw, buf_str(&sse.raw));
			}
		}
		buf_add_str(&raw, buf_str(&sse.raw));
		assert_string_equal(buf_str(&events), "<|one><|-><b| two\n\nthree><|four>");
		assert_string_equal(buf_str(&raw), stream);
		sse_free(&sse);
	}
}

static void rewrites_only_the_data(void **state)
{
	const char *stream = "id: 7\r\ndata: a\r\nevent: message\r\ndata: b\r\n\r\n";
	struct cursor in = cursor_of(stream, strlen(stream));
	AUTO_BUF struct buf out = { 0 };
	struct sse sse = { 0 };

	assert_int_equal(sse_feed(&sse, &in), SSE_EVENT);
	sse_rewrite(&sse, "{}", 2, &out);
	assert_string_equal(buf_str(&out), "id: 7\nevent: message\ndata: {}\n\n");
	sse_free(&sse);
}

static void refuses_an_endless_event(void **state)
{
	static const char block[1 << 20];
	struct sse sse = { 0 };

	for (size_t fed = sizeof(block); fed <= SSE_EVENT_MAX + sizeof(block);
	     fed += sizeof(block)) {
		struct cursor in = cursor_of(block, sizeof(block));

		assert_int_equal(sse_feed(&sse, &in),
				 fed > SSE_EVENT_MAX ? SSE_TOO_LARGE : SSE_MORE);
	}
	sse_free(&sse);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(splits_alike_in_pieces_of_any_size),
		cmocka_unit_test(rewrites_only_the_data),
		cmocka_unit_test(refuses_an_endless_event),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
