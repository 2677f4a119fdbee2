#include "launcher/limits/oom.h"

#include <poll.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"

/* A victim that is stuck in the kernel for longer does not shield the others. */
#define VICTIM_WAIT_MS 1000

void oom_see_kills(struct oom *oom, struct supervisor *s, uint64_t total)
{
	uint64_t before = oom->kills;

	if (total <= before)
		return;
	oom->kills = total;
	supervisor_record(s, json_pack("{ss sI}", "event", "oom_kill", "count",
				       (json_int_t)(total - before)));
}

static bool victim_is_dying(const struct oom *oom)
{
	struct pollfd exited = { .fd = oom->victim, .events = POLLIN };

	return oom->victim >= 0 && poll(&exited, 1, 0) == 0 &&
	       clock_now_ms() < oom->killed_ms + VICTIM_WAIT_MS;
}

bool oom_kill_largest(struct oom *oom, struct supervisor *s)
{
	const struct runtime *runtime = supervisor_runtime(s);
	struct killed_process killed;

	if (!runtime->kill_largest)
		return false;
	if (victim_is_dying(oom) || !runtime->kill_largest(&killed))
		return true;
	replace_fd(&oom->victim, killed.pidfd);
	oom->killed_ms = clock_now_ms();
	oom->kills++;
	supervisor_record(s, json_pack("{ss si so sI}", "event", "oom_kill", "count", 1, "process",
				       json_from_text(killed.name), "bytes",
				       (json_int_t)killed.bytes));
	return true;
}
