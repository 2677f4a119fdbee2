#include "launcher/links/router_events.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/json.h"

struct field {
	const char *name;
	bool (*valid)(const json_t *value);
	bool required;
};

static bool is_text(const json_t *value)
{
	return json_is_string(value);
}

static bool is_number(const json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= 0;
}

/* Small enough that sums of them cannot overflow. */
static bool is_count(const json_t *value)
{
	return json_integer_value(value) >= 1 && json_integer_value(value) <= UINT32_MAX;
}

static bool is_decision(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && (strcmp(text, "allow") == 0 || strcmp(text, "deny") == 0 ||
			strcmp(text, "rewrite") == 0);
}

static const struct field decision_fields[] = {
	{ "decision", is_decision, true }, { "target", is_text, true },	 { "rule", is_text, true },
	{ "reason", is_text, true },	   { "count", is_count, false }, { 0 },
};

static const struct field dns_fields[] = {
	{ "type", is_text, false },
	{ "address", is_text, false },
	{ 0 },
};

static const struct field connect_fields[] = {
	{ "flow", is_number, false },	/* allowed: matches its `close` */
	{ "upstream", is_text, false }, /* allowed: where a map sends it */
	{ "address", is_text, false },	/* denied: what the name resolved to */
	{ "name", is_text, false },	/* denied: the SNI or Host */
	{ "error", is_text, false },	/* denied: what was malformed */
	{ 0 },
};

static const struct field http_fields[] = {
	{ "service", is_text, false },
	{ "method", is_text, false },
	{ "path", is_text, false },
	{ "query", is_text, false },
	{ "flow", is_number, false },	 /* allowed */
	{ "request", is_number, false }, /* allowed: matches its `response` */
	{ "status", is_number, false },	 /* denied: of the answer */
	{ "address", is_text, false },	 /* denied: what the upstream resolved to */
	{ "error", is_text, false },	 /* denied: more than `reason` says */
	{ 0 },
};

static const struct field response_fields[] = {
	{ "target", is_text, true },
	{ "flow", is_number, true },
	{ "request", is_number, true },
	{ "status", is_number, false },
	{ 0 },
};

static const struct field failure_fields[] = {
	{ "error", is_text, true },
	{ 0 },
};

static const struct field close_fields[] = {
	{ "target", is_text, true },
	{ "flow", is_number, true },
	{ "address", is_text, false },
	{ "bytes_up", is_number, true },
	{ "bytes_down", is_number, true },
	{ "error", is_text, false },
	{ 0 },
};

static bool is_true(const json_t *value)
{
	return json_is_true(value);
}

static bool is_list(const json_t *value)
{
	return json_is_array(value);
}

static bool is_usage(const json_t *value)
{
	static const char *const counts[] = { "input_tokens", "cached_tokens", "output_tokens",
					      "total_tokens" };

	for (size_t i = 0; i < ARRAY_LEN(counts); i++)
		if (!is_number(json_object_get(value, counts[i])))
			return false;
	return json_object_size(value) == ARRAY_LEN(counts);
}

static const struct field inference_fields[] = {
	{ "model", is_text, false },
	{ "served_model", is_text, false },
	{ "usage", is_usage, false },
	{ "estimated", is_true, false },
	{ "budget", is_number, false },
	{ "spent", is_number, false },
	{ "field", is_text, false }, /* the JSON path of the first violation */
	{ "url", is_text, false },
	{ "message", is_text, false },
	{ "changes", is_list, false },
	{ "changed", is_number, false },
	{ 0 },
};

static bool is_object(const json_t *value)
{
	return json_is_object(value);
}

static const struct field mcp_fields[] = {
	{ "rpc", is_text, false },
	{ "name", is_text, false },
	{ "arguments", is_object, false },
	{ "arguments_bytes", is_number, false }, /* these two, if `arguments` is shortened */
	{ "arguments_sha256", is_text, false },
	{ 0 },
};

static const struct field unguarded_fields[] = {
	{ "target", is_text, true },
	{ "path", is_text, true },
	{ "kind", is_text, true },
	{ 0 },
};

static const struct field approval_fields[] = {
	{ "target", is_text, true },
	{ "rule", is_text, true },
	{ "length", is_number, true },
	{ "body", is_text, false },
	{ 0 },
};

static const struct field cut_fields[] = {
	{ "connections", is_number, true },
	{ 0 },
};

static const struct field unrecorded_fields[] = {
	{ "target", is_text, true },
	{ "kind", is_text, true },
	{ 0 },
};

static const struct field divergence_fields[] = {
	{ "number", is_number, true },
	{ "line", is_text, true },
	{ "nearest", is_number, false },
	{ "nearest_line", is_text, false },
	{ "sent", is_text, false },
	{ "recorded", is_text, false },
	{ 0 },
};

static const struct field lost_fields[] = {
	{ "count", is_count, true },
	{ 0 },
};

static const struct kind {
	const char *name;
	const struct field *fields[3];
} kinds[] = {
	{ "dns", { decision_fields, dns_fields } },
	{ "connect", { decision_fields, connect_fields } },
	{ "http", { decision_fields, http_fields } },
	{ "response", { response_fields } },
	{ "failure", { response_fields, failure_fields } },
	{ "close", { close_fields } },
	{ "inference", { decision_fields, http_fields, inference_fields } },
	{ "mcp", { decision_fields, http_fields, mcp_fields } },
	{ "unguarded", { unguarded_fields } },
	{ "approval", { approval_fields, http_fields } },
	{ "cut", { cut_fields } },
	{ "unrecorded", { unrecorded_fields } },
	{ "divergence", { divergence_fields } },
	{ "lost", { lost_fields } },
};

static int check_fields(const json_t *event, const struct kind *kind, struct error *err)
{
	size_t known = 1; /* `event` */

	for (size_t i = 0; i < ARRAY_LEN(kind->fields); i++) {
		for (const struct field *field = kind->fields[i]; field && field->name; field++) {
			const json_t *value = json_object_get(event, field->name);

			if (value ? !field->valid(value) : field->required)
				return fail(err, EBADMSG,
					    "the router sent a %s event with a bad %s", kind->name,
					    field->name);
			known += value != NULL;
		}
	}
	if (known != json_object_size(event))
		return fail(err, EBADMSG, "the router sent a %s event with an unknown field",
			    kind->name);
	return 0;
}

int router_event_parse(const char *text, size_t len, json_t **out, struct error *err)
{
	AUTO_JSON json_t *event = json_loadb(text, len, JSON_REJECT_DUPLICATES, NULL);
	const char *name = json_get_text(event, "event", "");

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		if (strcmp(kinds[i].name, name) == 0) {
			int r = check_fields(event, &kinds[i], err);

			if (r == 0)
				*out = json_incref(event);
			return r;
		}
	}
	return fail(err, EBADMSG, "the router sent something that is not one of its events");
}
