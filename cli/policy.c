#include "cli/policy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "evidence/result.h"
#include "policy/parse/flags.h"
#include "policy/parse/suggest.h"

static const struct subcommand {
	const char *name, *usage, *summary;
	int (*run)(const struct policy_call *call, struct error *err);
	bool takes_policy; /* as its first operand, with -p and the flags that mirror keys */
	bool run_first;	   /* but a run comes before that */
	int min, max;	   /* other operands */
	unsigned extras;   /* a bit for each enum policy_extra */
} subcommands[] = {
	{ "check", "POLICY", "read it, and warn of what cannot work here", policy_cmd_check,
	  .takes_policy = true },
	{ "show", "POLICY", "print it with all that it extends", policy_cmd_show,
	  .takes_policy = true, .extras = 1 << EXTRA_MARKDOWN },
	{ "hash", "POLICY", "print its egress hash", policy_cmd_hash, .takes_policy = true,
	  .extras = 1 << EXTRA_CANONICAL },
	{ "test", "POLICY [METHOD] URL", "say whether it allows a request, or HOST:PORT",
	  policy_cmd_test, .takes_policy = true, .min = 1, .max = 2,
	  .extras = 1 << EXTRA_RESOLVES_TO },
	{ "diff", "FIRST SECOND", "say whether the second allows the same, less or more",
	  policy_cmd_diff, .min = 2, .max = 2,
	  .extras = 1 << EXTRA_EXCEPTIONS | 1 << EXTRA_NARROWER_OK },
	{ "learn", "[RUN]", "propose the additions that a run lacked", policy_cmd_learn, .max = 1 },
	{ "set", "RUN POLICY", "give a live run its network rules and services", policy_cmd_set,
	  .takes_policy = true, .run_first = true, .min = 1, .max = 1 },
	{ "init", "[FILE]", "write a starter for your pip and npm indexes", policy_cmd_init,
	  .max = 1 },
};

enum { OPT_JSON = 0x100, OPT_EXTRA };

static const struct option options[] = {
	{ "canonical", no_argument, NULL, OPT_EXTRA + EXTRA_CANONICAL },
	{ "resolves-to", required_argument, NULL, OPT_EXTRA + EXTRA_RESOLVES_TO },
	{ "markdown", no_argument, NULL, OPT_EXTRA + EXTRA_MARKDOWN },
	{ "exceptions", required_argument, NULL, OPT_EXTRA + EXTRA_EXCEPTIONS },
	{ "narrower-ok", no_argument, NULL, OPT_EXTRA + EXTRA_NARROWER_OK },
	{ "json", no_argument, NULL, OPT_JSON },
	{ "help", no_argument, NULL, 'h' },
	POLICY_OPTIONS,
	{ 0 },
};

static int print_help(void)
{
	printf("usage: agentrun policy COMMAND [OPTIONS]\n\n");
	for (const struct subcommand *s = subcommands; s < subcommands + ARRAY_LEN(subcommands);
	     s++)
		printf("  %-5s %-19s %s\n", s->name, s->usage, s->summary);
	printf("\nPOLICY is a file (with a / or .ini) or a name, such as dev or offline.\n\n"
	       "      --json               print the answer as JSON\n"
	       "      --markdown           show: print the card to publish next to a score\n"
	       "      --exceptions FILE    diff: accept the differences that it lists\n"
	       "      --narrower-ok        diff: accept those that only take something away\n"
	       "      --canonical          hash: print the text that is hashed\n"
	       "      --resolves-to IP     test: also judge this answer to the look-up\n" POLICY_OPTIONS_HELP);
	return 0;
}

