/* policy_compare(): worked examples, and seeded random policies against the verdicts themselves. */
#include "base/text.h"
#include "policy/compare/compare.h"
#include "tests/support/policy_helpers.h"

#define NET "[network]\n"
#define API "[service api]\nhost = api.test\n"
#define MCP API "kind = mcp\n"
#define MODEL API "kind = openai\n"
#define PAIRS 1500
#define REQUESTS 400

static const struct example {
	const char *first, *second, *relation, *witness;
} examples[] = {
	{ NET "allow = a.test", NET "allow = a.test:443, a.test:80", "same", NULL },
	{ NET "allow = *.test", NET "allow = *.test, a.test", "same", NULL },
	{ NET "allow = a.test", NET "allow = *.test", "wider", "any.test:80" },
	{ NET "allow = *", NET "allow = *\ndeny = a.test", "narrower", "a.test:80" },
	{ NET "allow = a.test", NET "allow = b.test", "both", NULL },
	{ "", NET "widen = yes", "wider", "network.widen = yes" },
	{ "", NET "widen = no", "same", NULL },
	{ NET "tripwire = a.test", "", "wider", NULL },
	{ "", API "allow = GET /**", "wider", "api.test:80" },
	{ NET "allow = api.test", API "allow = GET /**", "narrower", NULL },
	{ NET "allow = api.test", API "allow = GET /**\nsecret = env:T", "both", NULL },
	{ API "allow = GET /a/**", "[service b]\nhost = api.test\nallow = GET /a/**, HEAD /a/b",
	  "same", NULL },
	{ API "allow = GET /a/*", API "allow = GET /a/**", "wider", "GET api.test/a/any/any" },
	{ API "allow = GET /a", API "allow = * /a", "wider", "POST api.test/a" },
	{ API "allow = * /a", API "allow = * /a, WEBSOCKET /a", "wider", "WEBSOCKET api.test/a" },
	{ API "allow = GET /a/**\ndeny = /*/key*", API "allow = GET /a/**", "wider",
	  "GET api.test/a/keyany" },
	{ API "allow = GET /a/**\ndeny = /b/**", API "allow = GET /a/**", "same", NULL },
	{ API "allow = GET /A/*\ndeny = /a/b", API "allow = GET /A/*", "wider", NULL },
	{ API "secret = env:A", API "secret = file:/b", "same", NULL },
	{ API, API "secret = env:A", "wider", NULL },
	{ API, API "client_auth = pass", "wider", NULL },
	{ API "upstream = http://b.test/v1", API "upstream = http://b.test", "both", NULL },
	{ API "upstream = http://b.test:443", API "upstream = https://b.test", "both", NULL },
	{ API "kind = openai", API "allow = * /**", "wider", NULL },
	{ API "kind = openai", API "kind = gemini", "both", NULL },
	{ MODEL "models = gpt-*", MODEL "models = gpt-5*, gpt-4o", "narrower", NULL },
	{ MODEL "models = gpt-*", MODEL, "wider", "a call of the model * at api.test" },
	{ MODEL "models = *", MODEL, "same", NULL },
	{ MODEL "allow = POST /**", MODEL "allow = POST /**, POST /v1/batches", "wider", NULL },
	{ MODEL, MODEL "hosted = web", "wider", NULL },
	{ MODEL, MODEL "admit = extra", "wider", NULL },
	{ MODEL, MODEL "on_violation = strip", "wider", NULL },
	{ MODEL "tokens = 10", MODEL "tokens = 11", "wider", NULL },
	{ MODEL, MODEL "tokens = 11", "narrower", NULL },
	{ MCP "tool = read path=/a/**", MCP "tool = read path=/a/b/*", "narrower", NULL },
	{ MCP "tool = read path=/a/**", MCP "tool = read", "wider", "the tool read at api.test" },
	{ MCP "tool = get_*", MCP "tool = get_*\ntool = get_a b=c", "same", NULL },
	{ MCP, MCP "resource = file:///**", "wider", NULL },
	{ MCP, MCP "allow = /other", "both", NULL },
};

