/*
 * Every event of audit.jsonl and every field of result.json, with its type. Nothing outside these
 * tables can be recorded. docs/formats.md says what each one means.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* The router reads hostile bytes, so it may send only its own kinds of event. */
enum event_sender {
	FROM_ROUTER = 1 << 0, /* or the gateway */
	FROM_SUPERVISOR = 1 << 1,
	FROM_EITHER = FROM_ROUTER | FROM_SUPERVISOR,
};

/* A list of these ends with a NULL name. */
struct schema_field {
	const char *name;
	unsigned type;			    /* the bits are in schema.c */
	const struct schema_field *members; /* of an object, unless it may hold anything */
};

struct schema_event {
	const char *name;
	enum event_sender senders;
	const struct schema_field *fields[3]; /* shared lists first, then its own */
};

extern const struct schema_event schema_events[]; /* ends with a NULL name */
extern const struct schema_field schema_result[];

/*
 * These give -EBADMSG for an unknown kind or field, a missing field or a wrong type. An event is
 * checked without the keys that the record adds (format, seq, time, run, prev), and may not bring
 * one of them along: in most JSON parsers it would overrule the record's.
 */
MUST_CHECK int schema_check_event(const json_t *event, enum event_sender from, struct error *err);
MUST_CHECK int schema_check_result(const json_t *result, struct error *err);

/* Parses and checks one event from the router. */
MUST_CHECK int router_event_parse(const char *text, size_t len, json_t **out, struct error *err);

/*
 * Each request that a service allows brings two events, `http` and `response`, of which the
 * supervisor needs to know nothing. True for one of those that fits the schema and is spelled
 * exactly as the record would spell it, so that it can be copied there without being parsed.
 */
bool router_event_is_routine(const char *text, size_t len);
