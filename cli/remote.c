#include "cli/remote.h"

#include <poll.h>

#include "base/clock.h"

#define RETRY_MS 5
#define TIMEOUT_MS 60000

int remote_attach(const struct run *run, struct agentrun_sandbox **out, struct error *err)
{
	for (uint64_t deadline = clock_now_ms() + TIMEOUT_MS; clock_now_ms() < deadline;) {
		AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
		bool live = run_status(run) == RUN_LIVE;
		int r = sandbox_attach(run->id, run->path, &sandbox, err);

		if (r < 0)
			return r;
		if (sandbox->was_live || !live) {
			*out = take_ptr(sandbox);
			return 0;
		}
		(void)poll(NULL, 0, RETRY_MS);
	}
	return fail(err, ETIMEDOUT, "run %s is live, but does not listen on this machine", run->id);
}

int remote_open(const char *what, struct agentrun_sandbox **sandbox, struct error *err)
{
	struct state state = STATE_INIT;
	struct run run = RUN_INIT;
	int r = state_open(&state, false, err);

	r = r ?: run_find(&run, &state, what, err);
	r = r ?: remote_attach(&run, sandbox, err);
	run_close(&run);
	state_close(&state);
	return r;
}
