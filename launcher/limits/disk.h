/* limits.disk: a helper process adds up what the agent has written, and exits when too much. */
#pragma once

#include "launcher/core/supervisor.h"
#include "launcher/helper/helper.h"

struct disk_meter {
	pid_t pid;   /* 0 if there is none, or it has been reaped */
	int channel; /* becomes readable when the meter has a verdict */
	enum disk_verdict verdict;
};

/* Before the agent starts. Stop the meter even after a failure. */
MUST_CHECK int disk_meter_start(struct disk_meter *meter, const struct supervisor *s,
				struct error *err);

/* Waits for the verdict, after one last sample if there is none yet. */
enum disk_verdict disk_meter_verdict(struct disk_meter *meter);

void disk_meter_stop(struct disk_meter *meter);
