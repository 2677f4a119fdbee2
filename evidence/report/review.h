/* One run as a report sees it: its files, their integrity, and what deserves a look. */
#pragma once

#include <stdio.h>

#include "evidence/report/activity.h"
#include "evidence/verify.h"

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
