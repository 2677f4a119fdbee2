/* Quarantine: no process runs, no connection lasts and no timer counts, until the release. */
#pragma once

#include "launcher/core/supervisor.h"

/* `by` is "request" or "monitor". If the processes cannot be stopped, the run fails. */
void quarantine_begin(struct supervisor *s, const char *by, const char *message);

/* From now on, a run in quarantine can only be stopped. */
void quarantine_monitor_lost(void);
