#include "evidence/rejudge.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define REASON_NOT_RECORDED "not-recorded"
#define NAME_KEPT 200 /* the guards record this much of a name or a model */

static enum rejudged from_verdict(struct verdict v, struct verdict *why)
{
	*why = v;
	return v.allow ? REJUDGED_ALLOWED : REJUDGED_REFUSED;
}

static enum rejudged refuse_unless(bool allowed, const char *reason, struct verdict *why)
{
	return from_verdict((struct verdict){ allowed, reason, "default", .service = why->service },
			    why);
}

static enum rejudged undecidable(struct verdict *why)
{
	why->reason = REASON_NOT_RECORDED;
	return REJUDGED_UNKNOWN;
}

/* Only the `close` event has the address that the name resolved to. */
static enum rejudged judge_address(const struct rejudge *j, const json_t *event,
				   const struct target *t, struct verdict *why)
{
	struct verdict then = decide_connect(j->then, t, NULL),
		       now = decide_connect(j->now, t, NULL);
	struct addr addr;

	if (!then.allow || !now.allow || !then.upstream.name || !now.upstream.name ||
	    strcmp(then.upstream.name, now.upstream.name) != 0 ||
	    !addr_parse(json_get_text(event, "address", ""), &addr))
		return REJUDGED_NOTHING;
	*why = decide_resolved(j->now, &now.upstream, &addr, NULL);
	return why->allow ? REJUDGED_NOTHING : REJUDGED_REFUSED;
}

static enum rejudged judge_tool_call(const json_t *event, struct verdict *why)
{
	const struct mcp_rules *tools = &why->service->mcp.tools;
	const char *name = json_get_text(event, "name", NULL);
	AUTO_FREE char *text = json_dumps(json_object_get(event, "arguments"), JSON_COMPACT);
	AUTO_JDOC struct jdoc arguments = { 0 };

	if (!mcp_find(tools, name))
		return refuse_unless(false, REASON_NOT_ALLOWED, why);
	if (mcp_find_call(tools, name, NULL))
		return REJUDGED_ALLOWED;
	if (json_object_get(event, "arguments_sha256") ||
	    (text && jdoc_parse(text, strlen(text), &arguments, NULL) < 0))
		return undecidable(why);
	return refuse_unless(mcp_find_call(tools, name, arguments.root), "arguments", why);
}

static enum rejudged judge_mcp(const json_t *event, struct verdict *why)
{
	const struct service_mcp *mcp = &why->service->mcp;
	const char *rpc = json_get_text(event, "rpc", ""),
		   *name = json_get_text(event, "name", NULL);
	const char *rule = json_get_text(event, "rule", "");

	if (strcmp(rpc, "tools/call") == 0)
		return judge_tool_call(event, why);
	/* The recorded rule shows which of the policy's lists applies to this message. */
	if (text_after(rule, "resource ="))
		return refuse_unless(mcp_find(&mcp->resources, name), REASON_NOT_ALLOWED, why);
	if (text_after(rule, "prompt ="))
		return refuse_unless(mcp_find(&mcp->prompts, name), REASON_NOT_ALLOWED, why);
	if (text_after(rule, "method ="))
		return refuse_unless(mcp_find(&mcp->methods, rpc), REASON_NOT_ALLOWED, why);
	return REJUDGED_ALLOWED;
}

static bool has_all(const struct strv *list, const struct strv *wanted)
{
	for (size_t i = 0; i < wanted->n; i++)
		if (!strv_contains(list, wanted->v[i]))
			return false;
	return true;
}

static enum rejudged judge_inference(struct rejudge *j, const json_t *event,
				     const struct service *then, struct verdict *why)
{
	const struct service *now = why->service;
	const char *model = json_get_text(event, "model", NULL);
	uint64_t spent = event_number(j->spent, now->name);

	if (model && !model_listed(&now->model, model))
		return refuse_unless(false, "model", why);
	if (now->model.tokens && spent >= now->model.tokens)
		return refuse_unless(false, "tokens", why);
	if (event_is(event, "decision", "rewrite") &&
	    now->model.on_violation == ON_VIOLATION_REJECT &&
	    has_all(&then->model.hosted, &now->model.hosted) &&
	    has_all(&then->model.admit, &now->model.admit))
		return refuse_unless(false, json_get_text(event, "reason", ""), why);

	spent += event_number(json_object_get(event, "usage"), "total_tokens");
	json_object_set_new(j->spent, now->name, json_integer((json_int_t)MIN(spent, INT64_MAX)));
	if (!has_all(&now->model.hosted, &then->model.hosted) ||
	    !has_all(&now->model.admit, &then->model.admit))
		return undecidable(why);
	return REJUDGED_ALLOWED;
}

static bool is_shortened(const json_t *event)
{
	return text_ends_with(json_get_text(event, "path", ""), "...") ||
	       strlen(json_get_text(event, "name", json_get_text(event, "model", ""))) >= NAME_KEPT;
}

static enum rejudged judge_request(struct rejudge *j, const json_t *event,
				   const struct service *then, struct verdict *why)
{
	const char *method = json_get_text(event, "method", NULL);
	const char *text = json_get_text(event, "path", "");
	const struct service *now = why->service;
	AUTO_URL_PATH struct url_path path = { 0 };

	if (!then || !method || is_shortened(event) || url_path_parse(&path, text, strlen(text)))
		return undecidable(why);
	if (from_verdict(decide_request(now, method, &path), why) == REJUDGED_REFUSED)
		return REJUDGED_REFUSED;
	if (now->kind == SERVICE_HTTP)
		return REJUDGED_ALLOWED;
	/* A guard reads bodies, and chooses the routes if no `allow` does. */
	if (now->kind != then->kind || (now->allow.n == 0 && then->allow.n > 0))
		return undecidable(why);
	if (event_is(event, "event", "mcp"))
		return judge_mcp(event, why);
	if (event_is(event, "event", "inference"))
		return judge_inference(j, event, then, why);
	return REJUDGED_ALLOWED;
}

static bool is_outbound(const json_t *event)
{
	static const char *const kinds[] = { "dns", "connect", "http", "inference", "mcp" };

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		if (event_is(event, "event", kinds[i]))
			return event_allowed(event);
	return false;
}

enum rejudged rejudge_event(struct rejudge *j, const json_t *event, struct verdict *why)
{
	bool is_close = event_is(event, "event", "close");
	const struct service *then;
	struct event_target t;

	if (!is_close && !is_outbound(event))
		return REJUDGED_NOTHING;
	if (!event_target(event, &t))
		return REJUDGED_NOTHING;
	if (is_close)
		return judge_address(j, event, &t.target, why);
	if (event_is(event, "event", "dns"))
		return from_verdict(decide_lookup(j->now, t.name), why);
	if (from_verdict(decide_connect(j->now, &t.target, NULL), why) == REJUDGED_REFUSED)
		return REJUDGED_REFUSED;
	if (!why->service)
		return REJUDGED_ALLOWED;
	then = decide_connect(j->then, &t.target, NULL).service;
	if (!event_is(event, "event", "connect"))
		return judge_request(j, event, then, why);
	return then ? REJUDGED_ALLOWED : undecidable(why);
}
