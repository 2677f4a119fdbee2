#include "tests/support/policy_helpers.h"

#include "base/buf.h"
#include "policy/keys/key.h"

#define NET "[network]\n"
#define LIMITS "[limits]\n"
#define FILES "[files]\n"
#define ENV "[env]\n"

static const struct {
	const char *text, *line; /* `line` is one of the resolved policy's */
} readings[] = {
	{ "\ufeff[network]\r\nallow = a.test\r\n", "allow = a.test" },
	{ "[network]\rallow = a.test\r", "allow = a.test" },
	{ "  [ Network ] ; why\n\tAllow=Mirror.Test.", "allow = mirror.test" },
	{ NET "  deny = b.test\n  allow = a.test\n", "allow = a.test" },
	{ NET "allow: a.test:22 # ssh", "allow = a.test:22" },
	{ NET "allow\u00a0=\u00a0a.test", "allow = a.test" },
	{ NET "allow = a.test ; caf\xe9", "allow = a.test" },
	{ NET "allow = https://mirror.test/", "allow = mirror.test:443" },
	{ NET "allow = \"a.test, b.test\"", "allow = a.test\nallow = b.test" },
	{ NET "allow = 'b.test', \u201ca.test\u201d,", "allow = a.test\nallow = b.test" },
	{ NET "allow = a.test\nallow =\nallow = b.test", "[network]\nallow = b.test" },
	{ NET "allow = 203.0.113.0/28:*", "allow = 203.0.113.0/28:*" },
	{ NET "deny = https://a.test/", "deny = a.test" },
	{ NET "deny = [2001:DB8::]/32:25", "deny = [2001:db8::/32]:25" },
	{ NET "deny = ::ffff:10.0.0.0/104", "deny = 10.0.0.0/8" },
	{ NET "map = a.test:80->localhost:8080", "map = a.test:80 -> 127.0.0.1:8080" },
	{ NET "resolver = 192.0.2.9\nresolver = 192.0.2.1, [::1]:5353",
	  "resolver = 192.0.2.1:53, [::1]:5353" },
	{ LIMITS "wall = 30 min", "wall = 30m" },
	{ LIMITS "wall = \"1.5 Hours\"", "wall = 90m" },
	{ LIMITS "wall = 1h 30m", "wall = 90m" },
	{ LIMITS "wall = 90", "wall = 90s" },
	{ LIMITS "wall = None", "wall = none" },
	{ LIMITS "CPU-time = .25s", "cpu_time = 250ms" },
	{ LIMITS "grace = 0", "grace = 0s" },
	{ LIMITS "denials = 0", "denials = 1" },
	{ "", "workspace = default:/project" },
	{ FILES "workspace = none", "workspace = none" },
	{ FILES "workspace = ${cwd}/../w -> /testbed", "workspace = /w -> /testbed" },
	{ FILES "read = data/", "read = /conf/data" },
	{ FILES "read = ~/a, $HOME/b", "read = /home/me/a\nread = /home/me/b" },
	{ FILES "read = \"/a, b ;c\" -> '/d e' ; why", "read = \"/a, b ;c\" -> \"/d e\"" },
	{ FILES "read = /it's", "read = \"/it's\"" },
	{ FILES "read = /a\nwrite = /a", "workspace = default:/project\nwrite = /a" },
	{ FILES "hide = ./.env, #notes", "hide = .env" },
	{ FILES "read\u00a0=\u00a0/a\u00a0b\u00a0->\u00a0/c\u00a0;\u00a0why",
	  "read = \"/a\\xc2\\xa0b\" -> /c" },
	{ "[env]\nset = A\u00a0=\u00a0b,\u202fc", "set = \"A=b,\\xe2\\x80\\xafc\"" },
	{ "[limits]\ncpu\u00a0time = 30\u202fmin", "cpu_time = 30m" },
	{ "[monitor]\ncommand = a\u00a0'b\u00a0c'", "command = \"a 'b\\xc2\\xa0c'\"" },
	{ FILES "hide = #notes#", "hide = \"#notes#\"" },
	{ ENV "set = A = b, c", "set = \"A=b, c\"" },
	{ ENV "set = A=\" b \"", "set = \"A= b \"" },
	{ ENV "set = T=fix #12", "set = \"T=fix #12\"" },
	{ ENV "set = A=1\nset = A=${cwd}/b", "[env]\nset = A=/project/b" },
	{ ENV "set = A='$B'", "set = \"A=$B\"" },
	{ NET "allow = [\"b.test\", \"a.test\"]", "allow = a.test\nallow = b.test" },
	{ NET "allow = a.test\nallow = []\nallow = b.test", "[network]\nallow = b.test" },
	{ NET "deny = [::1], [::2]\ndeny = [::3]", "deny = ::1\ndeny = ::2\ndeny = ::3" },
	{ FILES "hide = [.env, \"my keys\"]", "hide = .env\nhide = \"my keys\"" },
	{ FILES "hide = '[id]'", "hide = \"[id]\"" },
	{ ENV "set = A=", "set = A=" },
	{ "[sandbox]\nseccomp = my.profile", "seccomp = /conf/my.profile" },
	{ "[policy]\nname = \"a\\tb\\xff\"", "name = \"a\\x09b\\xff\"" },
};

