/* Reading and printing recorded events, which hold the agent's words. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "evidence/record.h"
#include "policy/decide/decide.h"

bool event_is(const json_t *event, const char *key, const char *value);

/* Whether it is a decision that let the request through, perhaps rewritten. */
bool event_allowed(const json_t *event);

/* A field that counts something; 0 if it is absent or negative. */
uint64_t event_number(const json_t *event, const char *key);

/* How many like events the line stands for. */
uint64_t event_count(const json_t *event);

/* The words as a shell reads them, cut to `max` bytes and "..." if longer; to be freed. */
MUST_CHECK char *event_command(const json_t *argv, size_t max);

struct event_target {
	struct target target; /* the port is 0 for a look-up */
	char name[NAME_TEXT_MAX];
};

/* False unless `target` is one host, by TCP or UDP. */
bool event_target(const json_t *event, struct event_target *out);

/* Calls `visit` for each event of the run. Fails where the chain is broken. */
typedef void event_fn(json_t *event, void *arg);
MUST_CHECK int events_each(const struct run *run, event_fn *visit, void *arg, struct error *err);

/*
 * Prints one line for an event of any kind: time, kind, decision and target, then its other
 * fields as key=value. Long values are cut, and nothing in it can act on a terminal.
 */
void render_event(json_t *event, FILE *out);
