/*
 * Whether anything in a sandbox has run. While nothing has, it cannot have taken memory or made a
 * process, and needs no sample. Asking costs one system call for each process.
 */
#pragma once

#include "launcher/core/supervisor.h"

struct activity;

/* `wake` is called when an alarm goes off. */
struct activity *activity_new(struct supervisor *s, event_callback_fn wake, void *arg);

/* Whether no process has run since the last call. When one has, the alarms are taken down. */
bool activity_is_idle(struct activity *activity);

/*
 * For an idle sandbox: sets an alarm for when one of its processes computes or exits. The kernel
 * looks only at its clock ticks, so one that wakes, forks and sleeps again may set off none.
 */
void activity_set_alarms(struct activity *activity);

/* Takes NULL. */
void activity_stop(struct activity *activity);
