/* The user's answers, from the control socket or the prompt. Each becomes a phase of the run. */
#pragma once

#include "base/strv.h"
#include "launcher/control/control.h"
#include "protocol/ask.h"

/*
 * For the run or the project, a destination is as in network.allow. Otherwise it is a question's
 * target, or its host. `client`, unless NULL, is answered once the router has the phase.
 */
MUST_CHECK int answers_give(struct supervisor *s, enum answer answer,
			    const struct strv *destinations, struct client *client,
			    struct error *err);
