/* The model and MCP guards. An input is a line "SERVICE PATH" and a JSON body. */
#include "base/json.h"
#include "base/text.h"
#include "gateway/mcp/mcp_message.h"
#include "gateway/model/check.h"
#include "gateway/model/grammar.h"
#include "policy/decide/provider.h"
#include "policy/policy.h"
#include "tests/fuzz/fuzz.h"

#define SERVICE(name, kind, keys) "[service " name "]\nhost = " name ".test\nkind = " kind "\n" keys
#define BOTH(kind)                                                                                 \
	SERVICE(kind, kind, "on_violation = strip\n")                                              \
	SERVICE(kind "-web", kind,                                                                 \
		"on_violation = strip\nhosted = web, media\nmodels = m*\nadmit = extra\n")

static const char policy_text[] = "[network]\nallow = a.test, *.docs.test\ndeny = no.docs.test\n" //
	BOTH("openai") BOTH("anthropic") BOTH("gemini")						  //
	"[service mcp]\nhost = mcp.test\nkind = mcp\n"
	"tool = search\ntool = read path=/docs/**\ntool = issue repo=acme/* options.draft=true\n"
	"resource = file:///docs/**\nprompt = sum*\nmethod = tasks/*\n";

static struct policy *policy;
static struct issued issued;

/* Returns how many changes it made, or -1 if it refused. */
static int judge(const struct model_rules *rules, const struct route_match *match,
		 const struct buf *body, struct buf *out)
{
	AUTO_JDOC struct jdoc doc = { 0 };
	struct check c = { policy, rules, &issued, &doc,
			   .snake_case = match->provider->snake_case };
	AUTO_FREE char *model = NULL;
	int changes;

	if (jdoc_parse(buf_str(body), body->len, &doc, NULL) < 0)
		return -1;
	model = jnode_string(jnode_get(doc.root, "model"));
	check_request_model(&c, model ?: "m");
	check_request(&c, grammars[match->route->grammar]);
	require(!c.refused || c.n_violations > 0);
	if (!c.refused)
		jdoc_write(&doc, doc.root, out);
	changes = c.refused ? -1 : (int)c.n_changes;
	check_free(&c);
	return changes;
}

static void try_model(const struct service *service, const char *path, const struct buf *body)
{
	struct route_match match = provider_route(provider_of(service->kind), "POST", path);
	AUTO_BUF struct buf stripped = { 0 }, again = { 0 }, strict = { 0 };
	struct model_rules rejecting = service->model;
	int changes;

	free(match.name);
	if (!match.route)
		return;
	rejecting.on_violation = ON_VIOLATION_REJECT;
	changes = judge(&service->model, &match, body, &stripped);
	/* The two modes agree on what is in order. */
	require((judge(&rejecting, &match, body, &strict) == 0) == (changes == 0));
	if (changes < 0)
		return;
	/* What was stripped passes the guard as it is. */
	judge(&rejecting, &match, &stripped, &again);
	require_same(&again, &stripped);
}

static json_t *reread(const struct buf *text)
{
	return json_loadb(text->data, text->len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

/* The policy above, written out for a server that reads the call with jansson. */
static void require_permitted(const json_t *message)
{
	const json_t *params = json_object_get(message, "params");
	const json_t *arguments = json_object_get(params, "arguments");
	const char *name = json_get_text(params, "name", "");
	const char *path = json_get_text(arguments, "path", NULL);

	if (strcmp(json_get_text(message, "method", ""), "tools/call") != 0)
		return;
	require(!strcmp(name, "search") || !strcmp(name, "read") || !strcmp(name, "issue"));
	if (strcmp(name, "read") == 0 && path)
		require(text_after(path, "/docs") && !strstr(path, "/../"));
}

static void require_filtered(const struct mcp_scope *rules, const struct buf *text)
{
	AUTO_JDOC struct jdoc doc = { 0 };
	AUTO_BUF struct buf again = { 0 };

	require(jdoc_parse(text->data, text->len, &doc, NULL) == 0);
	if (jnode_type(jnode_get(jnode_get(doc.root, "result"), "tools")) == J_ARRAY)
		JNODE_FOREACH(tool, jnode_get(jnode_get(doc.root, "result"), "tools"))
			require(jnode_is(jnode_get(tool, "name"), "search") ||
				jnode_is(jnode_get(tool, "name"), "read") ||
				jnode_is(jnode_get(tool, "name"), "issue"));
	require(mcp_filter(rules, &doc));
	jdoc_write(&doc, doc.root, &again);
	require_same(&again, text);
}

static void try_mcp(const struct mcp_scope *rules, const struct buf *body)
{
	AUTO_JDOC struct jdoc doc = { 0 }, answer = { 0 };
	AUTO_BUF struct buf sent = { 0 }, filtered = { 0 };
	AUTO_JSON json_t *message = NULL;
	struct mcp_call call;

	if (jdoc_parse(body->data, body->len, &doc, NULL) < 0)
		return;
	mcp_judge(rules, doc.root, &call);
	if (call.verdict.allow) {
		jdoc_write(&doc, doc.root, &sent);
		message = reread(&sent);
		require_permitted(message);
	} else {
		mcp_refusal(&doc, &call, &sent);
		require(jdoc_parse(sent.data, sent.len, &answer, NULL) == 0);
	}
	mcp_call_free(&call);
	if (mcp_filter(rules, &doc)) {
		jdoc_write(&doc, doc.root, &filtered);
		require_filtered(rules, &filtered);
	}
}

void fuzz(const char *data, size_t len)
{
	struct cursor in = cursor_of(data, len);
	AUTO_FREE char *line = fuzz_line(&in);
	const struct buf body = { (char *)in.at, in.left, 0 };
	const struct service *service;
	struct issued tasks = { 0 };
	char *path = line;

	if (!policy) {
		policy = fuzz_policy(policy_text);
		issued_add(&issued, ISSUED_ID, "own");
	}
	service = service_find(&policy->services, strsep(&path, " "));
	if (service && service->kind == SERVICE_MCP)
		try_mcp(&(struct mcp_scope){ &service->mcp, &tasks }, &body);
	else if (service && path && *path == '/')
		try_model(service, path, &body);
	issued_free(&tasks);
}
