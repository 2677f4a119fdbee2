#include "router/audit.h"

#include <string.h>

#include "base/json.h"
#include "base/json_write.h"
#include "base/text.h"
#include "protocol/router.h"
#include "router/router.h"

static struct buf line;
static char batch[ROUTER_BATCH_MAX];
static size_t batch_len;
static uint64_t batches_sent;
static TAILQ_HEAD(, audit_wait) waits = TAILQ_HEAD_INITIALIZER(waits);

static void set(json_t *event, const char *key, json_t *value)
{
	if (json_object_set_new_nocheck(event, key, value) < 0)
		channel_fail("out of memory");
}

void audit_set_text(json_t *event, const char *key, const char *text)
{
	if (text)
		set(event, key, json_from_text(text));
}

void audit_set_number(json_t *event, const char *key, uint64_t number)
{
	set(event, key, json_integer((json_int_t)number));
}

json_t *audit_event(const char *kind)
{
	json_t *event = json_object();

	audit_set_text(event, "event", kind);
	return event;
}

json_t *audit_decision(const char *kind, const char *target, const struct verdict *verdict)
{
	json_t *event = audit_event(kind);

	audit_set_text(event, "decision", verdict->allow ? "allow" : "deny");
	audit_set_text(event, "target", target);
	audit_set_text(event, "rule", verdict->rule);
	audit_set_text(event, "reason", verdict->reason);
	return event;
}

const char *audit_target(const struct target *target, char out[static AUDIT_TARGET_MAX])
{
	const char *scheme = target->proto == PROTO_UDP ? "udp://" : "";
	struct endpoint endpoint = { target->addr, target->port };
	char text[ADDR_TEXT_MAX], *at = stpcpy(out, scheme);

	if (target->name) {
		at = mempcpy(at, target->name, strnlen(target->name, NAME_TEXT_MAX));
		stpcpy(stpcpy(at, ":"), text_from_u64(target->port, text));
	} else {
		stpcpy(at, endpoint_format(&endpoint, text));
	}
	return out;
}

static void add_key(const char *key)
{
	buf_add(&line, line.len > 0 ? ",\"" : "{\"", 2);
	buf_add_str(&line, key);
	buf_add(&line, "\":", 2);
}

void audit_write_text(const char *key, const char *text)
{
	if (!text)
		return;
	add_key(key);
	json_add_text(&line, text);
}

void audit_write_number(const char *key, uint64_t number)
{
	add_key(key);
	buf_add_number(&line, number);
}

void audit_write_fields(const json_t *fields)
{
	if (json_object_size(fields) == 0)
		return;
	buf_add_char(&line, line.len > 0 ? ',' : '{');
	if (!json_add_members(&line, fields, 0))
		channel_fail("an event is not valid JSON");
}

void audit_write_end(struct audit_wait *wait)
{
	buf_add_str(&line, "}\n");
	if (line.len > sizeof(batch))
		channel_fail("an event is too large to record");
	if (line.len > sizeof(batch) - batch_len)
		audit_flush();
	memcpy(batch + batch_len, line.data, line.len);
	batch_len += line.len;
	buf_truncate(&line, 0);
	if (wait) {
		wait->batch = batches_sent + 1;
		TAILQ_INSERT_TAIL(&waits, wait, link);
	}
}

void audit_record(json_t *event, struct audit_wait *wait)
{
	audit_write_fields(event);
	audit_write_end(wait);
	json_decref(event);
}

void audit_cancel(struct audit_wait *wait)
{
	if (wait->batch)
		TAILQ_REMOVE(&waits, wait, link);
	wait->batch = 0;
}

void audit_flush(void)
{
	if (batch_len == 0)
		return;
	channel_send(ROUTER_EVENTS, batch, batch_len);
	batch_len = 0;
	batches_sent++;
}

bool audit_acknowledge(uint64_t batches)
{
	struct audit_wait *wait;

	if (batches > batches_sent)
		return false;
	while ((wait = TAILQ_FIRST(&waits)) && wait->batch <= batches) {
		audit_cancel(wait);
		wait->recorded(wait->arg);
	}
	return true;
}
