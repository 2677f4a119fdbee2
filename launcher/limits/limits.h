/* The limits that abort a run. Those on time share a timer that sleeps until one could fire. */
#pragma once

#include "launcher/supervisor.h"

struct limits *limits_new(struct supervisor *s);

/* Tells the user when the run will be aborted. */
void limits_announce(const struct limits *limits);

/* Call once init is ready, and before it has started any job. */
MUST_CHECK int limits_start(struct limits *limits, struct error *err);

/* When init is to end the sandbox by itself, in case we cannot; 0 for never. */
uint64_t limits_backstop_ms(const struct limits *limits);

/* Aborts the run if a limit has been reached. The timer calls this. */
void limits_check(struct limits *limits);

/* The same for amounts, which may have been passed just before the agent ended. Takes NULL. */
void limits_check_counts(struct limits *limits);

/* For each of the router's events, after it was recorded: tripwires and the count of denials. */
void limits_see_event(struct limits *limits, const json_t *event);

/* Notes what has been used, before a SIGKILL of init makes the kernel forget it. */
void limits_sample_now(struct limits *limits);

/* Once no process is left: completes the result, and frees `limits`. Takes NULL. */
void limits_finish(struct limits *limits);
