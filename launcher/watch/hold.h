/*
 * The `hold` request stops a run's processes while a client copies its files. Unlike a quarantine,
 * it leaves connections and timers alone. The request brings one end of a socket pair, and the hold
 * lasts until either side closes its end. So a client that dies cannot leave the run stopped, and
 * a client can tell that its hold has ended early.
 */
#pragma once

#include "launcher/core/supervisor.h"

/* Ends every hold. A process can have only one tracer, so a quarantine does this first. */
void hold_end_all(void);
