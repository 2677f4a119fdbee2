/* The gateway's pure parts, with their input cut at every length. */
#include <string.h>

#include "gateway/exchange/private.h"
#include "gateway/http1/http1.h"
#include "tests/support/unit.h"

static void on_body(const char *data, size_t len, void *out)
{
	buf_add(out, data, len);
}

static bool write_request(struct http1_reader *r, struct buf *out)
{
	struct request request = { 0 };
	bool ok = http1_take_request(r, &request) && !request.oddity &&
		  scrub_request(&request, &(struct service){ 0 });

	if (ok) {
		buf_printf(out, "%s %s%s%s\n", request.method, buf_str(&request.authority),
			   buf_str(&request.path.sent), buf_str(&request.query));
		http1_write_fields(out, &request.fields);
	}
	request_free(&request);
	return ok;
}

/* What is made of a stream of requests that arrives @step bytes at a time. */
static char *transcribe(const char *text, size_t len, size_t step)
{
	struct buf out = { 0 };
	struct http1_reader r = { .body = on_body, .arg = &out };
	enum http1_status status = HTTP1_MORE;

	http1_expect(&r, HTTP1_REQUEST);
	for (size_t at = 0; at < len && status != HTTP1_ERROR; at += step) {
		size_t n = MIN(step, len - at);
		AUTO_FREE char *piece = malloc(n); /* so that ASan sees a read past it */
		struct cursor in = cursor_of(memcpy(piece, text + at, n), n);

		while ((status = http1_read(&r, &in)) != HTTP1_MORE) {
			if (status == HTTP1_HEAD && !write_request(&r, &out))
				status = HTTP1_ERROR;
			if (status == HTTP1_ERROR)
				break;
			if (status == HTTP1_END) {
				buf_add_char(&out, '$');
				http1_expect(&r, HTTP1_REQUEST);
			}
		}
	}
	http1_reader_free(&r);
	return buf_take(&out);
}

static const char stream[] =
	"\r\nGET /a/../\xc3\xa9?api_key=1&b HTTP/1.1\r\nHost: h\r\nEmpty:\r\nA: \xff 1 \r\n"
	"Connection: x, B\r\nB: 2\r\nContent_Length: 9\r\n\r\n"
	"PUT http://g HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
	"2;x=y\r\nab\r\n1\r\nc\r\n0\r\nLate: 1\r\n\r\n"
	"POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\nde";

static void requests_read_the_same_however_they_are_cut(void **state)
{
	for (size_t step = 1; step < sizeof(stream); step++) {
		AUTO_FREE char *got = transcribe(stream, sizeof(stream) - 1, step);

		assert_string_equal(got, "GET h/%C3%A9?b\nEmpty: \r\nA: \xff 1\r\n$"
					 "PUT g/\nabc$POST /\nde$");
	}
}

static void no_changed_byte_makes_the_cut_matter(void **state)
{
	static const char bytes[] = { '\0', '\r', '\n', ' ', '\t', ':', '%', '0', (char)0x80 };
	char text[sizeof(stream) - 1];

	for (size_t at = 0; at < sizeof(text); at++) {
		for (size_t i = 0; i < sizeof(bytes); i++) {
			AUTO_FREE char *whole = NULL, *trickled = NULL;

			memcpy(text, stream, sizeof(text));
			text[at] = bytes[i];
			whole = transcribe(text, sizeof(text), sizeof(text));
			trickled = transcribe(text, sizeof(text), 1);
			assert_string_equal(whole, trickled);
		}
	}
}

static const struct strv secrets = { (char *[]){ "aabaac", "token-1", NULL }, 2 };

static void secrets_are_redacted_however_they_are_cut(void **state)
{
	static const char text[] = "aabaabaac token-token-1token-1 aaba";

	for (size_t step = 1; step < sizeof(text); step++) {
		struct redactor b = { .secrets = &secrets };
		AUTO_BUF struct buf out = { 0 };

		for (size_t at = 0, n; at < sizeof(text) - 1; at += n) {
			struct cursor clear;

			n = MIN(step, sizeof(text) - 1 - at);
			clear = redact_feed(&b, text + at, n, at + n == sizeof(text) - 1);
			buf_add(&out, clear.at, clear.left);
		}
		assert_string_equal(out.data, "aab****** token-************** aaba");
		buf_free(&b.text);
	}
}

static bool pass_frames(const char *in, size_t len, size_t step, struct buf *out)
{
	struct redactor b = { .secrets = &secrets };
	struct frames f = { 0 };
	bool ok = true;

	for (size_t at = 0; at < len && ok; at += step)
		ok = redact_frames(&f, &b, cursor_of(in + at, MIN(step, len - at)), out);
	buf_free(&b.text);
	buf_free(&f.control);
	return ok;
}

static void frames_are_redacted_however_they_are_cut(void **state)
{
	static const char in[] = "\x01\x03tok\x89\x07token-1\x80\x7e\x00\x06"
				 "en-1 t\x82\x00";
	static const char wanted[] = "\x89\x07*******\x81\x09******* t\x82\x00";
	AUTO_BUF struct buf out = { 0 };

	for (size_t step = 1; step < sizeof(in); step++) {
		buf_truncate(&out, 0);
		assert_true(pass_frames(in, sizeof(in) - 1, step, &out));
		assert_int_equal(out.len, sizeof(wanted) - 1);
		assert_memory_equal(out.data, wanted, out.len);
	}
	assert_false(pass_frames("\xc1\x00", 2, 2, &out)); /* compressed */
	assert_false(pass_frames("\x81\x80\0\0\0\0\0\0\0\0", 10, 2, &out));
	assert_false(pass_frames("\x89\x7e\x01\x00", 4, 2, &out));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_read_the_same_however_they_are_cut),
		cmocka_unit_test(no_changed_byte_makes_the_cut_matter),
		cmocka_unit_test(secrets_are_redacted_however_they_are_cut),
		cmocka_unit_test(frames_are_redacted_however_they_are_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
