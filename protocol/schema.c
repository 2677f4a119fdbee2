#include "protocol/schema.h"

#include <stdint.h>
#include <string.h>

#include "base/cursor.h"
#include "base/json.h"
#include "base/json_write.h"
#include "base/text.h"

#define NUMBER_DIGITS_MAX 18 /* any more might not fit a json_int_t */

/* A field's type is the set of the values that it may have. */
enum {
	OPT = 1 << 0, /* it may be absent */
	NIL = 1 << 1,
	TEXT = 1 << 2,
	DECISION = 1 << 3, /* "allow", "deny" or "rewrite" */
	NUMBER = 1 << 4,   /* an integer, not negative */
	COUNT = 1 << 5,	   /* from 1, and small enough that sums cannot overflow */
	YES = 1 << 6,
	NO = 1 << 7,
	BOOL = YES | NO,
	LIST = 1 << 8,
	OBJECT = 1 << 9,
};

/* clang-format off */
#define F(key, bits, ...) { .name = #key, .type = (bits), __VA_ARGS__ }
#define FIELDS(...) (const struct schema_field[]){ __VA_ARGS__, { 0 } }

static const struct schema_field decision[] = {
	F(decision, DECISION), F(target, TEXT), F(rule, TEXT), F(reason, TEXT),
	F(count, OPT | COUNT), { 0 }
};
static const struct schema_field request[] = {
	F(service, OPT | TEXT), F(method, OPT | TEXT), F(path, OPT | TEXT), F(query, OPT | TEXT),
	/* If allowed. `request` matches that of its `response`. */
	F(flow, OPT | NUMBER), F(request, OPT | NUMBER),
	/* If denied: our answer, what the upstream resolved to, and more than `reason` says. */
	F(status, OPT | NUMBER), F(address, OPT | TEXT), F(error, OPT | TEXT), { 0 }
};
static const struct schema_field response[] = {
	F(target, TEXT), F(flow, NUMBER), F(request, NUMBER), F(status, OPT | NUMBER), { 0 }
};
static const struct schema_field usage[] = {
	F(input_tokens, NUMBER), F(cached_tokens, NUMBER), F(output_tokens, NUMBER),
	F(total_tokens, NUMBER), { 0 }
};
static const struct schema_field outcome[] = {
	F(outcome, TEXT), F(exit_code, NUMBER), F(reason, OPT | TEXT), F(message, OPT | TEXT), { 0 }
};

