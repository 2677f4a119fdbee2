/* What the supervisor does with the signals that it is sent. */
#pragma once

#include "base/error.h"

struct signals;
struct supervisor;

/* First of all: turns SIGPIPE and SIGXFSZ into errors, and undoes an inherited SIGCHLD ignore. */
void signals_prepare(void);

/* Blocks the signals that are passed on to the agent, and takes them on the event loop. */
MUST_CHECK int signals_watch(struct supervisor *s, struct signals **out, struct error *err);

/* Takes NULL. The signals stay blocked, so that none can come between a run and its result. */
void signals_free(struct signals *signals);

/* Drops those that are pending, and lets later ones have their usual effect. */
void signals_release(void);