static void reads_what_the_author_meant(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(readings); i++) {
		AUTO_POLICY struct policy *p = must_read(readings[i].text);
		AUTO_FREE char *text = policy_format(p);
		AUTO_FREE char *line = xasprintf("\n%s\n", readings[i].line);

		if (!strstr(text, line))
			fail_msg("%s\nreads as:\n%s", readings[i].text, text);
	}
}

static const struct {
	const char *text, *error;
} mistakes[] = {
	{ NET "\nalow = a", "p.ini:3: unknown key \"alow\" in [network]; did you mean \"allow\"?" },
	{ "[netwrok]", "p.ini:1: unknown section [netwrok]; did you mean [network]?" },
	{ "[network", "p.ini:1: the section name lacks" },
	{ "[network] allow = a.test", "p.ini:1: text follows" },
	{ "allow = a.test", "p.ini:1: \"allow\" belongs in the [network] section" },
	{ NET "allow a.test\ndeny = b.test", "p.ini:2: expected KEY = VALUE" },
	{ NET "allow = a.test\n  b.test:443",
	  "p.ini:3: expected KEY = VALUE or [SECTION]; a value" },
	{ NET "allow = a.test b.test", "p.ini:2: allow: \"a.test b.test\" is not one destination" },
	{ NET "allow = https://a.test/simple", "not a path; write a.test" },
	{ NET "allow = https://me:made-up@a.test", "no user or password" },
	{ NET "allow = a.test:0", "is not a port" },
	{ NET "allow = a.test:65536", "is not a port" },
	{ NET "allow = a.test:80,8080", "each port needs its host" },
	{ NET "allow = a*.test", "* stands alone" },
	{ NET "allow = .a.test", "write *.DOMAIN" },
	{ NET "allow = b\u00fccher.test", "xn--" },
	{ NET "allow = 010.0.0.1", "without leading zeros" },
	{ NET "allow = 0x7f000001", "is not a host" },
	{ NET "allow = 10.1.2.3/8", "write 10.0.0.0/8" },
	{ NET "allow = 10.0.0.0/33", "prefix length" },
	{ NET "private = a.test", "not an address or a range" },
	{ NET "map = a.test", "expected DEST -> HOST" },
	{ NET "map = a.test -> *.b.test", "one name or one address" },
	{ NET "map = a.test:1-3 -> b.test:1-4", "differ in length" },
	{ NET "map = a.test -> b.test\nmap = a.test:443 -> c.test", "shares a port" },
	{ NET "resolver = dns.test", "not ADDRESS" },
	{ LIMITS "wall = 0", "write none" },
	{ LIMITS "wall =", "a value is needed" },
	{ LIMITS "wall = -1", "not a duration" },
	{ LIMITS "wall = 1,5h", "not a duration" },
	{ LIMITS "wall = 1:30", "not a duration" },
	{ LIMITS "wall = 1h30", "not a duration" },
	{ LIMITS "wall = 99999999999999999999999d", "more than 36500 days" },
	{ LIMITS "grace = none", "not a duration" },
	{ LIMITS "denials = 1.5", "not a whole number" },
	{ FILES "read = \"/a", "not closed" },
	{ FILES "read = /a -> b", "must start with /" },
	{ FILES "read = ~other/a", "cannot expand" },
	{ FILES "read = ${pwd}", "unknown ${pwd}" },
	{ FILES "read = /caf\xe9", "p.ini:2: this is not UTF-8" },
	{ FILES "cache = \"optional:~/a, optional:~/b\"", "seems to be a list" },
	{ FILES "hide = optional:\".env, .netrc\"", "seems to be a list" },
	{ FILES "hide = *.pem", "is a pattern" },
	{ FILES "hide = ../a", "not below the workspace" },
	{ FILES "mode = fast", "is not auto, overlay or copy" },
	{ FILES "hide = .env .netrc", "one path or several" },
	{ NET "deny = all", "write * for every host" },
	{ ENV "set = PATH=/opt/bin:$PATH", "only ${cwd} and a leading ~/ expand" },
	{ ENV "pass = A=1", "pass takes names" },
	{ ENV "set = A", "expected NAME=VALUE" },
};

