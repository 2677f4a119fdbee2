#include "gateway/mcp/mcp_message.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* JSON-RPC's own code, and one outside the range that JSON-RPC and MCP reserve. */
#define CODE_INVALID_REQUEST (-32600)
#define CODE_REFUSED (-31403)

#define BUILT_IN "kind = mcp"

/* Each returns the text of the rule that allows the call, or NULL. */
typedef const char *check(const struct service_mcp *policy, const struct jnode *params,
			  struct mcp_call *call);

static const char *text_of(const struct mcp_rule *rule)
{
	return rule ? rule->text : NULL;
}

static const struct jnode *member(const struct jnode *object, const char *key,
				  struct mcp_call *call)
{
	bool twin = false;
	const struct jnode *value = mcp_member(object, key, &twin);

	if (twin)
		call->malformed = "two keys differ only in case";
	return value;
}

static const char *take_name(const struct jnode *value, struct mcp_call *call)
{
	free(call->name);
	call->name = jnode_string(value);
	if (!call->name)
		call->malformed = "a name or URI is missing, or is not plain text";
	return call->name;
}

static const char *check_tool(const struct service_mcp *policy, const struct jnode *params,
			      struct mcp_call *call)
{
	const char *name = take_name(member(params, "name", call), call);

	call->arguments = member(params, "arguments", call);
	if (mcp_find(&policy->tools, name))
		call->verdict.reason = "arguments";
	return text_of(mcp_find_call(&policy->tools, name, call->arguments));
}

static const char *check_prompt(const struct service_mcp *policy, const struct jnode *params,
				struct mcp_call *call)
{
	call->arguments = member(params, "arguments", call);
	return text_of(mcp_find(&policy->prompts, take_name(member(params, "name", call), call)));
}

static const char *check_resource(const struct service_mcp *policy, const struct jnode *params,
				  struct mcp_call *call)
{
	return text_of(mcp_find(&policy->resources, take_name(member(params, "uri", call), call)));
}

static const char *check_completion(const struct service_mcp *policy, const struct jnode *params,
				    struct mcp_call *call)
{
	const struct jnode *ref = member(params, "ref", call), *type = member(ref, "type", call);

	if (jnode_is(type, "ref/prompt"))
		return check_prompt(policy, ref, call);
	return jnode_is(type, "ref/resource") ? check_resource(policy, ref, call) : NULL;
}

static const char *check_listen(const struct service_mcp *policy, const struct jnode *params,
				struct mcp_call *call)
{
	const struct jnode *uris =
		member(member(params, "notifications", call), "resourceSubscriptions", call);

	if (!jnode_given(uris))
		return BUILT_IN;
	if (jnode_type(uris) != J_ARRAY)
		return NULL;
	JNODE_FOREACH(uri, uris)
		if (!mcp_find(&policy->resources, take_name(uri, call)))
			return NULL;
	free(take_ptr(call->name));
	return BUILT_IN;
}

/* A method that is not here needs a `method` rule. One that is here never looks at those. */
static const struct method {
	const char *name;
	check *check; /* NULL: always allowed */
	bool lists;
} methods[] = {
	{ "initialize", NULL, false },
	{ "server/discover", NULL, false },
	{ "ping", NULL, false },
	{ "logging/setLevel", NULL, false },
	{ "notifications/initialized", NULL, false },
	{ "notifications/cancelled", NULL, false },
	{ "notifications/progress", NULL, false },
	{ "notifications/roots/list_changed", NULL, false },
	{ "tools/list", NULL, true },
	{ "prompts/list", NULL, true },
	{ "resources/list", NULL, true },
	{ "resources/templates/list", NULL, true },
	{ "tools/call", check_tool, false },
	{ "prompts/get", check_prompt, false },
	{ "resources/read", check_resource, false },
	{ "resources/subscribe", check_resource, false },
	{ "resources/unsubscribe", check_resource, false },
	{ "completion/complete", check_completion, false },
	{ "subscriptions/listen", check_listen, false },
};

static const char *check_method(const struct service_mcp *policy, const struct jnode *params,
				struct mcp_call *call)
{
	for (const struct method *m = methods; m < methods + ARRAY_LEN(methods); m++) {
		if (strcmp(m->name, call->method) == 0) {
			call->lists = m->lists;
			return m->check ? m->check(policy, params, call) : BUILT_IN;
		}
	}
	return text_of(mcp_find(&policy->methods, call->method));
}