const struct schema_event schema_events[] = {
	{ "dns", FROM_ROUTER, { decision, FIELDS(
		F(type, OPT | TEXT), F(address, OPT | TEXT), F(withheld, OPT | TEXT)) } },
	{ "connect", FROM_ROUTER, { decision, FIELDS(
		/* If allowed. `flow` matches that of its `close`; a map sends it to `upstream`. */
		F(flow, OPT | NUMBER), F(upstream, OPT | TEXT),
		/* If denied: what the name resolved to, the SNI or Host, and what was malformed. */
		F(address, OPT | TEXT), F(name, OPT | TEXT), F(error, OPT | TEXT)) } },
	{ "close", FROM_EITHER, { FIELDS(
		F(target, TEXT), F(flow, NUMBER), F(address, OPT | TEXT), F(bytes_up, NUMBER),
		F(bytes_down, NUMBER), F(error, OPT | TEXT),
		/* Why, if the upstream was dialled and not reached. */
		F(unreached, OPT | TEXT)) } },
	{ "lost", FROM_ROUTER, { FIELDS(F(count, COUNT)) } },
	{ "http", FROM_ROUTER, { decision, request, FIELDS(
		F(refs, OPT | LIST), F(operations, OPT | LIST)) } },
	{ "response", FROM_ROUTER, { response } },
	{ "failure", FROM_ROUTER, { response, FIELDS(F(error, TEXT)) } },
	{ "inference", FROM_ROUTER, { decision, request, FIELDS(
		F(model, OPT | TEXT), F(served_model, OPT | TEXT),
		F(usage, OPT | OBJECT, usage), F(estimated, OPT | YES), F(budget, OPT | NUMBER),
		F(spent, OPT | NUMBER), F(field, OPT | TEXT), F(url, OPT | TEXT),
		F(message, OPT | TEXT), F(changes, OPT | LIST), F(changed, OPT | NUMBER)) } },
	{ "unguarded", FROM_ROUTER, { FIELDS(
		F(target, TEXT), F(path, TEXT), F(kind, TEXT),
		/* If the guard passed a tool that a proxy might take for its own. */
		F(service, OPT | TEXT), F(tool, OPT | TEXT)) } },
	{ "mcp", FROM_ROUTER, { decision, request, FIELDS(
		F(rpc, OPT | TEXT), F(name, OPT | TEXT), F(arguments, OPT | OBJECT),
		F(arguments_bytes, OPT | NUMBER), F(arguments_sha256, OPT | TEXT)) } },
	{ "approval", FROM_ROUTER, { request, FIELDS(
		F(target, TEXT), F(rule, TEXT), F(length, NUMBER), F(body, OPT | TEXT)) } },
	{ "ask", FROM_ROUTER, { FIELDS(F(target, TEXT), F(timeout_ms, NUMBER)) } },
	{ "cut", FROM_ROUTER, { FIELDS(F(connections, NUMBER)) } },
	{ "unrecorded", FROM_ROUTER, { FIELDS(F(target, TEXT), F(kind, TEXT)) } },
	{ "divergence", FROM_ROUTER, { FIELDS(
		F(number, NUMBER), F(line, TEXT), F(nearest, OPT | NUMBER),
		F(nearest_line, OPT | TEXT), F(sent, OPT | TEXT), F(recorded, OPT | TEXT)) } },

	{ "start", FROM_SUPERVISOR, { FIELDS(
		F(version, TEXT), F(command, LIST), F(cwd, TEXT), F(egress_hash, TEXT),
		F(seccomp, TEXT), F(landlock, NUMBER), F(host_uid, NUMBER), F(mounts, LIST),
		F(check, OBJECT), F(parent, OPT | TEXT)) } },
	{ "attest", FROM_SUPERVISOR, { FIELDS(
		F(class, TEXT), F(expect, TEXT), F(ok, BOOL), F(reasons, LIST), F(egress_hash, TEXT),
		F(destinations, LIST), F(services, LIST), F(published, LIST),
		F(live_authority, LIST), F(inference, TEXT), F(kernel, TEXT), F(data, LIST),
		F(host_sockets, LIST), F(credentials, LIST), F(canaries, OBJECT),
		F(files_seen, NUMBER), F(check, OBJECT), F(users, OPT | TEXT),
		F(devices, OPT | LIST)) } },
	{ "token", FROM_SUPERVISOR, { FIELDS(
		F(service, TEXT), F(kid, TEXT), F(sub, TEXT), F(aud, TEXT | LIST), F(jti, TEXT),
		F(exp, NUMBER), F(egress_hash, TEXT)) } },
	{ "credential", FROM_SUPERVISOR, { FIELDS(F(service, TEXT | NIL), F(error, TEXT)) } },
	{ "publish", FROM_SUPERVISOR, { FIELDS(F(address, TEXT), F(port, NUMBER), F(rule, TEXT)) } },
	{ "join", FROM_SUPERVISOR, { FIELDS(F(target, TEXT), F(flow, NUMBER), F(peer_run, TEXT)) } },
	{ "inbound", FROM_SUPERVISOR, { decision, FIELDS(
		F(flow, NUMBER), F(source, TEXT), F(peer_run, OPT | TEXT),
		F(peer_flow, OPT | NUMBER)) } },
	{ "exec", FROM_SUPERVISOR, { FIELDS(
		F(job, NUMBER), F(command, LIST), F(command_sha256, OPT | TEXT), F(cwd, OPT | TEXT),
		F(user, OPT | TEXT), F(env, OPT | LIST), F(timeout_ms, OPT | NUMBER),
		F(terminal, OPT | YES), F(operation, OPT | TEXT)) } },
	{ "exec_exit", FROM_SUPERVISOR, { outcome, FIELDS(
		F(job, NUMBER), F(wall_ms, NUMBER), F(signal, OPT | NUMBER),
		F(errno, OPT | NUMBER)) } },
	{ "guard", FROM_SUPERVISOR, { FIELDS(F(action, TEXT), F(path, TEXT)) } },
	{ "faked_user", FROM_SUPERVISOR, { FIELDS(F(by, TEXT), F(user, TEXT)) } },
	{ "policy", FROM_SUPERVISOR, { FIELDS(
		F(previous_hash, TEXT), F(egress_hash, TEXT), F(change, TEXT), F(file, TEXT),
		F(answer, OPT | TEXT), F(destinations, OPT | LIST)) } },
	{ "extend", FROM_SUPERVISOR, { FIELDS(F(added_ms, NUMBER), F(limit_ms, NUMBER)) } },
	{ "quarantine", FROM_SUPERVISOR, { FIELDS(
		F(by, TEXT), F(message, OPT | TEXT), F(tasks, NUMBER), F(connections, NUMBER),
		F(took_ms, NUMBER)) } },
	{ "hold", FROM_SUPERVISOR, { FIELDS(F(tasks, NUMBER)) } },
	{ "release", FROM_SUPERVISOR, { FIELDS(F(by, TEXT), F(held_ms, NUMBER)) } },
	{ "oom_kill", FROM_SUPERVISOR, { FIELDS(
		F(count, COUNT), F(process, OPT | TEXT), F(bytes, OPT | NUMBER)) } },
	{ "abort", FROM_SUPERVISOR, { FIELDS(F(reason, TEXT), F(message, TEXT)) } },
	{ "exit", FROM_SUPERVISOR, { outcome } },
	{ 0 },
};

