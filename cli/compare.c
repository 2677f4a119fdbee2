/* agentrun compare: one command under two policies. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/compare/comparison.h"
#include "cli/compare/scored_run.h"
#include "cli/policy.h"
#include "evidence/result.h"

#define ROUNDS_MAX 10000

static const char usage[] =
	"usage: agentrun compare FIRST SECOND [OPTIONS] -- COMMAND...\n"
	"\n"
	"Runs COMMAND under each of two policies, in turns and each time in a new sandbox. Prints\n"
	"the scores, their gap, and the destinations that only one side reached.\n"
	"\n"
	"  -n, --runs N             runs for each policy (default 1)\n"
	"      --score exit|output  1 for exit status 0, else 0 (the default); or the number on\n"
	"                           the last line of standard output\n"
	"      --json               print the answer as JSON\n"
	"\n"
	"These apply to both sides:\n" POLICY_OPTIONS_HELP;

struct plan {
	struct policy_flags flags; /* the first is the side's own policy */
	struct scored_run_request request;
	uint64_t rounds;
	bool json;
};

/* First, second, second, first: a drift over time, or a cache warming up, falls on both alike. */
static int run_all(struct plan *plan, struct condition c[static 2], struct error *err)
{
	int r = 0;

	for (int i = 0; r == 0 && i < 2; i++) {
		plan->flags.v[0].arg = c[i].name;
		r = policy_flags_resolve(&plan->flags, NULL, &c[i].policy, err);
	}
	for (uint64_t turn = 0; r == 0 && turn < 2 * plan->rounds; turn++) {
		struct condition *side = &c[(turn + 1) / 2 % 2];
		json_t *trial;

		plan->flags.v[0].arg = side->name;
		r = scored_run(&plan->request, &trial, err) ?: condition_add(side, trial, err);
	}
	return r;
}

static int compare(struct plan *plan, char **names)
{
	struct condition c[2];
	struct timespec began;
	struct error err;
	int r;

	for (int i = 0; i < 2; i++)
		c[i] = (struct condition){ names[i], NULL, json_array(), json_object() };
	clock_gettime(CLOCK_REALTIME, &began);
	r = run_all(plan, c, &err);

	AUTO_JSON json_t *answer = r == 0 ? comparison_build(c, began) : NULL;
	if (!answer)
		say("%s", err.text);
	else if (plan->json)
		policy_print_json(json_incref(answer));
	else
		comparison_print(answer);
	for (int i = 0; i < 2; i++) {
		policy_free(c[i].policy);
		json_decref(c[i].trials);
		json_decref(c[i].destinations);
	}
	return r < 0 ? STATUS_FAILED : 0;
}

static int parse_and_compare(struct plan *plan, int argc, char **argv)
{
	static const struct option options[] = {
		POLICY_OPTIONS,
		{ "runs", required_argument, NULL, 'n' },
		{ "score", required_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int ours = 1;

	while (ours < argc && strcmp(argv[ours], "--") != 0)
		ours++;
	for (int opt;
	     (opt = getopt_long(ours, argv, ":hn:" POLICY_SHORT_OPTIONS, options, NULL)) != -1;) {
		switch (opt) {
		case 'n':
			if (!text_to_u64(optarg, ROUNDS_MAX, &plan->rounds) || plan->rounds == 0)
				return command_misuse("compare", "-n takes 1 to %d", ROUNDS_MAX);
			break;
		case 's':
			plan->request.score_output = strcmp(optarg, "output") == 0;
			if (!plan->request.score_output && strcmp(optarg, "exit") != 0)
				return command_misuse("compare", "--score takes exit or output");
			break;
		case 'j':
			plan->json = true;
			break;
		case 'h':
			(void)fputs(usage, stdout);
			return 0;
		default:
			if (!policy_flags_take(&plan->flags, opt, optarg))
				return command_bad_option("compare", opt, argv);
		}
	}
	if (ours - optind != 2 || ours + 1 >= argc)
		return command_misuse("compare", "it takes two policies, then -- and a command");
	plan->request.command = argv + ours + 1;
	return compare(plan, argv + optind);
}

int cmd_compare(int argc, char **argv)
{
	struct plan plan = { .request.flags = &plan.flags, .rounds = 1 };
	int status;

	policy_flags_take(&plan.flags, 'p', "");
	status = parse_and_compare(&plan, argc, argv);
	policy_flags_free(&plan.flags);
	return status;
}
