#include "gateway/mcp/mcp_message.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define TASKS_EXTENSION "io.modelcontextprotocol/tasks"
#define BUILT_IN "kind = mcp"

/* Each returns the text of the rule that allows the call, or NULL. */
typedef const char *check(const struct mcp_scope *scope, const struct jnode *params,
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
		mcp_call_reject(call, MCP_INVALID_PARAMS, "two keys differ only in case");
	return value;
}

static const char *take_name(const struct jnode *value, struct mcp_call *call)
{
	free(call->name);
	call->name = jnode_string(value);
	if (!call->name)
		mcp_call_reject(call, MCP_INVALID_PARAMS,
				"a name, URI or task id is missing, or is not plain text");
	return call->name;
}

/* With the handshake a call asks for a task. Without, the server may answer any call with one. */
static bool may_start_task(const struct jnode *params)
{
	const struct jnode *offers = jnode_get(jnode_get(params, "_meta"), META_CAPABILITIES);

	return jnode_get(params, "task") ||
	       jnode_get(jnode_get(offers, "extensions"), TASKS_EXTENSION);
}

/* The credential may be shared, and with it tasks of tools that this run may not call. */
static bool has_task(const struct mcp_scope *scope, const char *id)
{
	return id && issued_has(scope->tasks, ISSUED_ID, id);
}

static const char *check_task(const struct mcp_scope *scope, const struct jnode *params,
			      struct mcp_call *call)
{
	const char *rule = text_of(mcp_find(&scope->policy->methods, call->method));

	if (!rule)
		return has_task(scope, take_name(member(params, "taskId", call), call)) ? BUILT_IN :
											  NULL;
	call->name = jnode_string(jnode_get(params, "taskId"));
	return rule;
}

static const char *check_tool(const struct mcp_scope *scope, const struct jnode *params,
			      struct mcp_call *call)
{
	const char *name = take_name(member(params, "name", call), call);

	call->arguments = member(params, "arguments", call);
	call->lists = may_start_task(params);
	if (mcp_find(&scope->policy->tools, name))
		call->verdict.reason = "arguments";
	return text_of(mcp_find_call(&scope->policy->tools, name, call->arguments));
}

static const char *check_prompt(const struct mcp_scope *scope, const struct jnode *params,
				struct mcp_call *call)
{
	call->arguments = member(params, "arguments", call);
	return text_of(
		mcp_find(&scope->policy->prompts, take_name(member(params, "name", call), call)));
}

static const char *check_resource(const struct mcp_scope *scope, const struct jnode *params,
				  struct mcp_call *call)
{
	return text_of(
		mcp_find(&scope->policy->resources, take_name(member(params, "uri", call), call)));
}

static const char *check_read(const struct mcp_scope *scope, const struct jnode *params,
			      struct mcp_call *call)
{
	if (!call->stateless)
		call->code = MCP_RESOURCE_NOT_FOUND;
	return check_resource(scope, params, call);
}

static const char *check_completion(const struct mcp_scope *scope, const struct jnode *params,
				    struct mcp_call *call)
{
	const struct jnode *ref = member(params, "ref", call), *type = member(ref, "type", call);

	if (jnode_is(type, "ref/prompt"))
		return check_prompt(scope, ref, call);
	return jnode_is(type, "ref/resource") ? check_resource(scope, ref, call) : NULL;
}

static bool has_resource(const struct mcp_scope *scope, const char *uri)
{
	return mcp_find(&scope->policy->resources, uri);
}

static bool may_follow_task(const struct mcp_scope *scope, const char *id)
{
	return has_task(scope, id) || mcp_find(&scope->policy->methods, "tasks/get");
}

static bool has_all(const struct mcp_scope *scope, const struct jnode *names,
		    bool (*has)(const struct mcp_scope *, const char *), struct mcp_call *call)
{
	if (jnode_type(names) != J_ARRAY)
		return !jnode_given(names);
	JNODE_FOREACH(name, names)
		if (!has(scope, take_name(name, call)))
			return false;
	free(take_ptr(call->name));
	return true;
}

static const char *check_listen(const struct mcp_scope *scope, const struct jnode *params,
				struct mcp_call *call)
{
	const struct jnode *wanted = member(params, "notifications", call);
	bool allowed =
		has_all(scope, member(wanted, "resourceSubscriptions", call), has_resource, call) &&
		has_all(scope, member(wanted, "taskIds", call), may_follow_task, call);

	return allowed ? BUILT_IN : NULL;
}

/* A method that is not here needs a `method` rule. Of those here, only tasks look at such rules. */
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
	{ "notifications/tasks/status", NULL, false },
	{ "tasks/list", NULL, true },
	{ "tasks/get", check_task, false },
	{ "tasks/result", check_task, false },
	{ "tasks/update", check_task, false },
	{ "tasks/cancel", check_task, false },
	{ "tools/list", NULL, true },
	{ "prompts/list", NULL, true },
	{ "resources/list", NULL, true },
	{ "resources/templates/list", NULL, true },
	{ "tools/call", check_tool, false },
	{ "prompts/get", check_prompt, false },
	{ "resources/read", check_read, false },
	{ "resources/subscribe", check_resource, false },
	{ "resources/unsubscribe", check_resource, false },
	{ "completion/complete", check_completion, false },
	{ "subscriptions/listen", check_listen, false },
};