const struct schema_field schema_result[] = {
	F(format, NUMBER), F(run, TEXT | NIL), F(outcome, TEXT), F(reason, TEXT | NIL),
	F(message, TEXT | NIL), F(exit_code, NUMBER), F(signal, NUMBER | NIL),
	F(egress_hash, TEXT | NIL), F(denials, NUMBER), F(started, TEXT | NIL), F(ended, TEXT | NIL),
	F(resources, OBJECT, FIELDS(
		F(wall_ms, NUMBER), F(cpu_ms, NUMBER), F(max_rss_bytes, NUMBER),
		F(bytes_sent, NUMBER), F(bytes_received, NUMBER))),
	F(limits, OBJECT), F(record, OBJECT | NIL, FIELDS(F(events, NUMBER), F(hash, TEXT))),
	F(parent, OPT | TEXT), F(from, OPT | TEXT), F(phases, OPT | LIST), F(widened, OPT | BOOL),
	F(unguarded, OPT | BOOL), F(usage, OPT | OBJECT, usage),
	F(owner, OPT | TEXT), F(identity, OPT | TEXT), F(class, OPT | TEXT), F(attested, OPT | BOOL),
	F(quarantined, OPT | YES), F(users, OPT | TEXT), F(kernel, OPT | TEXT),
	F(changes, OPT | OBJECT, FIELDS(F(added, NUMBER), F(modified, NUMBER), F(deleted, NUMBER),
		F(live, OPT | YES))),
	F(recording, OPT | OBJECT, FIELDS(
		F(terminal, BOOL), F(joined, BOOL), F(unreplayable, OPT | LIST),
		F(sha256, OPT | OBJECT))),
	{ 0 },
};
/* clang-format on */

/* Every type that the value would satisfy. */
static unsigned types_of(const json_t *value)
{
	static const unsigned plain[] = {
		[JSON_OBJECT] = OBJECT, [JSON_ARRAY] = LIST, [JSON_STRING] = TEXT,
		[JSON_TRUE] = YES,	[JSON_FALSE] = NO,   [JSON_NULL] = NIL
	};
	const char *text = json_string_value(value);
	json_int_t n = json_integer_value(value);

	if (json_is_integer(value))
		return (n >= 0 ? NUMBER : 0) | (n >= 1 && n <= UINT32_MAX ? COUNT : 0);
	if (text && (!strcmp(text, "allow") || !strcmp(text, "deny") || !strcmp(text, "rewrite")))
		return TEXT | DECISION;
	return value ? plain[json_typeof(value)] : OPT;
}

