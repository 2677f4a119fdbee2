#include "evidence/event.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"

bool event_is(const json_t *event, const char *key, const char *value)
{
	return strcmp(json_get_text(event, key, ""), value) == 0;
}

bool event_allowed(const json_t *event)
{
	return event_is(event, "decision", "allow") || event_is(event, "decision", "rewrite");
}

uint64_t event_number(const json_t *event, const char *key)
{
	return (uint64_t)MAX(json_integer_value(json_object_get(event, key)), 0);
}

uint64_t event_count(const json_t *event)
{
	return MIN(event_number(event, "count"), UINT32_MAX) ?: 1;
}

char *event_command(const json_t *argv, size_t max)
{
	struct buf line = { 0 };

	for (size_t i = 0; i < json_array_size(argv) && line.len <= max; i++) {
		AUTO_FREE char *word =
			text_shell_quote(json_string_value(json_array_get(argv, i)) ?: "");

		buf_printf(&line, "%s%s", i ? " " : "", word);
	}
	if (line.len > max) {
		buf_truncate(&line, max);
		buf_add_str(&line, "...");
	}
	return buf_take(&line);
}

bool event_target(const json_t *event, struct event_target *out)
{
	const char *whole = json_get_text(event, "target", ""), *udp = text_after(whole, "udp://");
	AUTO_FREE char *copy = xstrdup(udp ?: whole);
	char *host = copy, *colon = strrchr(copy, ':');
	uint64_t port = 0;

	if (!event_is(event, "event", "dns")) {
		if (!colon || !text_to_u64(colon + 1, UINT16_MAX, &port) || port == 0)
			return false;
		*colon = '\0';
		if (*host == '[' && colon[-1] == ']') {
			colon[-1] = '\0';
			host++;
		}
	}
	out->target = (struct target){ udp ? PROTO_UDP : PROTO_TCP, .port = (uint16_t)port };
	if (port && addr_parse(host, &out->target.addr))
		return true;
	out->target.name = out->name;
	return name_normalise(host, strlen(host), out->name);
}

int events_each(const struct run *run, event_fn *visit, void *arg, struct error *err)
{
	struct record_reader *reader = NULL;
	struct record_entry entry;
	int r = record_reader_open(&reader, run, err);

	if (r < 0)
		return r;
	while ((r = record_read(reader, &entry, err)) > 0)
		visit(entry.event, arg);
	record_reader_close(reader);
	return r;
}
