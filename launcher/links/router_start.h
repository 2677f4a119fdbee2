/* The router's process. It is started early, so that it loads while the run is being planned. */
#pragma once

#include <sys/types.h>

#include "base/account.h"
#include "evidence/recording.h"

/* The files of a run that records or replays. */
struct recording {
	bool replays;
	int files[RECORDING_FILES];
};

/* Starts the router or the gateway, which waits to be configured. `recording` may be NULL. */
MUST_CHECK int router_start(const struct account *account, bool gateway,
			    const struct recording *recording, struct error *err);

pid_t router_pid(void); /* 0 if there is none */

/* Gives a gateway the `ca` certificates, and returns our end of protocol/router.h. */
MUST_CHECK int router_take_channel(const char *pem, struct error *err);

/* Both kill it, if there is one. The second also reaps it. */
void router_kill(void);
void router_end(void);
