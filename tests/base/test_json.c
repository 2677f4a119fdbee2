#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/json_write.h"

#include <cmocka.h>

static void assert_spelled(const char *bytes, size_t len, const char *expected)
{
	AUTO_JSON json_t *string = json_from_bytes(bytes, len);

	assert_string_equal(json_string_value(string), expected);
}

static void malformed_bytes_are_spelled_out(void **state)
{
	(void)state;
	assert_spelled(NULL, 0, "");
	assert_spelled("a\0b\n", 4, "a\\x00b\n");
	assert_spelled("\xf0\x9f\x98\x80", 4, "\xf0\x9f\x98\x80");
	assert_spelled("\xf0\x9f\x98\x80", 3, "\\xf0\\x9f\\x98");
	assert_spelled("\xc0\xaf", 2, "\\xc0\\xaf");	      /* overlong */
	assert_spelled("\xed\xa0\x80", 3, "\\xed\\xa0\\x80"); /* a surrogate */
}

/* For every first two bytes: the result is valid, and unchanged just when jansson takes it as is.
 */
static void agrees_with_jansson(void **state)
{
	(void)state;
	for (unsigned first = 1; first < 256; first++) {
		for (unsigned second = 1; second < 256; second++) {
			const char bytes[] = { (char)first, (char)second, '\x80', '\xbf' };

			for (size_t len = 2; len <= sizeof(bytes); len++) {
				AUTO_JSON json_t *ours = json_from_bytes(bytes, len);
				AUTO_JSON json_t *valid = json_string(json_string_value(ours));
				AUTO_JSON json_t *as_is = json_stringn(bytes, len);

				assert_non_null(valid);
				assert_int_equal(json_string_length(ours) == len, as_is != NULL);
			}
		}
	}
}

static void members_are_written_as_jansson_writes_them(void **state)
{
	static const json_int_t numbers[] = { 0, 10, -1, INT64_MAX };

	for (unsigned c = 0; c < 256; c++) {
		AUTO_JSON json_t *object = json_pack("{sI so}", "n", numbers[c % 4], "text",
						     json_from_bytes((char[]){ 'a', (char)c }, 2));
		AUTO_FREE char *theirs =
			json_dumps(object, JSON_COMPACT | JSON_EMBED | JSON_ENSURE_ASCII);
		AUTO_BUF struct buf ours = { 0 };

		assert_true(json_add_members(&ours, object, JSON_ENSURE_ASCII));
		assert_string_equal(ours.data, theirs);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(malformed_bytes_are_spelled_out),
		cmocka_unit_test(agrees_with_jansson),
		cmocka_unit_test(members_are_written_as_jansson_writes_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
