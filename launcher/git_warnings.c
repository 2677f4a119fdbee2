/* Tells the user, before the agent starts, where git inside differs from git outside. */
#include "base/text.h"
#include "launcher/agent/detach.h"
#include "launcher/core/supervisor.h"
#include "overlay/mount/git.h"

static int start(struct supervisor *s, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(s);
	const struct strv *warnings = git_setup_warnings(plan->root);

	for (size_t i = 0; i < warnings->n; i++)
		if (plan->options->detached)
			detach_say(warnings->v[i]);
		else if (!plan->options->quiet)
			say("%s", warnings->v[i]);
	return 0;
}

const struct supervisor_part git_warnings_part = { .start = start };
