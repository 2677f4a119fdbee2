/* What became of each container's run, for the summary at the end. */
#pragma once

#include "docker/container.h"

/* Reads on in the run's record. True if a process has been killed for memory since last time. */
bool account_read(struct container *c);

/* Waits: ends its sandbox, and notes the result. */
void account_close(struct container *c);

/* Prints the summary, and writes it as JSON to `file` unless that is NULL. */
MUST_CHECK int account_conclude(const json_t *file, int status, struct error *err);
