/* What a report keeps of a record. Every list has a cap, so memory does not grow with the run. */
#pragma once

#include "evidence/event.h"

#define ACTIVITY_TEXT_MAX 300 /* bytes kept of any one value */
#define ACTIVITY_BUCKETS 96

struct tally_row {
	char *name, *detail; /* together they are unique */
	char *why;	     /* of the first denial, else of the first event */
	uint64_t allowed, denied;
	uint64_t up, down; /* bytes, or tokens */
};

/* Rows in the order of their first event. */
struct tally {
	struct tally_row *v;
	size_t n;
	json_t *index;
	uint64_t left_out; /* events for which there was no row */
};

struct timeline_row {
	uint64_t ms, count;
	char *kind, *decision, *subject, *detail;
};

struct activity {
	struct tally reached, refused; /* destinations */
	struct tally requests, models, tools;
	struct timeline_row *timeline;
	size_t n_timeline, n_routine, n_denials;
	uint64_t timeline_left_out;

	/* Decisions over time. The buckets double in width whenever the run outgrows them. */
	struct bucket {
		uint64_t allowed, denied;
	} buckets[ACTIVITY_BUCKETS];
	uint64_t bucket_ms, first_ms, span_ms;

	char *boundary; /* the class, if the run was attested */
	uint64_t events, denials, tripwires, private_attempts, guard_denials, policy_changes, lost;
};

/* An event_fn, for a struct activity that started as { 0 }. */
void activity_add_event(json_t *event, void *activity);
void activity_free(struct activity *d);
