#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "router/dns/dns.h"
#include "router/upstream/private.h"

static const char hosts[] = "# 192.0.2.9 mirror.test\n"
			    "192.0.2.8 other.test # mirror.test\n"
			    "nonsense mirror.test\n"
			    "192.0.2.7 mirror.test.example a.mirror.test\n"
			    "\n"
			    "  192.0.2.1\tfirst Mirror.Test\r\n"
			    "2001:db8::1 mirror.test";

static void test_hosts(void **state)
{
	struct addr found[4];
	char text[ADDR_TEXT_MAX];

	assert_int_equal(hosts_find(hosts, strlen(hosts), "mirror.test", found, 4), 2);
	assert_string_equal(addr_format(&found[0], text), "192.0.2.1");
	assert_string_equal(addr_format(&found[1], text), "2001:db8::1");
	assert_int_equal(hosts_find(hosts, strlen(hosts), "mirror.test", found, 1), 1);
	assert_int_equal(hosts_find(hosts, strlen(hosts), "absent.test", found, 4), 0);
	assert_int_equal(hosts_find(NULL, 0, "mirror.test", found, 4), 0);
}

static void test_hosts_cut_at_every_length(void **state)
{
	size_t whole = (size_t)(strstr(hosts, "first") - hosts) + strlen("first");

	for (size_t len = 1; len < sizeof(hosts); len++) {
		AUTO_FREE char *copy = xmalloc(len);
		struct addr found;

		memcpy(copy, hosts, len);
		assert_int_equal(hosts_find(copy, len, "first", &found, 1), len >= whole);
	}
}

static void test_synthetic_addresses_are_never_reused(void **state)
{
	struct addr addr, before = addr_from_v4(STAND_IN_FIRST - 1);
	struct addr after = addr_from_v4(STAND_IN_FIRST + STAND_INS_MAX);
	char name[32];

	for (unsigned i = 0; i < STAND_INS_MAX; i++) {
		snprintf(name, sizeof(name), "n%u.test", i);
		assert_int_equal(stand_in_assign(name, &addr), 1);
		assert_string_equal(stand_in_find(&addr), name);
	}
	assert_int_equal(stand_in_assign("one-more.test", &addr), -ENOSPC);
	assert_int_equal(stand_in_assign("n0.test", &addr), 0);
	assert_int_equal(addr_to_v4(&addr), STAND_IN_FIRST);
	assert_null(stand_in_find(&before));
	assert_null(stand_in_find(&after));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_hosts),
		cmocka_unit_test(test_hosts_cut_at_every_length),
		cmocka_unit_test(test_synthetic_addresses_are_never_reused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