static const char *check_method(const struct mcp_scope *scope, const struct jnode *params,
				struct mcp_call *call)
{
	for (const struct method *m = methods; m < methods + ARRAY_LEN(methods); m++) {
		if (strcmp(m->name, call->method) == 0) {
			call->lists = m->lists;
			call->code = MCP_INVALID_PARAMS;
			return m->check ? m->check(scope, params, call) : BUILT_IN;
		}
	}
	call->code = MCP_METHOD_NOT_FOUND;
	return text_of(mcp_find(&scope->policy->methods, call->method));
}

/* Without the handshake these no longer exist, which counts before any fault in their parameters.
 */
static bool is_removed(const struct mcp_call *call)
{
	return call->stateless && (strcmp(call->method, "resources/subscribe") == 0 ||
				   strcmp(call->method, "resources/unsubscribe") == 0 ||
				   strcmp(call->method, "tasks/result") == 0);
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

void mcp_judge(const struct mcp_scope *scope, const struct jnode *message, struct mcp_call *call)
{
	const struct jnode *method = jnode_get(message, "method");
	const struct jnode *params = jnode_get(message, "params");
	const char *rule = BUILT_IN;

	*call = (struct mcp_call){ .verdict.reason = REASON_NOT_ALLOWED,
				   .malformed = check_envelope(message),
				   .method = jnode_string(method),
				   .id = jnode_get(message, "id"),
				   .code = MCP_INVALID_REQUEST,
				   .stateless =
					   jnode_get(jnode_get(params, "_meta"), META_VERSION) };
	if (method && !call->method)
		call->malformed = "the method is not plain text";
	if (method && !call->malformed) {
		rule = check_method(scope, params, call);
		if ((!rule || call->malformed) && is_removed(call)) {
			rule = call->malformed = NULL;
			call->code = MCP_METHOD_NOT_FOUND;
		}
	}

	call->verdict.allow = rule && !call->malformed;
	call->verdict.rule = call->verdict.allow ? rule : "default";
	if (call->malformed || rule)
		call->verdict.reason = call->malformed ? "malformed" : REASON_ALLOWED;
}

void mcp_call_reject(struct mcp_call *call, enum mcp_code code, const char *why)
{
	call->malformed = why;
	call->code = code;
	call->verdict = (struct verdict){ .reason = "malformed", .rule = "default" };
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

/* Any other status would send a client off to OAuth, or to an older protocol. */
static unsigned status_of(const struct mcp_call *call)
{
	if (call->malformed || !call->id)
		return 400;
	return call->stateless && call->code == MCP_METHOD_NOT_FOUND ? 404 : 200;
}

unsigned mcp_refusal(struct jdoc *doc, const struct mcp_call *call, struct buf *out)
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
		buf_printf(out, ",\"error\":{\"code\":%d,\"message\":", call->code);
	jdoc_quote(out, text, strlen(text));
	buf_add_str(out, for_model ? "}]}}" : "}}");
	return status_of(call);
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

static bool filter_tasks(const struct mcp_scope *scope, const struct jnode *result)
{
	const struct jnode *tasks = jnode_get(result, "tasks");
	AUTO_FREE char *started =
		jnode_string(jnode_get(jnode_get(result, "task") ?: result, "taskId"));

	if (started)
		issued_add(scope->tasks, ISSUED_ID, started);
	if (jnode_type(tasks) != J_ARRAY || mcp_find(&scope->policy->methods, "tasks/list"))
		return false;
	JNODE_FOREACH(task, tasks) {
		AUTO_FREE char *id = jnode_string(jnode_get(task, "taskId"));

		if (!has_task(scope, id))
			jnode_drop(task);
	}
	return true;
}

static bool filter_message(const struct mcp_scope *scope, struct jdoc *doc,
			   const struct jnode *message)
{
	struct jnode *result = jnode_get(message, "result");
	bool any = filter_list(result, "tools", "name", &scope->policy->tools);

	any |= filter_list(result, "prompts", "name", &scope->policy->prompts);
	any |= filter_list(result, "resources", "uri", &scope->policy->resources);
	any |= filter_list(result, "resourceTemplates", "uriTemplate", &scope->policy->resources);
	any |= filter_tasks(scope, result);
	/* The list is now this run's own, and no shared cache may keep it. */
	if (any && jnode_get(result, "cacheScope"))
		jdoc_set(doc, result, "cacheScope", "\"private\"");
	return any;
}

bool mcp_filter(const struct mcp_scope *scope, struct jdoc *doc)
{
	bool any = false;

	if (jnode_type(doc->root) != J_ARRAY)
		return filter_message(scope, doc, doc->root);
	JNODE_FOREACH(message, doc->root)
		any |= filter_message(scope, doc, message);
	return any;
}
