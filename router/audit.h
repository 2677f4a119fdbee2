/* Events on their way to the record. Those of one turn of the loop travel as one batch. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "policy/decide/decide.h"

/* "udp://", a name, a colon and a port. */
#define AUDIT_TARGET_MAX (NAME_TEXT_MAX + 16)

/* Lives in whatever waits for an event to be recorded. Set the first two fields; zero the rest. */
struct audit_wait {
	void (*recorded)(void *arg);
	void *arg;

	uint64_t batch; /* 0 when not waiting */
	TAILQ_ENTRY(audit_wait) link;
};

/* A new event. protocol/schema.c lists the kinds and their fields. */
json_t *audit_event(const char *kind);
json_t *audit_decision(const char *kind, const char *target, const struct verdict *verdict);

/* Adds a field. @text may hold any bytes; NULL adds nothing. */
void audit_set_text(json_t *event, const char *key, const char *text);
void audit_set_number(json_t *event, const char *key, uint64_t number);

/* A target as events spell it: "name:80", "[2001:db8::1]:80", "udp://name:123". Returns @out. */
const char *audit_target(const struct target *target, char out[static AUDIT_TARGET_MAX]);

/*
 * Queues @event and takes the reference. With a @wait, its function is called, in a later turn,
 * once the event is in the record: send nothing upstream before that. Denials go by way of
 * denial_record() instead.
 */
void audit_record(json_t *event, struct audit_wait *wait);

/*
 * The same in steps, with nothing allocated, for the events that each request brings. Write
 * `event` first, and the rest in the order of protocol/schema.c: the supervisor then copies the
 * line without parsing it.
 */
void audit_write_text(const char *key, const char *text);
void audit_write_number(const char *key, uint64_t number);
void audit_write_fields(const json_t *fields); /* an object's members; takes NULL */
void audit_write_end(struct audit_wait *wait);

/* The event is still recorded, but nobody is called. Harmless when not waiting. */
void audit_cancel(struct audit_wait *wait);

/* Sends the open batch, if there is one. */
void audit_flush(void);

/* The first @batches are in the record. False if that many were never sent. */
bool audit_acknowledge(uint64_t batches);

/*
 * denial.c: records denials so that a flood of them cannot fill the disk, and yet each is counted.
 *
 * Within a window, the first few denials that are alike get a line each and the rest share one
 * with a `count`. Lines also draw on a budget; when it is spent, denials of any target share a line
 * whose target is "*".
 */
#define DENIAL_WINDOW_MS 200
#define DENIAL_ALIKE_MAX 8
#define DENIAL_BUDGET_LINES 10000
#define DENIAL_REFILL_MS 10 /* one more line */

/* Takes the reference to an audit_decision(). Denials are alike when all their fields are. */
void denial_record(json_t *event);

/* Ends the window now. */
void denial_flush(void);
