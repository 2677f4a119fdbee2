/* What became of each container's run, for the summary at the end. */
#pragma once

#include "docker/container.h"

/* Reads on in the run's record. True if a process has been killed for memory since last time. */
bool account_read(struct container *c);

/* Reads on as far as the event `start`, and returns it; or NULL. */
json_t *account_read_start(struct container *c);

/* Waits: ends its sandbox, and notes the result. */
void account_close(struct container *c);

/* Empties the file for the summary, unless `path` is NULL, so that a fault in it shows early. */
MUST_CHECK int account_open(const json_t *path, struct error *err);

/* Prints the summary, and writes it there as JSON. */
MUST_CHECK int account_conclude(int status, struct error *err);
