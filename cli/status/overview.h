/* What `status` knows of a run: from its record, its supervisor and its files. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"
#include "evidence/report/review.h"
#include "library/sandbox.h"

#define OVERVIEW_ROWS_MAX 1000 /* of each list */

struct totals {
	struct activity activity;
	uint64_t connections, requests, tokens;
};

/* An event_fn, for a struct totals that started as { 0 }. */
void totals_add(json_t *event, void *arg);

/* "3 connections, 1 request, 0 denials, 120 tokens", to be freed. */
char *totals_format(const struct totals *totals);

struct overview {
	const struct run *run;
	struct agentrun_sandbox *sandbox; /* NULL unless it was live */
	bool live;
	json_t *facts; /* as --json prints them */
	struct totals totals;
	struct strv recent; /* the latest events in words, oldest first */

	/* Private. */
	struct record_reader *reader;
	uint64_t files_due_ms;
};

/* Starts as { .run = run }. Each update reads only the events that are new. */
MUST_CHECK int overview_update(struct overview *o, struct error *err);
void overview_free(struct overview *o);
