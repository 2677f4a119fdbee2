/* One run as a report sees it: its files, their integrity, and what deserves a look. */
#pragma once

#include <stdio.h>

#include "evidence/event.h"
#include "evidence/signature.h"

/* activity.c: what a report keeps of a record. Every list has a cap, so memory does not grow with
 * the run. */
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

#define REVIEW_FILES_MAX 1000

enum severity { SEVERITY_NONE, SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ALARM };
extern const char *const severity_names[]; /* also classes in the style sheet */

struct finding {
	enum severity severity;
	char *text;
};

struct review {
	char id[RUN_ID_LEN + 1];
	json_t *description, *result; /* run.json and result.json; either may be NULL */
	struct policy *policy;	      /* may be NULL */
	struct verification verification;
	struct activity activity;

	/* The gravest first; there is always one. */
	struct finding *findings;
	size_t n_findings;
	uint64_t sort_key; /* the most suspicious run has the highest */

	/* For the caller to fill in: the first REVIEW_FILES_MAX changes, and how many there are. */
	struct strv paths, kinds;
	uint64_t n_files;
	struct error files_missing; /* why there is no list, or "" */
};

/* `review` starts as { 0 }. Free it whatever the result. */
MUST_CHECK int review_run(struct review *review, const struct run *run, const struct strv *keys,
			  struct error *err);
void review_free(struct review *review);

/* The run's name, or else its id. */
const char *review_title(const struct review *review);

/* "exited 0", "aborted (wall)"; to be freed. */
char *review_outcome(const struct review *review);

uint64_t review_duration_ms(const struct review *review);

/* Writes all about the run, as one HTML element. */
void review_write(const struct review *review, bool alone, FILE *out);
