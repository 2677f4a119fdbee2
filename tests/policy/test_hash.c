#include "tests/support/policy_helpers.h"

static bool hash_alike(const char *a, const char *b)
{
	const char *rules[] = { a, b };
	char hashes[2][POLICY_HASH_MAX];

	for (size_t i = 0; i < 2; i++) {
		AUTO_FREE char *text = xasprintf("[network]\n%s", rules[i]);
		AUTO_POLICY struct policy *p = must_read(text);

		policy_egress_hash(p, hashes[i]);
	}
	return strcmp(hashes[0], hashes[1]) == 0;
}

/* People publish these. They are what sha256sum(1) gives for tests/fixtures/egress-v1.txt, and for
 * its first line. */
static void published_hashes_stay(void **state)
{
	AUTO_POLICY struct policy *empty = must_read("");
	AUTO_POLICY struct policy *p =
		must_read("[network]\n"
			  "allow = mirror.test, *.lab.test:5432, 203.0.113.0/28:*\n"
			  "deny = admin.lab.test\n"
			  "map = target.test:80 -> 127.0.0.1:8080\n"
			  "map = old.test:8000-8009 -> new.test:9000-9009\n"
			  "private = 10.0.0.0/8\n"
			  "tripwire = answers.test\n");
	char hash[POLICY_HASH_MAX];

	policy_egress_hash(p, hash);
	assert_string_equal(hash,
			    "v1:cf13446d84a7a5258f32a851382133feda88651e6060ec916814653f2116ac86");
	policy_egress_hash(empty, hash);
	assert_string_equal(hash,
			    "v1:6ca478104c2bf2d1551fd59c07263f3e4023447dd658b84eebec12941d33a279");
}

static void spelling_and_the_machine_do_not_count(void **state)
{
	static const char *const pairs[][2] = {
		{ "allow = a.test, b.test", "; why\nALLOW = B.Test.\nallow = a.test, a.test" },
		{ "allow = a.test", "allow = http://a.test/, a.test:443" },
		{ "allow = a.test:*", "allow = tcp://a.test:1-65535" },
		{ "deny = 192.0.2.1", "deny = [::ffff:c000:201]:*" },
		{ "map = a.test:80 -> 127.0.0.1:1", "map = a.test:80 -> [::1]:2" },
		{ "map = a.test:80 -> b.test", "map = a.test:80 -> b.test:80" },
		{ "", "resolver = 192.0.2.1\nca = a.pem\n[limits]\nwall = 1s\n[files]\nread = /a" },
	};

	for (size_t i = 0; i < ARRAY_LEN(pairs); i++)
		if (!hash_alike(pairs[i][0], pairs[i][1]))
			fail_msg("%s\ndiffers from\n%s", pairs[i][0], pairs[i][1]);
}

static void each_change_of_reach_counts(void **state)
{
	static const char *const rules[] = {
		"",
		"allow = a.test",
		"allow = *.a.test",
		"allow = a.test:80",
		"allow = a.test:80-81",
		"allow = *",
		"allow = 0.0.0.0/0",
		"deny = a.test",
		"deny = tcp://a.test",
		"tripwire = a.test",
		"private = 10.0.0.0/8",
		"private = 10.0.0.0/9",
		"map = a.test -> 127.0.0.1",
		"map = a.test -> local",
		"map = a.test -> b.test",
		"map = a.test -> b.test:80",
	};

	for (size_t i = 0; i < ARRAY_LEN(rules); i++)
		for (size_t j = 0; j < i; j++)
			if (hash_alike(rules[i], rules[j]))
				fail_msg("%s\nhashes as\n%s", rules[i], rules[j]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(published_hashes_stay),
		cmocka_unit_test(spelling_and_the_machine_do_not_count),
		cmocka_unit_test(each_change_of_reach_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
