#include "gateway/mcp/mcp_message.h"
#include "policy/decide/service.h"
#include "tests/support/policy_helpers.h"

#define HEAD "[service tools]\nhost = mcp.test\nkind = mcp\n"
#define SCOPE(p) (&(struct mcp_scope){ &(p)->services.v[0]->mcp, &(struct issued){ 0 } })

static const char rules[] = HEAD "tool = search\n"
				 "tool = read_file path=/docs/**\n"
				 "tool = issue repo=acme/* options.draft=true\n"
				 "tool = say text=\"good day\"\n"
				 "resource = file:///docs/**\n"
				 "prompt = summarise\n"
				 "method = tasks/*\n";

/* The tests write JSON with single quotes. */
static char *parse(const char *text, struct jdoc *doc)
{
	char *json = xstrdup(text);
	struct error err;

	for (char *quote = json; (quote = strchr(quote, '\''));)
		*quote = '"';
	if (jdoc_parse(json, strlen(json), doc, &err) < 0)
		fail_msg("%s in %s", err.text, json);
	return json;
}

static void expect(const struct policy *p, const char *message, const char *reason)
{
	AUTO_JDOC struct jdoc doc = { 0 };
	AUTO_FREE char *json = parse(message, &doc);
	struct mcp_call call;

	mcp_judge(SCOPE(p), doc.root, &call);
	if (strcmp(call.verdict.reason, reason) != 0)
		fail_msg("%s, not %s, for %s", call.verdict.reason, reason, json);
	assert_int_equal(call.verdict.allow, strcmp(reason, REASON_ALLOWED) == 0);
	mcp_call_free(&call);
}

static void patterns_are_not_fooled_by_dot_segments(void **state)
{
	static const struct {
		const char *pattern, *value;
		bool matches;
	} rows[] = {
		{ "/docs/**", "/docs/a/b.md", true },
		{ "/docs/**", "/docs/a..b/.hidden", true },
		{ "/docs/**", "/docs/100%.md", true },
		{ "/docs/**", "/docs2/a", false },
		{ "/docs/**", "docs/a", false },
		{ "/docs/**", "/docs/../etc/passwd", false },
		{ "/docs/**", "/docs/a/..", false },
		{ "/docs/**", "/docs/%2e%2E/etc", false },
		{ "/docs/**", "/docs/%252e%252e/etc", false },
		{ "/docs/**", "/docs/..%2fetc", false },
		{ "/docs/**", "/docs/..\\etc", false },
		{ "/docs/**", "/docs/.\t./etc", false },
		{ "/docs/**", "/docs/..;/etc", false },
		{ "acme/*", "acme/site", true },
		{ "acme/*", "acme/site/x", false },
		{ "acme/*", "acme/a%2fb", false },
		{ "*.md", "a/b.md", true },
		{ "*.md", "../b.md", false },
		{ "https://*.test/**", "https://a.test/x?q=1", true },
		{ "https://*.test/**", "https://other.example#.test/x", false },
		{ "a", "A", false },
		{ "*", "../anything", true },
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++)
		if (mcp_pattern_matches(rows[i].pattern, rows[i].value) != rows[i].matches)
			fail_msg("%s against %s", rows[i].value, rows[i].pattern);
}

static void judges_calls(void **state)
{
	static const char *const rows[][3] = {
		{ "tools/call", "{'name':'search'}", REASON_ALLOWED },
		{ "tools/call", "{'name':'s\\u0065arch'}", REASON_ALLOWED },
		{ "tools/call", "{'name':'Search'}", REASON_NOT_ALLOWED },
		{ "tools/call", "{'name':'search\\u0000x'}", "malformed" },
		{ "tools/call", "{'name':'search','Name':'erase'}", "malformed" },
		{ "tools/call", "['search']", "malformed" },
		{ "prompts/get", "{'name':'summarise'}", REASON_ALLOWED },
		{ "prompts/get", "{'name':'search'}", REASON_NOT_ALLOWED },
		{ "resources/read", "{'uri':'file:///docs/a'}", REASON_ALLOWED },
		{ "resources/read", "{'uri':'file:///docs/../a'}", REASON_NOT_ALLOWED },
		{ "resources/subscribe", "{'uri':'file:///a'}", REASON_NOT_ALLOWED },
		{ "completion/complete", "{'ref':{'type':'ref/prompt','name':'summarise'}}",
		  REASON_ALLOWED },
		{ "completion/complete", "{'ref':{'type':'ref/resource','uri':'file:///a'}}",
		  REASON_NOT_ALLOWED },
		{ "subscriptions/listen",
		  "{'notifications':{'resourceSubscriptions':['file:///docs/a']}}",
		  REASON_ALLOWED },
		{ "subscriptions/listen",
		  "{'notifications':{'resourceSubscriptions':['file:///docs/a','file:///a']}}",
		  REASON_NOT_ALLOWED },
		{ "tasks/get", "{}", REASON_ALLOWED },
		{ "admin/reset", "{}", REASON_NOT_ALLOWED },
		{ "Tools/call", "{'name':'search'}", REASON_NOT_ALLOWED },
	};
	AUTO_POLICY struct policy *p = must_read(rules);

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO_FREE char *message =
			xasprintf("{'jsonrpc':'2.0','id':1,'method':'%s','params':%s}", rows[i][0],
				  rows[i][1]);

		expect(p, message, rows[i][2]);
	}
}

