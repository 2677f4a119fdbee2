#include "cli/policy.h"

#include <string.h>

#include "base/json.h"
#include "base/lines.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy_options.h"

#define WITH_POLICY "check show hash test set"
#define NETWORK_ONLY "hash test set"

struct policy_settings policy_settings;

int policy_read(const char *arg, struct policy **out, struct error *err)
{
	struct policy_flag flag = { POLICY_FLAG_FILE, NULL, arg };

	return policy_flags_resolve(&(struct policy_flags){ &flag, 1 }, NULL, out, err);
}

static const char *first_policy(void)
{
	for (size_t i = 0; i < policy_flags_given.n; i++)
		if (policy_flag_is_file(&policy_flags_given.v[i]))
			return policy_flags_given.v[i].arg;
	return NULL;
}

/* POLICY is applied before each -p. It may be left out if there is a -p. */
static void take_policy_operand(struct invocation *call)
{
	const struct command *sub = call->subcommand;
	char **operands = call->operands;
	size_t position = sub->run == policy_cmd_set; /* which has a run first */
	bool method_first = sub->run == policy_cmd_test && call->n_operands == 2 &&
			    first_policy() &&
			    !operands[0][strspn(operands[0], "ABCDEFGHIJKLMNOPQRSTUVWXYZ")];

	if (call->n_operands == sub->operands.min || method_first)
		return;
	policy_flags_prepend(&policy_flags_given, operands[position]);
	operands[position] = operands[0];
	call->operands++;
	call->n_operands--;
}

/* These subcommands go by the network rules and the services alone. */
static void warn_of_unused_flags(const struct command *sub)
{
	for (size_t i = 0; i < policy_flags_given.n; i++) {
		const struct policy_flag *flag = &policy_flags_given.v[i];
		const char *key = flag->key ?: blanks_skip(flag->arg);

		if (!policy_flag_is_file(flag) && !text_after_nocase(key, "network") &&
		    !text_after_nocase(key, "service") && !text_after_nocase(key, "policy.extends"))
			say("warning: --%s has no effect: policy %s uses only network rules and "
			    "services, and not %.*s",
			    flag->name, sub->name, (int)strcspn(key, "="), key);
	}
}

static int run(struct invocation *call, struct error *err)
{
	const struct command *sub = call->subcommand;
	AUTO_POLICY struct policy *policy = NULL;
	int r;

	if (!command_is_among(sub->name, WITH_POLICY))
		return sub->run(call, err);
	take_policy_operand(call);
	policy_settings.policy_arg = first_policy();
	if (!policy_settings.policy_arg)
		return command_misuse(err, "policy %s takes %s", sub->name, sub->usage);
	r = policy_flags_resolve(&policy_flags_given, NULL, &policy, err);
	if (r == 0 && command_is_among(sub->name, NETWORK_ONLY))
		warn_of_unused_flags(sub);
	policy_settings.policy = policy;
	return r ?: sub->run(call, err);
}

static void print_error_as_json(const struct error *err)
{
	if (policy_settings.json)
		command_print_json_line(
			json_pack("{sbso}", "ok", false, "error", json_from_text(err->text)));
}

static const struct command subcommands[] = {
	{ "check", "POLICY", "read it, and warn of what cannot work here", policy_cmd_check,
	  .operands = { 0, 1 } },
	{ "show", "POLICY", "print it with all that it extends", policy_cmd_show,
	  .operands = { 0, 1 } },
	{ "hash", "POLICY", "print its egress hash", policy_cmd_hash, .operands = { 0, 1 } },
	{ "test", "POLICY [METHOD] URL", "say whether it allows a request, or HOST:PORT",
	  policy_cmd_test, .operands = { 1, 3 } },
	{ "diff", "FIRST SECOND", "say whether the second allows the same, less or more",
	  policy_cmd_diff, .operands = { 2, 2 } },
	{ "learn", "[RUN]", "propose the additions that a run lacked", policy_cmd_learn,
	  .operands = { 0, 1 } },
	{ "set", "RUN POLICY", "give a live run its network rules and services", policy_cmd_set,
	  .operands = { 1, 2 } },
	{ "init", "[FILE]", "write a starter for your pip and npm indexes", policy_cmd_init,
	  .operands = { 0, 1 } },
	{ 0 },
};

static const struct command_option options[] = {
	{ "json", NULL, "print the answer as JSON", .flag = &policy_settings.json },
	{ "markdown", NULL, "print the card to publish next to a score",
	  .flag = &policy_settings.markdown, .only = "show" },
	{ "egress", NULL, "keep the card to the ways out", .flag = &policy_settings.egress,
	  .only = "show" },
	{ "exceptions", "FILE", "accept the differences that it lists",
	  .text = &policy_settings.exceptions, .only = "diff" },
	{ "narrower-ok", NULL, "accept those that only take something away",
	  .flag = &policy_settings.narrower_ok, .only = "diff" },
	{ "canonical", NULL, "print the text that is hashed", .flag = &policy_settings.canonical,
	  .only = "hash" },
	{ "resolves-to", "IP", "also judge this answer to the look-up",
	  .text = &policy_settings.resolves_to, .only = "test" },
	{ .include = policy_options, .only = WITH_POLICY },
	{ 0 },
};

const struct command cmd_policy = {
	"policy",
	"COMMAND",
	"POLICY is a file (with a / or .ini) or a name, such as dev or offline.",
	run,
	.options = options,
	.subcommands = subcommands,
	.on_error = print_error_as_json,
};
