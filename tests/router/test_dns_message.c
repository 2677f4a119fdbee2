#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "router/dns/message.h"

#define HEADER "\x12\x34\x01\x20\0\1\0\0\0\0\0\0"
#define HEADER_LEN 12
#define QUESTION "\6MiRRor\4test\0\0\1\0\1"
#define PARSE(literal, query) parse(literal, sizeof(literal) - 1, query)

/* From a copy of exactly that size, so that a sanitizer sees any read past the end. */
static bool parse(const void *message, size_t len, struct dns_query *query)
{
	AUTO_FREE char *copy = xmalloc(len ? len : 1);

	memcpy(copy, message, len);
	return dns_parse(copy, len, query);
}

static void test_reply_echoes_the_question(void **state)
{
	static const char expected[] = "\x12\x34\x85\x80\0\1\0\1\0\0\0\0" QUESTION
				       "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\xc6\x12\0\7";
	struct addr addr = addr_from_v4(0xc6120007);
	struct dns_query query;
	struct dns_reply reply;

	assert_true(PARSE(HEADER QUESTION "\0\0\x29\x10\0\0\0\0\0\0\0", &query));
	assert_string_equal(query.name, "mirror.test");
	dns_reply_addr(&query, &addr, &reply);
	assert_int_equal(reply.len, sizeof(expected) - 1);
	assert_memory_equal(reply.bytes, expected, reply.len);
}

static void test_cut_at_every_length(void **state)
{
	static const char message[] = HEADER QUESTION;

	for (size_t len = 0; len < sizeof(message) - 1; len++) {
		struct dns_query query;
		struct dns_reply reply;

		assert_int_equal(parse(message, len, &query), len >= HEADER_LEN);
		if (len < HEADER_LEN)
			continue;
		assert_string_equal(query.name, "");
		dns_reply_empty(&query, query.fault, &reply);
		assert_int_equal(reply.len, HEADER_LEN);
		assert_memory_equal(reply.bytes, "\x12\x34\x85\x81\0\0\0\0\0\0\0\0", HEADER_LEN);
	}
}

static void test_faults(void **state)
{
	struct dns_query query;

	assert_false(PARSE("\0\0\x81\0\0\1\0\0\0\0\0\0" QUESTION, &query));
	assert_true(PARSE("\0\0\x28\0\0\1\0\0\0\0\0\0" QUESTION, &query));
	assert_int_equal(query.fault, DNS_NOTIMP);
	assert_true(PARSE("\0\0\1\0\0\2\0\0\0\0\0\0" QUESTION QUESTION, &query));
	assert_int_equal(query.fault, DNS_FORMERR);
	assert_true(PARSE(HEADER "\1x\xc0\x0c\0\1\0\1", &query));
	assert_int_equal(query.fault, DNS_FORMERR);
}

static void test_labels_cannot_pose_as_another_name(void **state)
{
	struct dns_query query;

	assert_true(PARSE(HEADER "\13mirror.test\0\0\1\0\1", &query));
	assert_int_equal(query.fault, DNS_NOERROR);
	assert_string_equal(query.name, "");
	assert_true(PARSE(HEADER "\6mirror\6test\0x\0\0\1\0\1", &query));
	assert_int_equal(query.asked_len, 13);
	assert_string_equal(query.name, "");
	assert_true(PARSE(HEADER "\0\0\2\0\1", &query));
	assert_string_equal(query.name, "");
}

/* Three labels of 63 bytes, and one of @last. */
static void parse_long_name(size_t last, struct dns_query *query)
{
	uint8_t message[512] = HEADER;
	size_t len = HEADER_LEN;

	for (int i = 0; i < 4; i++) {
		size_t label = i < 3 ? 63 : last;

		message[len++] = (uint8_t)label;
		memset(message + len, 'x', label);
		len += label;
	}
	assert_true(parse(message, len + 5, query));
}

static void test_longest_name(void **state)
{
	struct dns_query query;
	struct dns_reply reply;

	parse_long_name(61, &query);
	assert_int_equal(strlen(query.name), 253);
	dns_reply_name(&query, query.name, &reply);
	assert_int_equal(reply.len, 12 + DNS_NAME_MAX + 4 + 12 + DNS_NAME_MAX);
	assert_memory_equal(reply.bytes + reply.len - DNS_NAME_MAX, query.question, DNS_NAME_MAX);
	parse_long_name(62, &query);
	assert_int_equal(query.fault, DNS_FORMERR);
}

static void test_reverse(void **state)
{
	struct dns_query query;
	struct addr addr;

	assert_true(PARSE(HEADER "\0017\0010\00218\003198\7IN-ADDR\4arpa\0\0\x0c\0\1", &query));
	assert_true(dns_reverse_addr(&query, &addr));
	assert_int_equal(addr_to_v4(&addr), 0xc6120007);
	assert_true(PARSE(HEADER "\00218\003198\7in-addr\4arpa\0\0\x0c\0\1", &query));
	assert_false(dns_reverse_addr(&query, &addr));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_reply_echoes_the_question),
		cmocka_unit_test(test_cut_at_every_length),
		cmocka_unit_test(test_faults),
		cmocka_unit_test(test_labels_cannot_pose_as_another_name),
		cmocka_unit_test(test_longest_name),
		cmocka_unit_test(test_reverse),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
