/* For random policies, whatever the verdicts allow is within what the class promises. */
#include <stdio.h>

#include "base/buf.h"
#include "policy/decide/boundary.h"
#include "policy/decide/decide.h"
#include "policy/decide/provider.h"
#include "tests/support/policy_helpers.h"

#define POLICIES 3000

/* A small world whose facts are written here, and so owe nothing to the code under test. */
enum owner { LISTED, STRANGER, MODEL_VENDOR };

static const struct place {
	const char *host;
	enum owner owner;
} world[] = {
	{ "a.test", LISTED },
	{ "x.lab.test", LISTED },
	{ "x.example.co.uk", LISTED },
	{ "203.0.113.7", LISTED },
	{ "10.1.2.3", LISTED },
	{ "2001:db8::1", LISTED },
	{ "64:ff9b::cb00:7107", LISTED },
	{ "stranger.test", STRANGER },
	{ "stranger.co.uk", STRANGER },
	{ "stranger.github.io", STRANGER },
	{ "stranger.s3.amazonaws.com", STRANGER },
	{ "stranger.xn--55qx5d.cn", STRANGER },
	{ "192.88.1.1", STRANGER },
	{ "64:ff9b::c058:101", STRANGER },
	{ "2002:c058:101::1", STRANGER },
	{ "2001:0:c058:101::1", STRANGER },
	{ "64:ff9b:1::c058:101", STRANGER },
	{ "2001:67c::1", STRANGER },
	{ "api.openai.com", MODEL_VENDOR },
	{ "eu.api.openai.com", MODEL_VENDOR },
	{ "acme.openai.azure.com", MODEL_VENDOR },
	{ "europe-west4-aiplatform.googleapis.com", MODEL_VENDOR },
	{ "bedrock-runtime.eu-west-1.amazonaws.com", MODEL_VENDOR },
	{ "api.business.githubcopilot.com", MODEL_VENDOR },
};

/* clang-format off */
#define PICK(...) pick((const char *const[]){ __VA_ARGS__ }, \
		       sizeof((const char *const[]){ __VA_ARGS__ }) / sizeof(char *))
#define ONE_HOST PICK("a.test", "x.lab.test", "203.0.113.7", "api.openai.com", "eu.api.openai.com", \
		      "acme.openai.azure.com", "bedrock-runtime.eu-west-1.amazonaws.com", \
		      "europe-west4-aiplatform.googleapis.com", "api.business.githubcopilot.com")
#define PATTERN PICK("*.lab.test", "*.example.co.uk", "203.0.113.0/24", "10.0.0.0/8", "[2001:db8::/64]", \
		     "[64:ff9b::cb00:7100/120]", "*.test", "*.co.uk", "*.github.io", "*.amazonaws.com", \
		     "*.xn--55qx5d.cn", "192.0.0.0/8", "0.0.0.0/0", "[64:ff9b::/96]", "[2002::/16]", \
		     "[2001::/32]", "[2001::/16]", "[64:ff9b:1::/48]", "[::/7]", "*.openai.com", \
		     "*.api.openai.com", "*.azure.com", "*.eu-west-1.amazonaws.com", "*.githubcopilot.com")
#define PORTS PICK("", "", "", ":443", ":8443", ":*", ":443-9000")
/* clang-format on */

static unsigned short seed[3] = { 1, 2, 3 };

static size_t below(size_t n)
{
	return (size_t)nrand48(seed) % n;
}

static const char *pick(const char *const *words, size_t n)
{
	return words[below(n)];
}

static void add_service(struct buf *text, size_t number)
{
	buf_printf(text, "[service s%zu]\nhost = %s%s\nkind = %s\n", number,
		   below(4) ? ONE_HOST : PATTERN, PORTS,
		   PICK("http", "openai", "openai", "gemini"));
	if (!below(3))
		buf_printf(text, "upstream = https://%s\n", ONE_HOST);
	if (!below(3))
		buf_printf(
			text, "allow = %s %s\n", PICK("POST", "POST", "PUT", "*"),
			PICK("/**", "/v1/chat/completions", "/x:generateContent", "/v1/batches"));
}

static void add_rule(struct buf *text)
{
	const char *key = PICK("allow", "allow", "deny", "tripwire", "map");

	buf_printf(text, "[network]\n%s = %s%s", key,
		   below(2)  ? ONE_HOST :
		   below(20) ? PATTERN :
			       "*",
		   PORTS);
	if (strcmp(key, "map") == 0)
		buf_printf(text, " -> %s", ONE_HOST);
	buf_add_str(text, "\n");
}

static bool is_vendor(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_LEN(world); i++)
		if (strcmp(world[i].host, name) == 0)
			return world[i].owner == MODEL_VENDOR;
	return false;
}

/* The guard reads its own routes, and lets another through if an `allow` names it in full. */
static bool passes_unread(const struct service *service)
{
	for (size_t i = 0; i < service->allow.n; i++) {
		const struct route *r = &service->allow.v[i];
		struct route_match match =
			provider_route(provider_of(service->kind), r->method ?: "PUT", r->strict);

		free(match.name);
		if (!strchr(r->strict, '*') && !match.route)
			return true;
	}
	return false;
}

/* The tightest class that is true of a policy which gives this verdict. */
static enum boundary_class truth_of(const struct place *place, const struct verdict *v)
{
	bool redirected =
		strcmp(v->reason, REASON_MAPPED) == 0 || (v->service && v->service->upstream.url);