static const char *check_envelope(const struct jnode *message)
{
	bool is_call = jnode_get(message, "method") != NULL;

	if (jnode_type(message) != J_OBJECT)
		return "expected one JSON-RPC message, and no batch";
	JNODE_FOREACH(value, message) {
		const struct jnode *key = jnode_key(value);

		if (!jnode_is(key, "jsonrpc") && !jnode_is(key, "id") &&
		    !jnode_is(key, is_call ? "method" : "result") &&
		    !jnode_is(key, is_call ? "params" : "error"))
			return "it has a key that such a JSON-RPC message does not";
	}
	if (!jnode_is(jnode_get(message, "jsonrpc"), "2.0"))
		return "it is not JSON-RPC 2.0";
	if (!is_call && !jnode_get(message, "result") && !jnode_get(message, "error"))
		return "it has no method, result or error";
	return NULL;
}

void mcp_judge(const struct service_mcp *policy, const struct jnode *message, struct mcp_call *call)
{
	const struct jnode *method = jnode_get(message, "method");
	const char *rule = BUILT_IN;

	*call = (struct mcp_call){ .verdict.reason = REASON_NOT_ALLOWED,
				   .malformed = check_envelope(message),
				   .method = jnode_string(method),
				   .id = jnode_get(message, "id") };
	if (method && !call->method)
		call->malformed = "the method is not plain text";
	if (method && !call->malformed)
		rule = check_method(policy, jnode_get(message, "params"), call);

	call->verdict.allow = rule && !call->malformed;
	call->verdict.rule = call->verdict.allow ? rule : "default";
	if (call->malformed || rule)
		call->verdict.reason = call->malformed ? "malformed" : REASON_ALLOWED;
}

void mcp_call_free(struct mcp_call *call)
{
	free(call->method);
	free(call->name);
}

static char *explain(const struct mcp_call *call)
{
	AUTO_FREE char *what = NULL;
	const char *name = call->name ?: call->method;

	if (call->malformed)
		return xasprintf("agentrun refused this message: %s.", call->malformed);
	what = text_escape(name, MIN(strlen(name), 200));
	return xasprintf(
		"agentrun refused this call: the sandbox's policy does not allow \"%s\"%s.", what,
		strcmp(call->verdict.reason, "arguments") == 0 ? " with these arguments" : "");
}

void mcp_refusal(struct jdoc *doc, const struct mcp_call *call, struct buf *out)
{
	bool for_model = !call->malformed && strcmp(call->method, "tools/call") == 0;
	AUTO_FREE char *text = explain(call);

	buf_add_str(out, "{\"jsonrpc\":\"2.0\",\"id\":");
	if (call->id)
		jdoc_write(doc, call->id, out);
	else
		buf_add_str(out, "null");
	if (for_model)
		buf_add_str(out, ",\"result\":{\"resultType\":\"complete\",\"isError\":true,"
				 "\"content\":[{\"type\":\"text\",\"text\":");
	else
		buf_printf(out, ",\"error\":{\"code\":%d,\"message\":",
			   call->malformed ? CODE_INVALID_REQUEST : CODE_REFUSED);
	jdoc_quote(out, text, strlen(text));
	buf_add_str(out, for_model ? "}]}}" : "}}");
}

static bool filter_list(struct jnode *result, const char *list, const char *key,
			const struct mcp_rules *rules)
{
	const struct jnode *items = jnode_get(result, list);

	if (jnode_type(items) != J_ARRAY)
		return false;
	JNODE_FOREACH(item, items) {
		AUTO_FREE char *name = jnode_string(jnode_get(item, key));

		if (!mcp_find(rules, name))
			jnode_drop(item);
	}
	return true;
}

static bool filter_message(const struct service_mcp *policy, struct jdoc *doc,
			   const struct jnode *message)
{
	struct jnode *result = jnode_get(message, "result");
	bool any = filter_list(result, "tools", "name", &policy->tools);

	any |= filter_list(result, "prompts", "name", &policy->prompts);
	any |= filter_list(result, "resources", "uri", &policy->resources);
	any |= filter_list(result, "resourceTemplates", "uriTemplate", &policy->resources);
	/* The list is now this run's own, and no shared cache may keep it. */
	if (any && jnode_get(result, "cacheScope"))
		jdoc_set(doc, result, "cacheScope", "\"private\"");
	return any;
}

bool mcp_filter(const struct service_mcp *policy, struct jdoc *doc)
{
	bool any = false;

	if (jnode_type(doc->root) != J_ARRAY)
		return filter_message(policy, doc, doc->root);
	JNODE_FOREACH(message, doc->root)
		any |= filter_message(policy, doc, message);
	return any;
}
