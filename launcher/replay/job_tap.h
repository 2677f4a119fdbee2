/*
 * In a run that records or replays, the supervisor stands between a job and its client's pipes, and
 * keeps what passes until the job ends.
 */
#pragma once

#include "launcher/core/supervisor.h"

struct job_tap;

struct job_tap_request {
	uint32_t job;
	const struct init_start *start;
	const struct buf *list; /* of JOB_ entries, checked */
	const char *operation;
	uint64_t timeout_ms;
	int *streams; /* the client's pipes, which are replaced by those that the job is to get */
};

/* Leaves *out alone in an ordinary run. */
MUST_CHECK int job_tap_open(struct supervisor *s, const struct job_tap_request *request,
			    struct job_tap **out, struct error *err);

/* Takes NULL. */
void job_tap_signal(struct job_tap *tap, int signal, bool leader);

/* The job has ended. Calls `done`, perhaps at once, when all that it wrote is with the client. */
void job_tap_drain(struct job_tap *tap, void (*done)(void *arg), void *arg);

/* Takes NULL. What the job left in the background keeps its pipes. */
void job_tap_close(struct job_tap *tap, const json_t *result);

/* Once every job has been closed. */
void job_taps_stop(void);