static void names_the_line_and_the_cause(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(mistakes); i++) {
		AUTO_POLICY struct policy *p = NULL;
		struct error err = { "accepted" };

		if (read_bytes(mistakes[i].text, strlen(mistakes[i].text), &p, &err) == 0 ||
		    strncmp(err.text, "p.ini:", 6) != 0 || !strstr(err.text, mistakes[i].error))
			fail_msg("%s\ngives: %s", mistakes[i].text, err.text);
	}
}

static void refuses_each_key_that_is_not_implemented(void **state)
{
	for (const struct section *const *s = policy_sections; *s; s++) {
		for (const struct key *key = (*s)->keys; key && key->name; key++) {
			AUTO_FREE char *text = xasprintf("[%s]\n%s = 1", (*s)->name, key->name);
			struct policy *p;
			struct error err;

			if (!key->type && !(*s)->entry_size)
				assert_int_equal(read_bytes(text, strlen(text), &p, &err),
						 -ENOTSUP);
		}
	}
}

static void reads_utf16_and_refuses_binary(void **state)
{
	static const char wide[] = "\xff\xfe[\0e\0n\0v\0]\0\r\0\n\0p\0a\0s\0s\0=\0A\0";
	static const char nul[] = NET "allow = a.test\0\ndeny = a.test";
	AUTO_POLICY struct policy *p = NULL;
	struct error err;

	assert_int_equal(read_bytes(nul, sizeof(nul) - 1, &p, &err), -EILSEQ);
	assert_int_equal(read_bytes(wide, sizeof(wide) - 2, &p, &err), -EILSEQ);
	assert_int_equal(read_bytes(wide, sizeof(wide) - 1, &p, &err), 0);
	assert_true(p && strv_contains(&p->env.pass, "A"));
}

static void sizes_are_powers_of_1024(void **state)
{
	static const char *const cases[][2] = {
		{ "4GiB", "4G" },   { "4 gb", "4G" },	{ "1.5G", "1536M" }, { "512Mi", "512M" },
		{ "1000", "1000" }, { "2048 B", "2K" }, { "None", "none" },  { "8192T", "8192T" },
		{ "8193T", NULL },  { "0", NULL },	{ "1.5", NULL },     { "1,5G", NULL },
		{ "G", NULL },	    { "4GG", NULL },	{ "-1", NULL },
	};
	const struct key key = { .name = "size", .type = &type_size };

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_STRV struct strv shown = { 0 };
		uint64_t bytes;
		int r = key_apply(&key, &bytes, cases[i][0], &(struct source){ 0 }, NULL);

		assert_int_equal(r == 0, cases[i][1] != NULL);
		if (r < 0)
			continue;
		key_format(&key, &bytes, &shown);
		assert_string_equal(shown.v[0], cases[i][1]);
	}
}

