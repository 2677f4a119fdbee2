/*
 * Denials are folded by target and reason into a small table; what does not fit is only counted.
 *
 * Targets are the agent's words, and a suggested flag is meant to be pasted into a shell. So a flag
 * is offered only for what parses as one plain host: never for "*", "a.test,b.test" or "$(...)".
 */
#include "evidence/summary.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "evidence/unreached.h"
#include "policy/decide/decide.h"

#define DENIALS_SHOWN 5
#define FIELD_MAX 280 /* the longest name, with a scheme and a port */

struct denial {
	char target[FIELD_MAX], reason[FIELD_MAX], rule[FIELD_MAX];
	char address[ADDR_TEXT_MAX];
	char service[FIELD_MAX], request[FIELD_MAX]; /* of the first, if it was to a service */
	bool by_route;				     /* and its `allow` and `deny` decided */
	char message[FIELD_MAX];		     /* or what a model's guard said of it */
	uint64_t count;
};

struct summary {
	struct denial shown[DENIALS_SHOWN];
	size_t used;
	uint64_t total;
	char faked_user[FIELD_MAX];
	struct unreached unreached;
};

struct summary *summary_new(void)
{
	return xcalloc(1, sizeof(struct summary));
}

void summary_free(struct summary *summary)
{
	free(summary);
}

void summary_note_unused_proxy(struct summary *summary, const char *variable)
{
	summary->unreached.unused_proxy = variable;
}

uint64_t summary_denials(const struct summary *summary)
{
	return summary->total;
}

static uint64_t add_capped(uint64_t a, uint64_t b)
{
	return b > INT64_MAX - a ? INT64_MAX : a + b;
}

static struct denial *find_slot(struct summary *summary, const char *target, const char *reason)
{
	for (size_t i = 0; i < summary->used; i++) {
		struct denial *denial = &summary->shown[i];

		if (strncmp(denial->target, target, FIELD_MAX - 1) == 0 &&
		    strncmp(denial->reason, reason, FIELD_MAX - 1) == 0)
			return denial;
	}
	if (summary->used < DENIALS_SHOWN)
		return &summary->shown[summary->used++];

	/* A tripwire ends the run, so no flood before it may hide it. */
	struct denial *last = &summary->shown[DENIALS_SHOWN - 1];
	if (strcmp(reason, REASON_TRIPWIRE) != 0 || strcmp(last->reason, REASON_TRIPWIRE) == 0)
		return NULL;
	last->count = 0;
	return last;
}

void summary_add(struct summary *summary, const json_t *event)
{
	unreached_add(&summary->unreached, event);
	if (strcmp(json_get_text(event, "event", ""), "faked_user") == 0)
		(void)snprintf(summary->faked_user, FIELD_MAX, "%s",
			       json_get_text(event, "user", ""));
	if (strcmp(json_get_text(event, "decision", ""), "deny") != 0)
		return;

	json_int_t folded = json_integer_value(json_object_get(event, "count"));
	uint64_t count = folded > 0 ? (uint64_t)folded : 1;
	const char *target = json_get_text(event, "target", "");
	const char *reason = json_get_text(event, "reason", "");

	summary->total = add_capped(summary->total, count);
	if (!target[0] || strcmp(target, "*") == 0) /* the router's own fold of many targets */
		return;

	struct denial *denial = find_slot(summary, target, reason);
	if (!denial)
		return;
	if (denial->count == 0) {
		(void)snprintf(denial->target, FIELD_MAX, "%s", target);
		(void)snprintf(denial->reason, FIELD_MAX, "%s", reason);
		(void)snprintf(denial->rule, FIELD_MAX, "%s", json_get_text(event, "rule", ""));
		(void)snprintf(denial->address, ADDR_TEXT_MAX, "%s",
			       json_get_text(event, "address", ""));
		(void)snprintf(denial->service, FIELD_MAX, "%s",
			       json_get_text(event, "service", ""));
		(void)snprintf(denial->request, FIELD_MAX, "%s %s",
			       json_get_text(event, "method", ""),
			       json_get_text(event, "path", ""));
		(void)snprintf(denial->message, FIELD_MAX, "%s%s%s",
			       json_get_text(event, "field", ""),
			       json_object_get(event, "field") ? ": " : "",
			       json_get_text(event, "message", ""));
		denial->by_route = strcmp(json_get_text(event, "event", ""), "http") == 0 &&
				   !json_object_get(event, "error");
	}
	denial->count = add_capped(denial->count, count);
}

/* NAME[:PORT] or IPV4[:PORT], which no shell and no flag parser reads as anything else. */
static bool is_plain_destination(const char *target)
{
	size_t len = strcspn(target, ":");
	AUTO_FREE char *host = xasprintf("%.*s", (int)len, target);
	char name[NAME_TEXT_MAX];
	struct addr addr;
	uint64_t port;

	if (target[len] && (!text_to_u64(target + len + 1, UINT16_MAX, &port) || port == 0))
		return false;
	return host[0] != '-' && (name_normalise(host, len, name) || addr_parse(host, &addr));
}

static const struct {
	const char *reason, *text;
} explanations[] = {
	{ REASON_CLAIMED, "a service or a map rule claims that host, but not that port" },
	{ REASON_CLEARTEXT, "that service has a credential, and so needs https://" },
	{ "too-large", "a request was too large to check" },
	{ "too-slow", "a request was sent too slowly" },
	{ "legacy-sse", "MCP's old HTTP+SSE transport cannot be guarded; use the server's /mcp" },
	{ "sni", "the TLS handshake named another host" },
	{ "host", "the Host header named another host" },
	{ "malformed", "it sent malformed DNS, TLS or HTTP" },
	{ "bad-name", "that is not a valid host name" },
	{ "overload", "the router was at one of its limits" },
	{ "protocol", "the router does not carry that protocol" },
};

