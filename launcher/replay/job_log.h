/*
 * The steps of a recorded run's jobs and phases, in order. After {"format":1}, each line of
 * recording/jobs.jsonl is a `step`. It owns the next `length` bytes of jobs.data, and came
 * `after_ms` after the last, if a process was running. Besides `job`, the steps have:
 *
 *	exec			the request's fields, joined and withheld; its bytes are the list
 *	input, output, close	stream
 *	signal			signal
 *	exit			the job's result; stdout and stderr, each with bytes and sha256
 *	policy			nothing: the next policy.N.ini applies
 *	end			the run's outcome and reason
 */
#pragma once

#include "launcher/core/supervisor.h"

/* Takes the reference. The first step makes the files. If it cannot be kept, the run fails. */
void job_log_step(struct supervisor *s, json_t *step, const void *data, size_t len);

/* Bytes of a job's stream. Returns whether they began a step, and did not extend the last. */
bool job_log_bytes(struct supervisor *s, uint32_t job, int stream, const void *data, size_t len);

/* After a job has ended: if no process is left, the time until the next step does not matter. */
void job_log_check_idle(struct supervisor *s);

/* Adds the last step, if there was a first. */
void job_log_finish(struct supervisor *s, const struct result *result);
