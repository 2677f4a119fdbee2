/* Reads the steps that launcher/replay/job_log.h describes. They may be hostile. */
#pragma once

#include <jansson.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/strv.h"
#include "protocol/init.h"

enum step_kind {
	STEP_EXEC,
	STEP_INPUT,
	STEP_OUTPUT,
	STEP_CLOSE,
	STEP_SIGNAL,
	STEP_EXIT,
	STEP_POLICY, /* these two belong to no job */
	STEP_END,
};

struct step {
	enum step_kind kind;
	uint32_t job;	 /* an index into `jobs`: one less than its number */
	unsigned number; /* of the stream, or of the signal */
	bool leader;	 /* the signal is for the job's first process alone */
	uint32_t next;	 /* the job's next step, or 0 */
	uint64_t after_ms;
	struct cursor line, data;
};

struct logged_job {
	uint32_t first, last; /* its `exec` step, and its `exit` step unless the run crashed */
	bool disturbed;	      /* its client signalled it, or left an output unread */
};

/* Starts as STEPS_INIT. */
struct steps {
	struct step *v;
	size_t n;
	struct logged_job *jobs;
	size_t n_jobs, n_phases;
	int files[2]; /* the steps, and their data */
	struct cursor maps[2];
};
#define STEPS_INIT ((struct steps){ .files = { -1, -1 } })

/* `dir` is a run's, or an unpacked bundle. Where there was no job or phase, there is no step. */
MUST_CHECK int steps_open(struct steps *steps, int dir, struct error *err);
void steps_close(struct steps *steps);
#define AUTO_STEPS __attribute__((cleanup(steps_close)))

/* A new object with all the fields of a step. */
json_t *step_fields(const struct step *step);

/* The same for a job's `exit` step, and for the `end` step; NULL if there is none. */
json_t *steps_exit_of(const struct steps *steps, size_t job);
json_t *steps_end(const struct steps *steps);

/* Appends the entries of a job's list that have this tag. */
void steps_select(const struct steps *steps, size_t job, enum init_tag tag, struct strv *out);

/* The job's command or operation, cut to fit on a line; to be freed. */
char *steps_describe(const struct steps *steps, size_t job);

/* Whether a run with this `end` step was stopped, or ran out of time; no job decides that. */
bool steps_end_was_timed(const json_t *end);
