#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/relay/stream.h"

enum { CHANGE_CIPHER = 20, HANDSHAKE = 22, DATA = 23 };

static void say(struct tickets *tickets, enum tickets_side side, uint8_t type, uint8_t len)
{
	const uint8_t record[5 + UINT8_MAX] = { type, 3, 3, 0, len };

	for (size_t i = 0; i < 5u + len; i++)
		tickets_feed(tickets, side, &record[i], 1);
}

static struct tickets after_handshake(void)
{
	struct tickets tickets = { 0 };

	say(&tickets, TICKETS_CLIENT, HANDSHAKE, 200);
	say(&tickets, TICKETS_SERVER, HANDSHAKE, 122);
	say(&tickets, TICKETS_SERVER, CHANGE_CIPHER, 1);
	say(&tickets, TICKETS_SERVER, DATA, 250);
	say(&tickets, TICKETS_CLIENT, CHANGE_CIPHER, 1);
	say(&tickets, TICKETS_CLIENT, DATA, 69);
	return tickets;
}

static void test_tickets_are_no_answer(void **state)
{
	struct tickets tickets = after_handshake();

	say(&tickets, TICKETS_CLIENT, DATA, 90);
	assert_false(tickets_watching(&tickets, TICKETS_CLIENT));
	say(&tickets, TICKETS_SERVER, DATA, 234);
	say(&tickets, TICKETS_SERVER, DATA, 234);
	assert_true(tickets_only(&tickets));
	say(&tickets, TICKETS_SERVER, DATA, 120);
	assert_false(tickets_only(&tickets));
	assert_false(tickets_watching(&tickets, TICKETS_SERVER));
}

static void test_a_handshake_is_no_request(void **state)
{
	struct tickets tickets = after_handshake();

	say(&tickets, TICKETS_SERVER, DATA, 234);
	assert_false(tickets_only(&tickets));
}

static void test_a_download_is_not_all_tickets(void **state)
{
	struct tickets tickets = after_handshake();

	say(&tickets, TICKETS_CLIENT, DATA, 90);
	for (int i = 0; i < 9; i++)
		say(&tickets, TICKETS_SERVER, DATA, 255);
	assert_false(tickets_watching(&tickets, TICKETS_SERVER));
}

static void test_other_protocols_are_let_go(void **state)
{
	struct tickets tls_1_2 = { 0 }, plain = { 0 };

	say(&tls_1_2, TICKETS_CLIENT, HANDSHAKE, 200);
	say(&tls_1_2, TICKETS_SERVER, HANDSHAKE, 122);
	say(&tls_1_2, TICKETS_CLIENT, DATA, 90);
	assert_false(tickets_watching(&tls_1_2, TICKETS_SERVER));
	tickets_feed(&plain, TICKETS_CLIENT, "hello", 5);
	assert_false(tickets_watching(&plain, TICKETS_SERVER));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_tickets_are_no_answer),
		cmocka_unit_test(test_a_handshake_is_no_request),
		cmocka_unit_test(test_a_download_is_not_all_tickets),
		cmocka_unit_test(test_other_protocols_are_let_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
