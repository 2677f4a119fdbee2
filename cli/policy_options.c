#include "cli/policy_options.h"

#include <string.h>

#include "base/alloc.h"

struct policy_flags policy_flags_given;

static int add(const struct command_option *option, const char *value, struct error *err)
{
	ARRAY_PUSH(policy_flags_given.v, policy_flags_given.n,
		   (struct policy_flag){ option->name, option->key, value });
	return 0;
}

static int add_variable(const struct command_option *option, const char *value, struct error *err)
{
	struct command_option chosen = *option;

	chosen.key = strchr(value, '=') ? "env.set" : "env.pass";
	return add(&chosen, value, err);
}

const struct command_option policy_options[] = {
	{ POLICY_FLAG_FILE, "FILE|NAME", "apply a policy; repeats apply in order, flags last", 'p',
	  .set = add },
	{ "allow", "DEST", "allow HOST[:PORT], *.DOMAIN, an address or a range", .set = add,
	  .key = "network.allow" },
	{ "timeout", "DURATION", "abort the run after this long (default 1h; or none)", .set = add,
	  .key = "limits.wall" },
	{ "cache", "DIR", "mount DIR as a private overlay, dropped at the end", .set = add,
	  .key = "files.cache" },
	{ "read", "DIR", "mount DIR read-only ('DIR -> PATH' moves it)", .set = add,
	  .key = "files.read" },
	{ "write", "DIR", "mount DIR so that writes reach the host", .set = add,
	  .key = "files.write" },
	{ "env", "NAME[=VALUE]", "pass or set a variable", .set = add_variable },
	{ "set", "SECTION.KEY=VALUE", "set any policy key", .set = add },
	{ 0 },
};
