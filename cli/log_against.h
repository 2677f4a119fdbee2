/* agentrun log --against: the requests of a run that another policy would have refused. */
#pragma once

#include "evidence/rejudge.h"

struct against;

MUST_CHECK int against_open(struct against **out, const struct run *run, const char *policy,
			    struct error *err);

/* Prints the event, with the other policy's decision, unless that would have allowed it too. */
void against_print(struct against *against, json_t *event, bool json);

/* Says how many there were. */
void against_sum_up(const struct against *against);

/* Takes NULL. */
void against_close(struct against *against);
