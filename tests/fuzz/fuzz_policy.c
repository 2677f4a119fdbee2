/* Policy files. After a form feed comes a second file, which the first may extend. */
#include <iconv.h>

#include "policy/compare/compare.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static struct policy *load(const char *path)
{
	AUTO_POLICY struct policy *p =
		policy_new(&(struct policy_places){ .cwd = "/project", .home = "/home/me" });
	struct error err = { "" };

	if (policy_load(p, path, &err) == 0 && policy_finish(p, &err) == 0)
		return take_ptr(p);
	require(err.text[0]);
	return NULL;
}

/* The router gets its policy in this way, and `verify` its hash. */
static void require_same_when_reread(const struct policy *p)
{
	AUTO_FREE char *text = policy_format(p), *canonical = policy_canonical(p);
	AUTO_POLICY struct policy *again = fuzz_policy(text);
	AUTO_FREE char *retext = policy_format(again), *recanonical = policy_canonical(again);
	char hash[POLICY_HASH_MAX], rehash[POLICY_HASH_MAX];

	require_same_text(text, retext);
	require_same_text(canonical, recanonical);
	policy_egress_hash(p, hash);
	policy_egress_hash(again, rehash);
	require_same_text(hash, rehash);
}

/* If the second allows a connection that the first does not, `policy diff` says "wider";
 * and the reverse. */
static void require_changes_seen(const struct policy *first, const struct policy *second)
{
	static const char *const hosts[] = { "a.test",	 "b.a.test",	"c.b.a.test",
					     "10.0.0.1", "203.0.113.9", "2001:db8::1" };
	static const uint16_t ports[] = { 22, 80, 443, 8000 };
	AUTO_COMPARISON struct comparison c = policy_compare(first, second, NULL);

	for (size_t i = 0; i < ARRAY_LEN(hosts) * ARRAY_LEN(ports) * 2; i++) {
		const char *host = hosts[i / 2 / ARRAY_LEN(ports)];
		struct target t = { i % 2 ? PROTO_TCP : PROTO_UDP,
				    .port = ports[i / 2 % ARRAY_LEN(ports)] };
		struct verdict before, now;

		t.name = addr_parse(host, &t.addr) ? NULL : host;
		now = decide_connect(second, &t, NULL);
		before = decide_connect(first, &t, NULL);
		require(!now.allow || now.service || before.allow || c.relation & RELATION_WIDER);
		require(!before.allow || before.service || now.allow ||
			c.relation & RELATION_NARROWER);
	}
}

void fuzz(const char *data, size_t len)
{
	static iconv_t loaded; /* its module is not in the scratch root */
	const char *feed = memchr(data, '\f', len);
	AUTO_POLICY struct policy *first = NULL, *second = NULL;

	loaded = loaded ?: iconv_open("UTF-8", "UTF-16");
	scratch_enter();
	scratch_write("/in/a.ini", data, feed ? (size_t)(feed - data) : len);
	if (feed) {
		scratch_write("/in/b.ini", feed + 1, len - (size_t)(feed + 1 - data));
		second = load("/in/b.ini");
	}
	first = load("/in/a.ini");
	scratch_leave();
	if (first)
		require_same_when_reread(first);
	if (first && second)
		require_changes_seen(first, second);
}