	if (!v->allow)
		return CLASS_OFFLINE;
	if (place->owner == STRANGER && !redirected)
		return CLASS_OPEN;
	if (v->service && v->service->kind != SERVICE_HTTP)
		return passes_unread(v->service) ? CLASS_OPEN : CLASS_MODEL_ONLY;
	return is_vendor(v->upstream.name) ? CLASS_OPEN : CLASS_SCOPED;
}

static void check_policy(const struct policy *p, enum boundary_class class, const char *text)
{
	static const uint16_t ports[] = { 80, 443, 8443, 9000 };

	for (const struct place *place = world; place < world + ARRAY_LEN(world); place++) {
		struct target t = { .proto = PROTO_TCP };

		if (!addr_parse(place->host, &t.addr))
			t.name = place->host;
		for (size_t i = 0; i < ARRAY_LEN(ports); i++) {
			struct verdict v;

			t.port = ports[i];
			v = decide_connect(p, &t, NULL);
			if (class > truth_of(place, &v))
				fail_msg("%s, but %s port %u is allowed by '%s' in:\n%s",
					 boundary_classes[class], place->host, t.port, v.rule,
					 text);
		}
	}
}

static void the_class_is_never_tighter_than_the_verdicts(void **state)
{
	size_t seen[CLASS_OFFLINE + 1] = { 0 };

	for (size_t round = 0; round < POLICIES; round++) {
		AUTO_BOUNDARY struct boundary b = BOUNDARY_INIT;
		AUTO_POLICY struct policy *p = NULL;
		AUTO_BUF struct buf text = { 0 };
		struct error err;

		for (size_t n = below(4); n > 0; n--)
			add_rule(&text);
		for (size_t n = below(3); n > 0; n--)
			add_service(&text, n);
		if (read_bytes(buf_str(&text), text.len, &p, &err) < 0)
			continue; /* two maps or services share a port */
		boundary_see_policy(&b, p);
		check_policy(p, b.class, buf_str(&text));
		seen[b.class]++;
	}
	/* Calling every policy open would keep every promise. */
	for (size_t class = 0; class < ARRAY_LEN(seen); class ++)
		assert_true(seen[class] > POLICIES / 50);
}

static void what_is_listed_or_guarded_keeps_its_class(void **state)
{
	static const struct {
		const char *text;
		enum boundary_class class;
	} cases[] = {
		{ "allow = *.example.co.uk, *.me.github.io, *.pythonhosted.org", CLASS_SCOPED },
		{ "allow = 10.0.0.0/8, [fc00::/7], [::1], [64:ff9b::a00:0/104]", CLASS_SCOPED },
		{ "allow = 203.0.0.0/16, [64:ff9b::cb00:0/112], [2002:cb00:7107::/48]",
		  CLASS_SCOPED },
		{ "allow = login.azure.com, storage.googleapis.com, a.b.api.openai.com.test",
		  CLASS_SCOPED },
		{ "allow = *.openai.com\ndeny = api.openai.com, *.api.openai.com", CLASS_SCOPED },
		{ "allow = *.openai.com\ndeny = api.openai.com, eu.api.openai.com", CLASS_OPEN },
		{ "allow = udp://api.openai.com:443", CLASS_OPEN },
		{ "allow = ollama.com", CLASS_OPEN },
		{ "allow = aws-external-anthropic.us-east-1.api.aws", CLASS_OPEN },
		{ "allow = runtime.sagemaker-fips.us-east-1.amazonaws.com", CLASS_OPEN },
		{ "allow = bedrock-runtime.eusc-de-east-1.amazonaws.eu", CLASS_OPEN },
		{ "allow = 123.us-central1-456.prediction.vertexai.goog", CLASS_OPEN },
		{ "[service m]\nhost = 10.0.0.0/8\nkind = openai", CLASS_SCOPED },
		{ "publish = 8080 -> 80", CLASS_SCOPED },
		{ "widen = yes", CLASS_OPEN },
		{ "widen = yes\n[policy]\nexpect = model-only", CLASS_MODEL_ONLY },
		{ "[service m]\nhost = m.test\nkind = openai\nupstream = https://a.openai.azure.com",
		  CLASS_MODEL_ONLY },
		{ "[service m]\nhost = m.test\nkind = gemini\nallow = POST /v1/models/m:embedContent",
		  CLASS_MODEL_ONLY },
		{ "[service m]\nhost = m.test\nkind = openai\nmodels = sonar", CLASS_OPEN },
		{ "[service m]\nhost = m.test\nkind = openai\nadmit = tool:browse", CLASS_OPEN },
		{ "[service m]\nhost = m.test\nkind = openai\nadmit = top_z", CLASS_MODEL_ONLY },
		{ "[service m]\nhost = m.test\nkind = openai\nallow = PUT /v1/responses",
		  CLASS_OPEN },
		{ "[service s]\nhost = s.test\nheader = X-Api-Key: made-up", CLASS_OPEN },
		{ "[service s]\nhost = s.test\nheader = X-Api-Key: made-up\n[policy]\nharmless = X-Api-Key",
		  CLASS_SCOPED },
		{ "[service s]\nhost = s.test\nheader = X-Api-Key: {secret}\nsecret = env:K\nheader = Accept: a/b",
		  CLASS_SCOPED },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_BOUNDARY struct boundary b = BOUNDARY_INIT;
		AUTO_FREE char *text = xasprintf("[network]\n%s\n", cases[i].text);
		AUTO_POLICY struct policy *p = must_read(text);

		boundary_see_policy(&b, p);
		if (b.class != cases[i].class)
			fail_msg("%s is %s", cases[i].text, boundary_classes[b.class]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_class_is_never_tighter_than_the_verdicts),
		cmocka_unit_test(what_is_listed_or_guarded_keeps_its_class),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