static void test_examples(void **state)
{
	for (const struct example *e = examples; e < examples + ARRAY_LEN(examples); e++) {
		AUTO_POLICY struct policy *a = must_read(e->first), *b = must_read(e->second);
		AUTO_COMPARISON struct comparison c = policy_compare(a, b, NULL);
		AUTO_COMPARISON struct comparison back = policy_compare(b, a, NULL);

		if (strcmp(relation_name(c.relation), e->relation) != 0)
			fail_msg("%s:\n%s\n--\n%s", relation_name(c.relation), e->first, e->second);
		if (e->witness)
			assert_string_equal(c.v[0].witness, e->witness);
		assert_int_equal(back.relation,
				 (c.relation >> 1 | c.relation << 1) & RELATION_BOTH);
	}
}

static uint64_t seed = 7;

static unsigned below(size_t n)
{
	seed = seed * 6364136223846793005U + 1442695040888963407U;
	return (unsigned)((seed >> 33) % n);
}

#define PICK(...)                                                                                  \
	({                                                                                         \
		static const char *const choices[] = { __VA_ARGS__ };                              \
		choices[below(ARRAY_LEN(choices))];                                                \
	})

static char *random_network_line(void)
{
	const char *host = PICK("a.test", "b.a.test", "*.test", "*.a.test", "*", "api.test",
				"203.0.113.0/24", "203.0.113.8", "10.0.0.0/8", "10.1.0.0/16");
	const char *ports = PICK("", "", ":*", ":80", ":443", ":80-90", ":85-500");
	const char *key = PICK("allow", "allow", "allow", "deny", "tripwire");

	if (below(8) == 0)
		return xasprintf(NET "map = %s:%s -> 127.0.0.1:9\n", PICK("a.test", "b.a.test"),
				 PICK("80", "85"));
	if (below(10) == 0)
		return xasprintf(NET "private = %s\n", PICK("10.0.0.0/8", "10.1.2.0/24"));
	return xasprintf(NET "%s = %s%s%s\n", key, below(8) ? "" : "udp://", host, ports);
}

static char *random_route_line(void)
{
	struct buf line = { 0 };

	buf_printf(&line, API "%s = %s ", PICK("allow", "allow", "deny"),
		   PICK("GET", "GET", "POST", "HEAD", "*", "*", "WEBSOCKET", "DELETE"));
	for (unsigned n = 1 + below(3); n > 0; n--)
		buf_printf(&line, "/%s",
			   PICK("a", "b", "A", "*", "**", "**", "a*", "*b", "a*b", ""));
	buf_add_char(&line, '\n');
	return buf_take(&line);
}

static char *random_tool_line(void)
{
	return xasprintf("[service tools]\nhost = mcp.test\nkind = mcp\ntool = %s %s %s\n",
			 PICK("get", "get_a", "get*", "*a", "*"),
			 PICK("", "p=/a/**", "p=/a/*", "p=/**", "p=/a/b", "p=*", "p=a*", "p=*b"),
			 PICK("", "", "", "q=a", "q=*"));
}

/* The two share most of their lines, or nearly every answer would be "both". */
static bool random_pair(struct policy *policy[static 2], struct buf text[static 2])
{
	static char *(*const makers[])(void) = { random_network_line, random_route_line,
						 random_tool_line };
	unsigned focus = below(ARRAY_LEN(makers));
	struct error err;

	for (unsigned n = 2 + below(7); n > 0; n--) {
		AUTO_FREE char *line = makers[below(4) ? focus : below(ARRAY_LEN(makers))]();
		unsigned left_out = below(8);

		for (unsigned i = 0; i < 2; i++)
			if (left_out != i)
				buf_add_str(&text[i], line);
	}
	return read_bytes(buf_str(&text[0]), text[0].len, &policy[0], &err) == 0 &&
	       read_bytes(buf_str(&text[1]), text[1].len, &policy[1], &err) == 0;
}

struct request {
	struct target target;
	struct addr answer;
	const char *method, *tool;
	struct url_path path;
	char *arguments;
};

