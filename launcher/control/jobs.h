/* Jobs, from the `exec` request to their result. */
#pragma once

#include "launcher/control/requests.h"
#include "protocol/init.h"

MUST_CHECK int jobs_exec(const struct request *request, struct error *err);
MUST_CHECK int jobs_signal(const struct request *request, struct error *err);

/* From init. The master stays the caller's. */
void jobs_give_terminal(uint32_t id, int master);
void jobs_ended(const struct init_ended *ended);

size_t jobs_running(void);

/* 0 if none has. */
uint64_t jobs_last_ended_ms(void);

/* Records the end of those that went down with init. */
void jobs_finish(struct supervisor *s);
