#include "cli/status/words.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"
#include "evidence/event.h"
#include "protocol/ask.h"

const char *words_duration(uint64_t ms, char out[static WORDS_MAX])
{
	const uint64_t s = (ms + 500) / 1000, m = s / 60;

	if (m >= 60)
		(void)snprintf(out, WORDS_MAX, "%" PRIu64 "h%02" PRIu64 "m", m / 60, m % 60);
	else if (m)
		(void)snprintf(out, WORDS_MAX, "%" PRIu64 "m%02" PRIu64 "s", m, s % 60);
	else
		(void)snprintf(out, WORDS_MAX, "%" PRIu64 "s", s);
	return out;
}

const char *words_time(const json_t *event, char out[static WORDS_MAX])
{
	struct tm tm = { 0 };
	time_t when = strptime(json_get_text(event, "time", ""), "%FT%T", &tm) ? timegm(&tm) : 0;

	if (!localtime_r(&when, &tm) || !strftime(out, WORDS_MAX, "%T", &tm))
		*out = '\0';
	return out;
}

/*
 * Each {field} in a pattern stands for its value, and drops the space before it if there is none.
 * The first row that fits counts; `needs` is a field that the event must have.
 */
static const struct wording {
	const char *event, *needs, *verb, *pattern;
} wordings[] = {
	{ "start", NULL, "started", "{command}" },
	{ "connect", NULL, "reached", "{target}" },
	{ "close", "error", "failed", "{target}: {error}" },
	{ "failure", NULL, "failed", "{target}: {error}" },
	{ "http", NULL, "requested", "{method} {target}{path}" },
	{ "inference", NULL, "called", "{model} at {target}" },
	{ "mcp", NULL, "called", "{rpc} {name} at {target}" },
	{ "ask", NULL, "asked for", "{target}" },
	{ "policy", "answer", "answered", "{destinations}: {answer}" },
	{ "policy", NULL, "policy", "is now {file} ({change})" },
	{ "publish", NULL, "published", "port {port} on {address}" },
	{ "inbound", NULL, "accepted", "a connection to {target}" },
	{ "extend", NULL, "extended", "by {added_ms}, to {limit_ms}" },
	{ "exec", "operation", "ran", "agentrun's own {operation} {command}" },
	{ "exec", NULL, "ran", "{command}" },
	{ "unguarded", NULL, "unguarded", "model call to {target}" },
	{ "credential", NULL, "failed", "the credential {service}: {error}" },
	{ "lost", NULL, "lost", "{count} packets, unjudged" },
	{ "oom_kill", NULL, "killed", "for lack of memory {process}" },
	{ "quarantine", NULL, "held", "in quarantine {message}" },
	{ "release", NULL, "released", "after {held_ms}" },
	{ "abort", NULL, "aborted", "{message}" },
	{ "exit", "message", "ended", "with status {exit_code}: {message}" },
	{ "exit", NULL, "ended", "with status {exit_code}" },
}, denial = { NULL, NULL, "denied", "{method} {rpc} {target}{path} {name} ({reason}) {error} {message}" };

static char *value_of(const json_t *event, const char *key)
{
	const json_t *value = json_object_get(event, key);
	char text[WORDS_MAX];
	enum answer answer;

	if (json_is_array(value))
		return event_command(value, WORDS_COMMAND_MAX);
	if (json_is_integer(value) && text_ends_with(key, "_ms"))
		return xstrdup(words_duration(event_number(event, key), text));
	if (json_is_integer(value))
		return xasprintf("%" PRIu64, event_number(event, key));
	if (strcmp(key, "answer") == 0 && answer_by_name(json_get_text(event, key, ""), &answer))
		return xstrdup(answer_forms[answer].done);
	return xasprintf("%.300s", json_string_value(value) ?: "");
}

static char *fill_in(const struct wording *wording, const json_t *event)
{
	AUTO_BUF struct buf text = { 0 };

	for (const char *at = wording->pattern; *at; at++) {
		AUTO_FREE char *key = *at == '{' ? xstrndup(at + 1, strcspn(at + 1, "}")) : NULL;
		AUTO_FREE char *value = key ? value_of(event, key) : xstrndup(at, 1);

		if (!*value && text_ends_with(buf_str(&text), " "))
			buf_truncate(&text, text.len - 1);
		if (text.len || *value != ' ')
			buf_add_str(&text, value);
		at += key ? strlen(key) + 1 : 0;
	}
	return xasprintf("%-9s %s", wording->verb, buf_str(&text));
}

char *words_event(const json_t *event)
{
	if (event_is(event, "decision", "deny"))
		return fill_in(&denial, event);
	if (event_is(event, "reason", REASON_SERVICE)) /* its requests say more */
		return NULL;
	for (const struct wording *w = wordings; w < wordings + ARRAY_LEN(wordings); w++)
		if (event_is(event, "event", w->event) &&
		    (!w->needs || json_object_get(event, w->needs)))
			return fill_in(w, event);
	return NULL;
}
