#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "router/router.h"
#include "router/sniff/name_check.h"

#define REQUEST(host) "GET / HTTP/1.1\r\nHost: " host "\r\n\r\n"

static struct name_check *fed(const char *text)
{
	struct name_check *name_check = name_check_new("good.test");

	name_check_feed(name_check, text, strlen(text));
	return name_check;
}

static size_t cleared(const struct name_check *name_check)
{
	return evbuffer_get_length(name_check->cleared);
}

static struct name_check *fed_in_two(const char *text, size_t cut)
{
	struct name_check *name_check = name_check_new("good.test");

	name_check_feed(name_check, text, cut);
	if (name_check->state == NAME_CHECK_READING)
		name_check_feed(name_check, text + cut, strlen(text) - cut);
	return name_check;
}

static void test_right_host_cut_at_every_length(void **state)
{
	static const char request[] = REQUEST("GOOD.test.:8080");

	for (size_t cut = 1; cut < strlen(request) - 1; cut++) {
		struct name_check *name_check = fed_in_two(request, cut);

		assert_int_equal(name_check->state, NAME_CHECK_READING);
		assert_int_equal(cleared(name_check), strlen(request));
		assert_memory_equal(evbuffer_pullup(name_check->cleared, -1), request,
				    strlen(request));
		name_check_free(name_check);
	}
}

static void test_wrong_host_cut_at_every_length(void **state)
{
	static const char request[] = REQUEST("good.test.evil.test");

	for (size_t cut = 1; cut < strlen(request); cut++) {
		struct name_check *name_check = fed_in_two(request, cut);

		assert_int_equal(name_check->state, NAME_CHECK_REFUSED);
		assert_string_equal(name_check->reason, REASON_HOST);
		assert_true(cleared(name_check) <= strlen("GET / HTTP/1.1\r"));
		name_check_free(name_check);
	}
}

#define POST "POST / HTTP/1.1\r\nHost: good.test\r\n"
#define CHUNKED POST "Transfer-Encoding: Chunked\r\n\r\n"

static void test_each_request_of_a_connection_is_judged(void **state)
{
	static const char *const firsts[] = {
		REQUEST("good.test"),
		POST "Content-Length: 0\r\n\r\n",
		POST "Content-Length: 35\r\n\r\n" REQUEST("body.test") "\r\n",
		CHUNKED "23;a=b\r\n" REQUEST("body.test") "\r\nA\r\n0123456789\r\n0\r\n\r\n",
		CHUNKED "0\r\nDigest: x\r\n\r\n",
	};

	for (size_t i = 0; i < ARRAY_LEN(firsts); i++) {
		AUTO_FREE char *good = xasprintf("%s" REQUEST("good.test"), firsts[i]);
		AUTO_FREE char *evil = xasprintf("%s" REQUEST("evil.test"), firsts[i]);

		for (size_t cut = 1; cut < strlen(good); cut++) {
			struct name_check *name_check = fed_in_two(good, cut);

			assert_int_equal(name_check->state, NAME_CHECK_READING);
			assert_int_equal(cleared(name_check), strlen(good));
			assert_memory_equal(evbuffer_pullup(name_check->cleared, -1), good,
					    strlen(good));
			name_check_free(name_check);
			name_check = fed_in_two(evil, cut);
			assert_int_equal(name_check->state, NAME_CHECK_REFUSED);
			assert_string_equal(name_check->reason, REASON_HOST);
			name_check_free(name_check);
		}
	}
}

static void test_a_body_whose_end_is_in_doubt_is_refused(void **state)
{
	static const char *const doubtful[] = {
		POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
		POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
		POST "Content-Length: +1\r\n\r\n",
		POST "Content-Length:\r\n\r\n",
		POST "Content-Length: 18446744073709551616\r\n\r\n",
		POST "Transfer-Encoding: chunked, identity\r\n\r\n",
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
		CHUNKED "\r\n",
		CHUNKED "0x1\r\n",
		CHUNKED "1\n",
		CHUNKED "1;a\n",
		CHUNKED "1\r\nab\r\n",
		CHUNKED "10000000000000000\r\n",
		CHUNKED "0\r\n\n",
	};

	for (size_t i = 0; i < ARRAY_LEN(doubtful); i++) {
		struct name_check *name_check = fed(doubtful[i]);

		assert_int_equal(name_check->state, NAME_CHECK_REFUSED);
		assert_string_equal(name_check->reason, REASON_MALFORMED);
		assert_non_null(name_check->sniff.why);
		name_check_free(name_check);
	}
}

static void test_an_upgrade_ends_the_check(void **state)
{
	struct name_check *name_check = fed(REQUEST("good.test") "\x81\x02hi");

	assert_int_equal(name_check->state, NAME_CHECK_PASSED);
	assert_int_equal(cleared(name_check), strlen(REQUEST("good.test")) + 4);
	name_check_free(name_check);
}

static void test_a_short_greeting_is_not_held(void **state)
{
	struct name_check *name_check = fed("hello");

	assert_int_equal(cleared(name_check), 5);
	if (name_check->state == NAME_CHECK_READING)
		name_check_feed(name_check, NULL, 0);
	assert_int_equal(name_check->state, NAME_CHECK_PASSED);
	name_check_free(name_check);
}

static void test_the_end_of_the_stream_ends_the_message(void **state)
{
	static const char *const unfinished[] = {
		"GET / HTTP/1.1\r\nHost: evil.test",
		"GET / HTTP/1.1\r\nHost: evil.test\r\n",
		"GET http://evil.test/ HTTP/1.1",
		"\x16\x03\x01\x01\x10\x01",
	};

	for (size_t i = 0; i < ARRAY_LEN(unfinished); i++) {
		struct name_check *name_check = fed(unfinished[i]);

		if (name_check->state == NAME_CHECK_READING)
			name_check_feed(name_check, NULL, 0);
		assert_int_equal(name_check->state, NAME_CHECK_REFUSED);
		name_check_free(name_check);
	}
}

static void test_unjudged_bytes_are_capped_over_all_connections(void **state)
{
	static char head[32768 + 1] = "GET / HTTP/1.1\r\nX: ";
	struct name_check *guards[NAME_CHECK_UNJUDGED_MAX / (sizeof(head) - 1)], *extra;

	memset(head + strlen(head), 'x', sizeof(head) - 1 - strlen(head));
	for (size_t i = 0; i < ARRAY_LEN(guards); i++) {
		guards[i] = fed(head);
		assert_int_equal(guards[i]->state, NAME_CHECK_READING);
	}
	extra = fed(head);
	assert_string_equal(extra->reason, REASON_OVERLOAD);
	name_check_free(extra);
	for (size_t i = 0; i < ARRAY_LEN(guards); i++)
		name_check_free(guards[i]);
	extra = fed(head);
	assert_int_equal(extra->state, NAME_CHECK_READING);
	name_check_free(extra);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_right_host_cut_at_every_length),
		cmocka_unit_test(test_wrong_host_cut_at_every_length),
		cmocka_unit_test(test_each_request_of_a_connection_is_judged),
		cmocka_unit_test(test_a_body_whose_end_is_in_doubt_is_refused),
		cmocka_unit_test(test_an_upgrade_ends_the_check),
		cmocka_unit_test(test_a_short_greeting_is_not_held),
		cmocka_unit_test(test_the_end_of_the_stream_ends_the_message),
		cmocka_unit_test(test_unjudged_bytes_are_capped_over_all_connections),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
