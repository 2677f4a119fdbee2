#include "policy/keys/key.h"

#define FIELD(name) offsetof(struct policy_monitor, name)

static const char *const no_yes[] = { "no", "yes", NULL };

static const struct key keys[] = {
	{ "command", &type_command, FIELD(command), KEY_MAY_BE_EMPTY, NULL },
	{ "approve", &type_choice, FIELD(approve), 0, no_yes },
	{ "timeout", &type_duration, FIELD(timeout_ms), 0, NULL },
	{ 0 },
};

static int finish(struct policy *p, struct error *err)
{
	if (p->monitor.approve && !p->monitor.command)
		return fail(err, EINVAL, "monitor.approve needs a monitor.command to ask");
	if (p->monitor.timeout_ms == 0)
		return fail(err, EINVAL, "monitor.timeout must be above zero");
	return 0;
}

const struct section section_monitor = {
	.name = "monitor",
	.offset = offsetof(struct policy, monitor),
	.keys = keys,
	.finish = finish,
};