void policy_print_json(json_t *answer)
{
	(void)json_dumpf(answer, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	putchar('\n');
	json_decref(answer);
}

int policy_read(const char *arg, struct policy **out, struct error *err)
{
	struct policy_flag flag = { 'p', arg };

	return policy_flags_resolve(&(struct policy_flags){ &flag, 1 }, NULL, out, err);
}

static int find_subcommand(const char *name, const struct subcommand **out, struct error *err)
{
	struct suggestion nearest = { .word = name };

	for (size_t i = 0; i < ARRAY_LEN(subcommands); i++) {
		*out = &subcommands[i];
		if (strcmp(subcommands[i].name, name) == 0)
			return 0;
		suggest_offer(&nearest, subcommands[i].name);
	}
	if (nearest.distance <= 2)
		return fail(err, EINVAL, "unknown command \"policy %.80s\"; did you mean \"%s\"?",
			    name, nearest.best);
	return fail(err, EINVAL, "unknown command \"policy %.80s\"; see agentrun policy --help",
		    name);
}

static int refuse_option(const struct subcommand *sub, int opt, char **argv, struct error *err)
{
	for (const struct option *o = options; o->name; o++)
		if (o->val == opt)
			return fail(err, EINVAL, "policy %s takes no --%s", sub->name, o->name);
	if (optopt > 0 && optopt < OPT_JSON)
		return fail(err, EINVAL, "unknown option -%c; see agentrun policy --help", optopt);
	return fail(err, EINVAL, "unknown option %.80s; see agentrun policy --help",
		    argv[optind - 1]);
}

/* Returns 1 for --help. */
static int take_options(const struct subcommand *sub, int argc, char **argv,
			struct policy_call *call, struct policy_flags *flags, struct error *err)
{
	optind = 0;
	for (int opt;
	     (opt = getopt_long(argc, argv, ":h" POLICY_SHORT_OPTIONS, options, NULL)) != -1;) {
		unsigned extra = (unsigned)(opt - OPT_EXTRA);

		if (opt == 'h')
			return 1;
		if (opt == ':')
			return fail(err, EINVAL, "%.80s needs a value", argv[optind - 1]);
		if (opt == OPT_JSON)
			call->json = true;
		else if (extra < EXTRA_COUNT && (sub->extras & 1U << extra))
			call->extras[extra] = optarg ?: "";
		else if (!sub->takes_policy || !policy_flags_take(flags, opt, optarg))
			return refuse_option(sub, opt, argv, err);
	}
	return 0;
}

static const char *first_policy(const struct policy_flags *flags)
{
	for (size_t i = 0; i < flags->n; i++)
		if (flags->v[i].opt == 'p')
			return flags->v[i].arg;
	return NULL;
}

/* POLICY is applied before each -p. Since "-p FILE" comes as a habit, it may stand in for it. */
static int take_operands(const struct subcommand *sub, char **operands, int n,
			 struct policy_call *call, struct policy_flags *flags, struct error *err)
{
	bool method_first = sub->run == policy_cmd_test && n == 2 && first_policy(flags) &&
			    !operands[0][strspn(operands[0], "ABCDEFGHIJKLMNOPQRSTUVWXYZ")];

	if (sub->takes_policy && n > sub->min && !method_first) {
		char *policy = operands[sub->run_first];

		operands[sub->run_first] = operands[0];
		operands++;
		policy_flags_take(flags, 'p', policy);
		memmove(flags->v + 1, flags->v, (flags->n - 1) * sizeof(*flags->v));
		flags->v[0] = (struct policy_flag){ 'p', policy };
		n--;
	}
	call->policy_arg = first_policy(flags);
	call->operands = operands;
	if (n < sub->min || n > sub->max || (sub->takes_policy && !call->policy_arg))
		return fail(err, EINVAL, "usage: agentrun policy %s %s", sub->name, sub->usage);
	return 0;
}

static int dispatch(int argc, char **argv, struct policy_call *call, struct error *err)
{
	__attribute__((cleanup(policy_flags_free))) struct policy_flags flags = { 0 };
	AUTO_POLICY struct policy *policy = NULL;
	const struct subcommand *sub;
	int r;

	if (argc == 0)
		return fail(err, EINVAL, "policy needs a command; see agentrun policy --help");
	if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0)
		return print_help();
	r = find_subcommand(argv[0], &sub, err) ?: take_options(sub, argc, argv, call, &flags, err);
	if (r > 0)
		return print_help();
	r = r ?: take_operands(sub, argv + optind, argc - optind, call, &flags, err);
	if (r == 0 && sub->takes_policy)
		r = policy_flags_resolve(&flags, NULL, &policy, err);
	if (r < 0)
		return r;
	call->policy = policy;
	r = sub->run(call, err);
	call->policy = NULL;
	return r;
}

int cmd_policy(int argc, char **argv)
{
	struct policy_call call = { 0 };
	struct error err = { 0 };
	int r = dispatch(argc - 1, argv + 1, &call, &err);

	if (r >= 0)
		return command_finish(r);
	if (call.json)
		policy_print_json(
			json_pack("{sbso}", "ok", false, "error", json_from_text(err.text)));
	say("%s", err.text);
	return STATUS_FAILED;
}