/* Returns the name of a field that is missing or wrong, or NULL. Counts those that are present. */
static const char *bad_field(const json_t *object, const struct schema_field *field,
			     size_t *present)
{
	for (; field && field->name; field++) {
		const json_t *value = json_object_get(object, field->name);
		size_t members = 0;

		if (!(types_of(value) & field->type) ||
		    (field->members && json_is_object(value) &&
		     (bad_field(value, field->members, &members) ||
		      members != json_object_size(value))))
			return field->name;
		*present += value != NULL;
	}
	return NULL;
}

int schema_check_event(const json_t *event, enum event_sender from, struct error *err)
{
	const char *sender = from == FROM_ROUTER ? "the router sent" : "cannot record";
	const char *name = json_get_text(event, "event", ""), *bad;
	const struct schema_event *kind = schema_events;
	size_t known = 1; /* `event` */

	while (kind->name && strcmp(kind->name, name) != 0)
		kind++;
	if (!(kind->senders & from))
		return fail(err, EBADMSG, "%s an event of an unknown kind", sender);
	for (size_t i = 0; i < ARRAY_LEN(kind->fields); i++)
		if ((bad = bad_field(event, kind->fields[i], &known)))
			return fail(err, EBADMSG, "%s a %s event with a bad %s", sender, name, bad);
	if (known != json_object_size(event))
		return fail(err, EBADMSG, "%s a %s event with an unknown field", sender, name);
	return 0;
}

int schema_check_result(const json_t *result, struct error *err)
{
	size_t known = 0;
	const char *bad = bad_field(result, schema_result, &known);

	if (bad || known != json_object_size(result))
		return fail(err, EBADMSG, "cannot write a result with %s %s",
			    bad ? "a bad" : "an unknown", bad ?: "field");
	return 0;
}

int router_event_parse(const char *text, size_t len, json_t **out, struct error *err)
{
	AUTO_JSON json_t *event = json_loadb(text, len, JSON_REJECT_DUPLICATES, NULL);
	int r = schema_check_event(event, FROM_ROUTER, err);

	if (r == 0)
		*out = json_incref(event);
	return r;
}

static bool skip_literal(struct cursor *in, const char *text)
{
	size_t len = strlen(text);

	return cursor_left(in) >= len && memcmp(in->at, text, len) == 0 && cursor_skip(in, len);
}

static bool skip_text(struct cursor *in)
{
	return skip_literal(in, "\"") &&
	       cursor_skip(in, json_plain_span((const char *)in->at, cursor_left(in))) &&
	       skip_literal(in, "\"");
}

static bool skip_number(struct cursor *in)
{
	size_t digits = 0;

	while (digits < cursor_left(in) && ascii_is_digit(in->at[digits]))
		digits++;
	return digits > 0 && digits <= NUMBER_DIGITS_MAX && (digits == 1 || *in->at != '0') &&
	       cursor_skip(in, digits);
}

/* They must come in the order of their list, so none can come twice. */
static bool skip_fields(struct cursor *in, const struct schema_field *field)
{
	for (; field->name; field++) {
		struct cursor c = *in;

		if (skip_literal(&c, ",\"") && skip_literal(&c, field->name) &&
		    skip_literal(&c, "\":") &&
		    (field->type & TEXT ? skip_text(&c) : field->type & NUMBER && skip_number(&c)))
			*in = c;
		else if (!(field->type & OPT))
			return false;
	}
	return true;
}

bool router_event_is_routine(const char *text, size_t len)
{
	struct cursor in = cursor_of(text, len);
	bool fits = false;

	if (skip_literal(&in, "{\"event\":\"http\",\"decision\":\"allow\""))
		fits = skip_fields(&in, decision + 1) && skip_fields(&in, request);
	else if (skip_literal(&in, "{\"event\":\"response\""))
		fits = skip_fields(&in, response);
	return fits && skip_literal(&in, "}") && cursor_left(&in) == 0;
}
