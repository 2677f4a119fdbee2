/* Verdicts are pure: the addresses here are only compared, and nothing is sent. */
#include "tests/support/policy_helpers.h"

#include "policy/decide/decide.h"

static struct addr address(const char *text)
{
	struct addr a = { 0 };

	assert_true(addr_parse(text, &a));
	return a;
}

static struct target target(const char *host, uint16_t port)
{
	struct target t = { .proto = PROTO_TCP, .port = port };

	if (!addr_parse(host, &t.addr))
		t.name = host;
	return t;
}

static struct verdict connect_to(const struct policy *p, const char *host, uint16_t port)
{
	const struct target t = target(host, port);

	return decide_connect(p, &t, NULL);
}

static struct verdict resolves_to(const struct policy *p, const char *text,
				  const struct host_addresses *own)
{
	const struct target t = target("a.test", 443);
	const struct addr a = address(text);

	return decide_resolved(p, &t, &a, own);
}

static void expect(struct verdict v, const char *reason, const char *what)
{
	bool allow = !strcmp(reason, REASON_ALLOWED) || !strcmp(reason, REASON_MAPPED);

	if (strcmp(v.reason, reason) != 0 || v.allow != allow)
		fail_msg("%s is %s by \"%s\", not %s", what, v.reason, v.rule, reason);
}

static const char rules[] = "[network]\n"
			    "allow = mirror.test, *.lab.test:*, 203.0.113.0/28:8000-8099\n"
			    "allow = web.test, 10.1.0.0/16:22\n"
			    "deny = admin.lab.test, db.lab.test:22, web.test:80, web.test:443\n"
			    "deny = 203.0.113.9, both.lab.test\n"
			    "map = target.lab.test:80 -> 127.0.0.1:8080\n"
			    "map = admin.lab.test:80 -> 127.0.0.1:1\n"
			    "tripwire = both.lab.test, wire.lab.test:25, lone.test:25\n";

static void rules_apply_in_order(void **state)
{
	static const struct {
		const char *host;
		uint16_t port;
		const char *reason;
	} cases[] = {
		{ "mirror.test", 80, "allowed" },	 { "mirror.test", 443, "allowed" },
		{ "mirror.test", 81, "not-allowed" },	 { "a.mirror.test", 80, "not-allowed" },
		{ "amirror.test", 80, "not-allowed" },	 { "mirror.test.x", 80, "not-allowed" },
		{ "a.b.lab.test", 65535, "allowed" },	 { "lab.test", 80, "not-allowed" },
		{ "xlab.test", 80, "not-allowed" },	 { "a.lab.test", 0, "not-allowed" },
		{ "admin.lab.test", 80, "denied" },	 { "db.lab.test", 22, "denied" },
		{ "db.lab.test", 23, "allowed" },	 { "both.lab.test", 1, "tripwire" },
		{ "wire.lab.test", 25, "tripwire" },	 { "target.lab.test", 80, "mapped" },
		{ "target.lab.test", 443, "claimed" },	 { "203.0.113.15", 8099, "allowed" },
		{ "203.0.113.16", 8000, "not-allowed" }, { "203.0.113.1", 8100, "not-allowed" },
		{ "203.0.113.9", 8000, "denied" },	 { "10.1.2.3", 22, "allowed" },
	};
	AUTO_POLICY struct policy *p = must_read(rules);
	AUTO_POLICY struct policy *empty = must_read("");
	struct target udp = target("mirror.test", 443);

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		expect(connect_to(p, cases[i].host, cases[i].port), cases[i].reason, cases[i].host);
		expect(connect_to(empty, cases[i].host, cases[i].port), "not-allowed",
		       cases[i].host);
	}
	udp.proto = PROTO_UDP;
	expect(decide_connect(p, &udp, NULL), "not-allowed", "UDP");
	assert_string_equal(connect_to(p, "a.lab.test", 1).rule, "allow = *.lab.test:*");
	assert_true(connect_to(p, "mirror.test", 443).check_name);
	assert_false(connect_to(p, "target.lab.test", 80).check_name);
}

static void a_name_exists_if_a_port_is_open(void **state)
{
	static const char *const cases[][2] = {
		{ "mirror.test", "allowed" },	 { "other.test", "not-allowed" },
		{ "db.lab.test", "allowed" },	 { "admin.lab.test", "denied" },
		{ "web.test", "denied" },	 { "target.lab.test", "mapped" },
		{ "both.lab.test", "tripwire" }, { "wire.lab.test", "allowed" },
		{ "lone.test", "tripwire" },
	};
	AUTO_POLICY struct policy *p = must_read(rules);

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		expect(decide_lookup(p, cases[i][0]), cases[i][1], cases[i][0]);
}

static void one_open_port_is_enough(void **state)
{
	static const unsigned ports[] = { 2, 63, 64, 65, 127, 128, 65534 };

	for (size_t i = 0; i < ARRAY_LEN(ports); i++) {
		for (unsigned gap = 0; gap < 2; gap++) {
			AUTO_FREE char *text = xasprintf(
				"[network]\nallow = a.test:*\ndeny = *.test:1-%u, a.test:%u-65535",
				ports[i] - gap, ports[i] + 1);
			AUTO_POLICY struct policy *p = must_read(text);

			expect(decide_lookup(p, "a.test"), gap ? "allowed" : "denied", text);
		}
	}
}

