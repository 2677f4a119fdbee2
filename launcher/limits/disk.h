/* limits.disk: a process of its own adds up what the agent has written, and exits when too much. */
#pragma once

#include "launcher/core/supervisor.h"

struct disk_meter;

/* Before the agent starts. */
MUST_CHECK int disk_meter_start(const struct supervisor *s, uint64_t limit, struct disk_meter **out,
				struct error *err);

/* Becomes readable when the meter has a verdict. */
int disk_meter_fd(const struct disk_meter *meter);

/* Waits for the verdict, after one last sample if there is none yet: 1 over, 0 within, or -EIO. */
int disk_meter_verdict(struct disk_meter *meter);

void disk_meter_free(struct disk_meter *meter);
