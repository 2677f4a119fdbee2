#include "policy/keys/key.h"

#define FIELD(name) offsetof(struct policy_limits, name)

static const char *const on_memory[] = {
	[ON_MEMORY_ABORT] = "abort", [ON_MEMORY_KILL] = "kill", NULL
};

static const struct key keys[] = {
	{ "wall", &type_timeout, FIELD(wall_ms), 0, NULL },
	{ "idle", &type_timeout, FIELD(idle_ms), 0, NULL },
	{ "cpu_time", &type_timeout, FIELD(cpu_time_ms), 0, NULL },
	{ "grace", &type_duration, FIELD(grace_ms), 0, NULL },
	{ "denials", &type_count, FIELD(denials), 0, NULL },
	{ "memory", &type_size, FIELD(memory), 0, NULL },
	{ "on_memory", &type_choice, FIELD(on_memory), KEY_OMIT_DEFAULT, on_memory },
	{ "processes", &type_count, FIELD(processes), 0, NULL },
	{ "disk", &type_size, FIELD(disk), 0, NULL },
	{ "output", &type_size, FIELD(output), 0, NULL },
	{ "upload", &type_size, FIELD(upload), 0, NULL },
	{ "record", &type_size, FIELD(record), KEY_OMIT_DEFAULT, NULL },
	{ 0 },
};

static int finish(struct policy *p, struct error *err)
{
	if (p->limits.denials == 0) /* "tolerate none" is an abort at the first */
		p->limits.denials = 1;
	if (p->limits.processes == 0)
		return fail(err, EINVAL,
			    "limits.processes: the agent itself is one; for no limit, write none");
	return 0;
}

const struct section section_limits = {
	.name = "limits",
	.offset = offsetof(struct policy, limits),
	.keys = keys,
	.finish = finish,
};