static void maps_give_the_upstream(void **state)
{
	AUTO_POLICY struct policy *p = must_read("[network]\n"
						 "map = *.a.test -> b.test\n"
						 "map = x.a.test:10-19 -> 127.0.0.1:110-119\n"
						 "map = 192.0.2.0/24:* -> [::1]:7\n");
	struct target up = connect_to(p, "y.a.test", 443).upstream;

	assert_string_equal(up.name, "b.test");
	assert_int_equal(up.port, 443);
	up = connect_to(p, "x.a.test", 13).upstream;
	assert_true(!up.name && addr_to_v4(&up.addr) == 0x7f000001);
	assert_int_equal(up.port, 113);
	up = connect_to(p, "192.0.2.5", 99).upstream;
	assert_true(addr_is_loopback(&up.addr) && !addr_is_v4(&up.addr));
	assert_int_equal(up.port, 7);
}

static void star_is_the_public_internet(void **state)
{
	static const char *const closed[] = {
		"0.0.0.0",
		"127.0.0.1",
		"127.255.255.254",
		"10.0.0.1",
		"172.16.0.0",
		"172.31.255.255",
		"192.168.1.1",
		"100.64.0.0",
		"100.127.255.255",
		"198.18.0.1",
		"198.19.255.255",
		"224.0.0.1",
		"240.0.0.1",
		"255.255.255.255",
		"::",
		"::1",
		"fe80::1",
		"fc00::1",
		"fec0::1",
		"ff02::1",
		/* Where clouds keep their metadata. */
		"169.254.169.254",
		"169.254.170.2",
		"100.100.100.200",
		"192.0.0.192",
		"fd00:ec2::254",
		"168.63.129.16",
		/* IPv4 in its mapped, compatible, NAT64, 6to4 and Teredo forms. */
		"::ffff:127.0.0.1",
		"::ffff:169.254.169.254",
		"::10.0.0.1",
		"::ffff:0:10.0.0.1",
		"64:ff9b::169.254.169.254",
		"64:ff9b::7f00:1",
		"64:ff9b:1::1",
		"2002:a00:1::1",
		"2001:0:cb00:7101::1",
	};
	static const char *const public[] = {
		"192.0.2.1",	     "198.51.100.1",   "203.0.113.1",	     "172.15.255.255",
		"172.32.0.0",	     "100.63.255.255", "100.128.0.0",	     "198.20.0.0",
		"223.255.255.255",   "2001:db8::1",    "::ffff:203.0.113.1", "64:ff9b::203.0.113.1",
		"2002:cb00:7101::1",
	};
	AUTO_POLICY struct policy *p = must_read("[network]\nallow = *");

	for (size_t i = 0; i < ARRAY_LEN(closed); i++) {
		expect(connect_to(p, closed[i], 443), "private", closed[i]);
		expect(resolves_to(p, closed[i], NULL), "private", closed[i]);
	}
	for (size_t i = 0; i < ARRAY_LEN(public); i++) {
		expect(connect_to(p, public[i], 443), "allowed", public[i]);
		expect(resolves_to(p, public[i], NULL), "allowed", public[i]);
	}
	expect(connect_to(p, "a.localhost", 80), "private", "a.localhost");
}

static void answers_are_judged_in_every_form(void **state)
{
	static const char *const cases[][2] = {
		{ "10.1.0.1", "allowed" },
		{ "64:ff9b::10.1.0.1", "allowed" },
		{ "10.2.0.1", "private" },
		{ "10.3.0.1", "private" },
		{ "10.1.0.9", "denied" },
		{ "::ffff:10.1.0.9", "denied" },
		{ "2002:c000:207::", "tripwire" },
		{ "203.0.113.1", "private" },
		{ "64:ff9b::203.0.113.1", "private" },
		{ "203.0.113.2", "allowed" },
	};
	AUTO_POLICY struct policy *p = must_read("[network]\nallow = a.test\n"
						 "private = 10.1.0.0/16, 10.3.0.0/16:22\n"
						 "deny = 10.1.0.9\ntripwire = 192.0.2.7");
	const struct addr mine = address("203.0.113.1");

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		expect(resolves_to(p, cases[i][0], &(struct host_addresses){ &mine, 1 }),
		       cases[i][1], cases[i][0]);
	expect(connect_to(p, "10.1.0.1", 443), "not-allowed", "an address that is only private");
}

static void a_name_has_one_spelling(void **state)
{
	static const char *const bad[] = { "",	       ".",	     "a..test",	  ".a",
					   "a.test..", "a b",	     "a/b",	  "*.a",
					   "127.1",    "0X7F000001", "192.0.2.1", "\xc3\xbc.test" };
	char name[NAME_TEXT_MAX], text[256];

	assert_true(name_normalise("_Srv.A-1.TEST.", 14, name));
	assert_string_equal(name, "_srv.a-1.test");
	assert_false(name_normalise("a.test\0.b", 9, name));
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(name_normalise(bad[i], strlen(bad[i]), name));

	memset(text, 'a', sizeof(text));
	assert_true(name_normalise(text, 63, name));
	assert_false(name_normalise(text, 64, name));
	text[63] = text[127] = text[191] = '.';
	assert_true(name_normalise(text, 253, name));
	assert_false(name_normalise(text, 254, name));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_apply_in_order),
		cmocka_unit_test(a_name_exists_if_a_port_is_open),
		cmocka_unit_test(one_open_port_is_enough),
		cmocka_unit_test(maps_give_the_upstream),
		cmocka_unit_test(star_is_the_public_internet),
		cmocka_unit_test(answers_are_judged_in_every_form),
		cmocka_unit_test(a_name_has_one_spelling),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