static void random_request(struct request *q)
{
	static const uint16_t ports[] = { 1, 80, 80, 80, 81, 85, 90, 91, 443, 443, 500, 501 };
	AUTO_BUF struct buf path = { 0 };

	q->target = (struct target){ .proto = below(8) ? PROTO_TCP : PROTO_UDP,
				     .port = ports[below(ARRAY_LEN(ports))] };
	assert_true(addr_parse(PICK("203.0.113.8", "203.0.113.9", "198.51.100.1", "10.1.2.3",
				    "10.1.9.9", "10.9.9.9", "64:ff9b::10.1.2.3"),
			       &q->answer));
	if (below(6))
		q->target.name = PICK("api.test", "api.test", "api.test", "mcp.test", "mcp.test",
				      "a.test", "b.a.test", "c.a.test", "c.test", "d.example");
	else
		q->target.addr = q->answer;
	q->method = PICK("GET", "GET", "POST", "HEAD", "WEBSOCKET", "DELETE", "PUT");
	for (unsigned n = 1 + below(4); n > 0; n--)
		buf_printf(&path, "/%s",
			   PICK("a", "a", "b", "b", "A", "ab", "axb", "c", "", "a;b", "a%2Fb"));
	assert_null(url_path_parse(&q->path, path.data, path.len));
	q->tool = PICK("get", "get_a", "get_b", "a", "put");
	free(q->arguments);
	q->arguments =
		xasprintf("{\"%s\":\"%s\",\"q\":\"%s\"}", PICK("p", "p", "p", "r"),
			  PICK("/a/b", "/a/c", "/a/b/c", "/c", "ab", "b", "/a/../b", "a/../b"),
			  PICK("a", "b"));
}

/* The router's own steps, in its order. */
static bool allows(const struct policy *p, const struct request *q)
{
	struct verdict v = decide_connect(p, &q->target, NULL);
	AUTO_JDOC struct jdoc arguments = { 0 };

	if (!v.allow || (q->target.name && !decide_lookup(p, q->target.name).allow) ||
	    (v.upstream.name && !decide_resolved(p, &v.upstream, &q->answer, NULL).allow))
		return false;
	if (!v.service)
		return true;
	if (!decide_request(v.service, q->method, &q->path).allow)
		return false;
	assert_int_equal(jdoc_parse(q->arguments, strlen(q->arguments), &arguments, NULL), 0);
	return v.service->kind != SERVICE_MCP ||
	       mcp_find_call(&v.service->mcp.tools, q->tool, arguments.root);
}

static void test_no_request_contradicts_the_answer(void **state)
{
	unsigned answers[4] = { 0 }, shown = 0;
	struct request q = { 0 };

	for (unsigned pair = 0; pair < PAIRS; pair++) {
		struct policy *policy[2] = { 0 };
		struct buf text[2] = { 0 };
		bool valid = random_pair(policy, text);
		AUTO_COMPARISON struct comparison c = { 0 };
		enum relation seen = RELATION_SAME;

		if (valid)
			c = policy_compare(policy[0], policy[1], NULL);
		for (unsigned i = 0; valid && i < REQUESTS; i++) {
			random_request(&q);

			bool first = allows(policy[0], &q), second = allows(policy[1], &q);
			if (first != second)
				seen |= second ? RELATION_WIDER : RELATION_NARROWER;
			if (seen & ~c.relation)
				fail_msg("\"%s\" misses %s %s:%u%s %s%s in\n%s--\n%s",
					 relation_name(c.relation), q.method,
					 q.target.name ?: "address", q.target.port,
					 q.path.sent.data, q.tool, q.arguments, buf_str(&text[0]),
					 buf_str(&text[1]));
		}
		answers[c.relation] += valid;
		shown += seen != RELATION_SAME;
		for (int i = 0; i < 2; i++) {
			policy_free(policy[i]);
			buf_free(&text[i]);
		}
	}
	url_path_free(&q.path);
	free(q.arguments);

	/* Neither a comparison that always says "both" nor requests that hit nothing may pass. */
	for (enum relation r = RELATION_SAME; r < RELATION_BOTH; r++)
		assert_in_range(answers[r], PAIRS / 10, PAIRS);
	assert_in_range(shown, PAIRS / 5, PAIRS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_examples),
		cmocka_unit_test(test_no_request_contradicts_the_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