/* A path is the agent's text: it is offered as a rule only if it would match nothing else. */
static char *advise_on_request(const struct denial *denial)
{
	const char *request = denial->request;
	size_t len = strlen(request), plain = 0;

	while (ascii_is_alnum(request[plain]) ||
	       (request[plain] && strchr(" /-_.~@%+", request[plain])))
		plain++;
	if (denial->by_route && plain == len && len < FIELD_MAX - 1)
		return xasprintf("to allow it, add --set 'service.%s.allow=%s'", denial->service,
				 request);
	return xasprintf("[service %s] does not allow %s", denial->service, request);
}

/* Why it was denied, or better, what would allow it. */
static char *advise(const struct denial *denial)
{
	char text[ADDR_TEXT_MAX];
	struct addr addr;

	if (denial->message[0])
		return xstrdup(denial->message);
	if (strcmp(denial->reason, REASON_NOT_ALLOWED) == 0) {
		if (denial->service[0])
			return advise_on_request(denial);
		if (is_plain_destination(denial->target))
			return xasprintf("to allow it, add --allow %s", denial->target);
		return xstrdup("no rule allows it");
	}
	if (strcmp(denial->reason, REASON_PRIVATE) == 0) {
		if (addr_parse(denial->address, &addr))
			return xasprintf(
				"its address is private; to allow it, add --set network.private=%s",
				addr_format(&addr, text));
		return xstrdup("its address is private; to allow it, list that in network.private");
	}
	for (size_t i = 0; i < ARRAY_LEN(explanations); i++)
		if (strcmp(denial->reason, explanations[i].reason) == 0)
			return xstrdup(explanations[i].text);
	if (denial->rule[0] && strcmp(denial->rule, "default") != 0)
		return xasprintf("by the rule '%s'", denial->rule);
	return xstrdup(denial->reason);
}

PRINTF_LIKE(2, 3) static void line(FILE *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO_FREE char *text = xvasprintf(format, args);
	va_end(args);

	AUTO_FREE char *safe = text_escape(text, strlen(text));
	(void)fprintf(out, "agentrun: %s\n", safe);
}

static char *describe_ending(const struct result *result)
{
	const char *signal = sigabbrev_np(result->signal);

	switch (result->outcome) {
	case OUTCOME_EXITED:
		return xasprintf("exited with status %d", result->exit_code);
	case OUTCOME_SIGNALED:
		return signal ? xasprintf("was killed by SIG%s", signal) :
				xasprintf("was killed by signal %d", result->signal);
	case OUTCOME_ABORTED:
		return xasprintf("was aborted (%s)", result->reason ? result->reason : "no reason");
	case OUTCOME_STOPPED:
		return xstrdup("was stopped");
	case OUTCOME_ERROR:
		break;
	}
	return xstrdup("failed");
}

static void print_ending(const struct result *result, FILE *out)
{
	AUTO_FREE char *ending = describe_ending(result);
	uint64_t ms = result->wall_ms, s = ms / 1000;
	AUTO_FREE char *took = s >= 60 ? xasprintf("%" PRIu64 "m%02" PRIu64 "s", s / 60, s % 60) :
			       s >= 1  ? xasprintf("%.1fs", (double)ms / 1000) :
					 xasprintf("%" PRIu64 "ms", ms);

	line(out, "run %s%s%s after %s%s%s", result->run ? result->run : "", result->run ? " " : "",
	     ending, took, result->message ? ": " : "", result->message ? result->message : "");
}

void summary_print_denials(const struct summary *summary, const char *run, FILE *out)
{
	uint64_t rest = summary->total;

	for (size_t i = 0; i < summary->used; i++) {
		const struct denial *denial = &summary->shown[i];
		AUTO_FREE char *advice = advise(denial);

		if (denial->count == 1)
			line(out, "denied %s: %s", denial->target, advice);
		else
			line(out, "denied %s (%" PRIu64 " times): %s", denial->target,
			     denial->count, advice);
		rest -= denial->count < rest ? denial->count : rest;
	}
	if (rest > 0)
		line(out, "and %" PRIu64 " more denied: see agentrun log %s", rest,
		     run ? run : "last");
}

static void print_unreached(const struct summary *summary, const char *run, FILE *out)
{
	AUTO_STRV struct strv lines = { 0 };

	unreached_describe(&summary->unreached, run ?: "last", &lines);
	for (size_t i = 0; i < lines.n; i++)
		line(out, "%s", lines.v[i]);
}

void summary_print(const struct summary *summary, const struct result *result,
		   int64_t changed_files, FILE *out)
{
	print_ending(result, out);
	summary_print_denials(summary, result->run, out);
	print_unreached(summary, result->run, out);
	if (summary->faked_user[0])
		line(out,
		     "a change to user %s was faked, as the sandbox has one user; for real ones, add "
		     "--set sandbox.users=many",
		     summary->faked_user);
	if (changed_files == 0 && result->outcome != OUTCOME_ERROR)
		line(out, "no files changed in the workspace");
	else if (changed_files > 0)
		line(out, "%" PRId64 " file%s changed in the run's private copy of the workspace",
		     changed_files, changed_files == 1 ? "" : "s");
}