static void long_lines_are_whole(void **state)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_POLICY struct policy *p = NULL;

	buf_printf(&text, NET ";%0500d allow = comment.test\n%500sallow = ", 0, "");
	for (int i = 0; i < 5000; i++)
		buf_printf(&text, "host%d.test, ", i);
	p = must_read(text.data);
	assert_int_equal(p->network.allow.n, 5000);
}

static void assert_round_trip(const struct policy *p)
{
	AUTO_FREE char *text = policy_format(p);
	AUTO_FREE char *again = NULL;
	AUTO_POLICY struct policy *copy = NULL;
	char hash[POLICY_HASH_MAX], copy_hash[POLICY_HASH_MAX];
	struct error err;

	if (policy_from_text(text, strlen(text), &copy, &err) < 0)
		fail_msg("%s\nin:\n%s", err.text, text);
	again = policy_format(copy);
	assert_string_equal(again, text);
	policy_egress_hash(p, hash);
	policy_egress_hash(copy, copy_hash);
	assert_string_equal(copy_hash, hash);
}

/* Each text above, cut at every length, is refused or survives being printed and read again. */
static void cut_everywhere(const char *text)
{
	for (size_t len = 0; len <= strlen(text); len++) {
		AUTO_POLICY struct policy *p = NULL;
		struct error err;

		if (read_bytes(text, len, &p, &err) == 0)
			assert_round_trip(p);
	}
}

static void format_and_from_text_are_inverses(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(readings); i++)
		cut_everywhere(readings[i].text);
	for (size_t i = 0; i < ARRAY_LEN(mistakes); i++)
		cut_everywhere(mistakes[i].text);
}

/* A directory's name is the agent's to choose, and must not become a second key or mount. */
static void any_directory_name_survives(void **state)
{
	static const char *const names[] = {
		"/a\n[network]\nallow = *",
		"/a -> /etc",
		"/a->b",
		"/a, /etc",
		"/a ; b",
		"/a\"b\\",
		"/${env:HOME}",
		"/a ",
		"/\xff\u00a0\u201c",
		"/a'b -> 'c",
	};

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		AUTO_POLICY struct policy *p =
			policy_new(&(struct policy_places){ .cwd = names[i] });
		AUTO_POLICY struct policy *copy = NULL;
		AUTO_FREE char *text = NULL;
		struct error err;

		assert_int_equal(policy_set(p, "files.read=.", &err), 0);
		assert_int_equal(policy_finish(p, &err), 0);
		text = policy_format(p);
		assert_int_equal(policy_from_text(text, strlen(text), &copy, &err), 0);
		assert_string_equal(copy->files.workspace.source, names[i]);
		assert_int_equal(copy->files.read.n, 1);
		assert_string_equal(copy->files.read.v[0].inside, names[i]);
		assert_int_equal(copy->network.allow.n, 0);
	}
}

static void only_named_variables_pass(void **state)
{
	char *caller[] = {
		"PATH=/bin", "TOKEN=made-up", "LC_ALL=C", "APP_A=1", "TZX=1", "B=0", NULL
	};
	const char *expected[] = { "HOME=/h", "PATH=/bin", "LC_ALL=C", "APP_A=1", "B=2" };
	AUTO_POLICY struct policy *p = must_read(ENV "pass = TZ, APP_*, B\nset = B=2");
	AUTO_STRV struct strv env = { 0 };

	strv_push(&env, "HOME=/h");
	policy_env_apply(&p->env, caller, &env);
	assert_int_equal(env.n, ARRAY_LEN(expected));
	for (size_t i = 0; i < ARRAY_LEN(expected); i++)
		assert_true(strv_contains(&env, expected[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_what_the_author_meant),
		cmocka_unit_test(names_the_line_and_the_cause),
		cmocka_unit_test(refuses_each_key_that_is_not_implemented),
		cmocka_unit_test(reads_utf16_and_refuses_binary),
		cmocka_unit_test(sizes_are_powers_of_1024),
		cmocka_unit_test(long_lines_are_whole),
		cmocka_unit_test(format_and_from_text_are_inverses),
		cmocka_unit_test(any_directory_name_survives),
		cmocka_unit_test(only_named_variables_pass),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