static void judges_arguments(void **state)
{
	static const struct {
		const char *tool, *arguments;
		bool allowed;
	} rows[] = {
		{ "read_file", "{'path':'/docs/a','lines':3}", true },
		{ "read_file", "{'path':['/docs/a','/docs/b']}", true },
		{ "read_file", "{'path':['/docs/a','/b']}", false },
		{ "read_file", "{'path':[]}", false },
		{ "read_file", "{'path':null}", false },
		{ "read_file", "{'path':{'x':'/docs/a'}}", false },
		{ "read_file", "{'path':'/docs/\\u002e\\u002e/a'}", false },
		{ "read_file", "{'path':'/docs/a','PATH':'/b'}", false },
		{ "read_file", "{}", false },
		{ "read_file", "null", false },
		{ "issue", "{'repo':'acme/site','options':{'draft':true}}", true },
		{ "issue", "{'repo':'acme/site','options':{'draft':false}}", false },
		{ "issue", "{'repo':'acme/site','options':{'draft':true},'option\\u017f':1}",
		  false },
		{ "issue", "{'repo':'other/site','options':{'draft':true}}", false },
		{ "say", "{'text':'good day'}", true },
	};
	AUTO_POLICY struct policy *p = must_read(rules);

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO_FREE char *message = xasprintf("{'jsonrpc':'2.0','id':1,'method':'tools/call',"
						    "'params':{'name':'%s','arguments':%s}}",
						    rows[i].tool, rows[i].arguments);

		expect(p, message, rows[i].allowed ? REASON_ALLOWED : "arguments");
	}
}

static void judges_envelopes(void **state)
{
	AUTO_POLICY struct policy *p = must_read(HEAD "method = *\n");

	expect(p, "{'jsonrpc':'2.0','id':1,'result':{}}", REASON_ALLOWED);
	expect(p, "{'jsonrpc':'2.0','method':'anything'}", REASON_ALLOWED);
	expect(p, "{'jsonrpc':'2.0','method':'tools/call','params':{'name':'x'}}",
	       REASON_NOT_ALLOWED);
	expect(p, "[{'jsonrpc':'2.0','method':'ping'}]", "malformed");
	expect(p, "{'jsonrpc':'2.0','id':1,'result':{},'Method':'tools/call'}", "malformed");
	expect(p, "{'jsonrpc':'2.0','id':1}", "malformed");
	expect(p, "{'jsonrpc':'2.0','method':7}", "malformed");
	expect(p, "{'method':'ping'}", "malformed");
}

static void lists_show_only_what_is_allowed(void **state)
{
	AUTO_POLICY struct policy *p = must_read(rules);
	AUTO_JDOC struct jdoc doc = { 0 };
	AUTO_BUF struct buf out = { 0 };
	AUTO_FREE char *json = parse(
		"{'result':{'cacheScope':'public','tools':[{'name':'erase'},{'name':'search'},"
		"7,{'name':'read_file','n':1.50}]}}",
		&doc);

	assert_non_null(strstr(json, "erase"));
	assert_true(mcp_filter(SCOPE(p), &doc));
	jdoc_write(&doc, doc.root, &out);
	assert_null(strstr(buf_str(&out), "public"));
	assert_non_null(strstr(buf_str(&out), "\"cacheScope\":\"private\""));
	assert_non_null(
		strstr(buf_str(&out),
		       "\"tools\":[{\"name\":\"search\"},{\"name\":\"read_file\",\"n\":1.50}]"));
}

static void rules_survive_printing(void **state)
{
	AUTO_POLICY struct policy *p = must_read(rules);
	AUTO_FREE char *text = policy_format(p);
	AUTO_POLICY struct policy *again = must_read(text);
	const struct mcp_rules *a = &p->services.v[0]->mcp.tools;
	const struct mcp_rules *b = &again->services.v[0]->mcp.tools;

	assert_int_equal(b->n, 4);
	for (size_t i = 0; i < b->n; i++)
		assert_string_equal(a->v[i].text, b->v[i].text);
}

static void refuses_rules_that_would_be_misread(void **state)
{
	static const char *const rows[][2] = {
		{ HEAD "tool = search, read_file", "a line of its own" },
		{ HEAD "tool = search read_file", "a line of its own" },
		{ HEAD "tool = path=/docs/**", "name comes before" },
		{ HEAD "tool = read_file path=", "conditions" },
		{ HEAD "prompt = a x=1", "only a tool" },
		{ "[service tools]\nhost = mcp.test\ntool = search", "need kind = mcp" },
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		struct policy *p = NULL;
		struct error err;

		assert_int_equal(read_bytes(rows[i][0], strlen(rows[i][0]), &p, &err), -EINVAL);
		if (!strstr(err.text, rows[i][1]))
			fail_msg("%s\nfor:\n%s", err.text, rows[i][0]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_are_not_fooled_by_dot_segments),
		cmocka_unit_test(judges_calls),
		cmocka_unit_test(judges_arguments),
		cmocka_unit_test(judges_envelopes),
		cmocka_unit_test(lists_show_only_what_is_allowed),
		cmocka_unit_test(rules_survive_printing),
		cmocka_unit_test(refuses_rules_that_would_be_misread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
