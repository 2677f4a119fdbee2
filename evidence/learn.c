/*
 * The agent chose every word here, and the output is meant to become policy. So a value is proposed
 * only if it can mean nothing but itself: no wildcard, no comma, no comment, no second line.
 */
#include "evidence/learn.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define VALUE_MAX 199 /* a longer name may have been cut short in the record */

static bool is_literal(const char *text)
{
	if (!text || !*text || strlen(text) > VALUE_MAX)
		return false;
	for (const char *c = text; *c; c++)
		if (!ascii_is_alnum(*c) && !strchr("-._/:@+%", *c))
			return false;
	return !strcasestr(text, "%2a");
}

/* Takes `initial`, which is kept if there is no such entry yet. */
static void count(struct proposals *l, json_t *list, const char *id, json_t *initial,
		  const json_t *event)
{
	json_t *entry = json_object_get(list, id);

	if (!entry && json_object_size(list) < LEARN_LINES_MAX &&
	    json_object_set_nocheck(list, id, initial) == 0)
		entry = initial;
	if (entry)
		json_object_set_new(
			entry, "attempts",
			json_integer(json_integer_value(json_object_get(entry, "attempts")) +
				     (json_int_t)event_count(event)));
	else
		l->overflow += event_count(event);
	json_decref(initial);
}

static void propose(struct proposals *l, const json_t *event, const struct service *service,
		    const char *key, const char *value, const char *note)
{
	AUTO_FREE char *section =
		service ? xasprintf("service %s", service->name) : xstrdup("network");
	AUTO_FREE char *id = xasprintf("%s\n%s = %s", section, key, value);

	count(l, l->additions, id,
	      json_pack("{ss ss ss ss*}", "section", section, "key", key, "value", value, "note",
			note),
	      event);
}

static void skip(struct proposals *l, const json_t *event, const char *why)
{
	const char *what = json_get_text(event, "name", json_get_text(event, "path", ""));
	AUTO_FREE char *target =
		xasprintf("%.*s%s%.*s", VALUE_MAX, json_get_text(event, "target", ""),
			  *what ? " " : "", VALUE_MAX, what);

	count(l, l->skipped, target,
	      json_pack("{so so}", "target", json_from_text(target), "why", json_from_text(why)),
	      event);
}

static bool is_local(const struct target *t)
{
	if (!t->name)
		return addr_is_private(&t->addr);
	return strcmp(t->name, "localhost") == 0 || text_ends_with(t->name, ".localhost");
}

static const char *learn_destination(struct proposals *l, const json_t *event,
				     const struct target *t)
{
	char address[ADDR_TEXT_MAX];
	AUTO_FREE char *value = NULL;

	if (is_local(t))
		return "it is on a private network, or the host itself";
	if (t->port == 0) {
		propose(l, event, NULL, "allow", t->name,
			"only looked up; this opens ports 80 and 443");
		return NULL;
	}
	if (t->name)
		value = xasprintf("%s%s:%u", t->proto == PROTO_UDP ? "udp://" : "", t->name,
				  t->port);
	else
		value = xasprintf("%s%s", t->proto == PROTO_UDP ? "udp://" : "",
				  endpoint_format(&(struct endpoint){ t->addr, t->port }, address));
	propose(l, event, NULL, "allow", value, NULL);
	return NULL;
}

static const char not_literal[] = "a rule could not spell it exactly";

static const char *learn_route(struct proposals *l, const json_t *event,
			       const struct service *service)
{
	const char *method = json_get_text(event, "method", ""),
		   *path = json_get_text(event, "path", "");
	AUTO_FREE char *value = xasprintf("%s %s", method, path);
	struct routes trial = { 0 };
	bool valid = is_literal(method) && is_literal(path) &&
		     routes_add(&trial, "allow", value, NULL) == 0;

	routes_clear(&trial);
	if (service->kind != SERVICE_HTTP && service->allow.n == 0)
		return "the service's guard chooses its routes";
	if (!valid)
		return not_literal;
	propose(l, event, service, "allow", value, NULL);
	return NULL;
}

static const json_t *find_argument(const json_t *value, const char *dotted)
{
	AUTO_FREE char *path = xstrdup(dotted);

	for (char *rest = path, *key; (key = strsep(&rest, "."));)
		value = json_object_get(value, key);
	return value;
}

/* The proposal restricts the same arguments as the present rule, to the values that were tried. */
static const char *learn_tool(struct proposals *l, const json_t *event,
			      const struct service *service, const char *name)
{
	const struct mcp_rule *known = mcp_find(&service->mcp.tools, name);
	const json_t *arguments = json_object_get(event, "arguments");
	AUTO_BUF struct buf value = { 0 };

	buf_add_str(&value, name);
	for (size_t i = 0; known && i < known->n_conditions; i++) {
		const char *argument = known->conditions[i].argument;
		const json_t *given = find_argument(arguments, argument);
		AUTO_FREE char *scalar = json_dumps(given, JSON_ENCODE_ANY);
		const char *text = json_string_value(given) ?: scalar;

		if (!is_literal(text) || json_is_null(given) ||
		    json_object_get(event, "arguments_sha256"))
			return not_literal;
		buf_printf(&value, " %s=%s", argument, text);
	}
	propose(l, event, service, "tool", value.data, known ? NULL : "with any arguments");
	return NULL;
}

static const char *learn_mcp(struct proposals *l, const json_t *event,
			     const struct service *service)
{
	const char *rpc = json_get_text(event, "rpc", ""),
		   *name = json_get_text(event, "name", NULL);
	const char *key = text_after(rpc, "resources/") ? "resource" :
			  text_after(rpc, "prompts/")	? "prompt" :
							  NULL;

	if (!is_literal(name ?: rpc))
		return not_literal;
	if (name && strcmp(rpc, "tools/call") == 0)
		return learn_tool(l, event, service, name);
	if (!name != !key)
		return not_literal;
	propose(l, event, service, key ?: "method", name ?: rpc, NULL);
	return NULL;
}

static const char *learn_model(struct proposals *l, const json_t *event,
			       const struct service *service)
{
	const char *model = json_get_text(event, "model", NULL);

	if (!model || model_listed(&service->model, model) || model_searches(model))
		return "the model guard refused it";
	if (!is_literal(model))
		return not_literal;
	propose(l, event, service, "models", model, NULL);
	return NULL;
}

/* Returns why there is no proposal, or NULL. */
static const char *learn_denial(struct proposals *l, const json_t *event)
{
	const struct service *service =
		service_find(&l->policy->services, json_get_text(event, "service", ""));
	struct event_target t;

	if (service && event_is(event, "event", "inference"))
		return learn_model(l, event, service);
	if (!event_is(event, "reason", REASON_NOT_ALLOWED) &&
	    !event_is(event, "reason", "arguments"))
		return json_get_text(event, "reason", "");
	if (!event_target(event, &t))
		return "it is not one host and port";
	if (!service)
		return learn_destination(l, event, &t.target);
	return event_is(event, "event", "mcp") ? learn_mcp(l, event, service) :
						 learn_route(l, event, service);
}

void learn_event(json_t *event, void *proposals)
{
	bool denied = event_is(event, "decision", "deny") && !event_is(event, "event", "inbound");
	const char *why = denied ? learn_denial(proposals, event) : NULL;

	if (why)
		skip(proposals, event, why);
}
