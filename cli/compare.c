/* agentrun compare: one command under two policies. */
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/compare/comparison.h"
#include "cli/compare/scored_run.h"
#include "cli/output.h"
#include "cli/policy_options.h"

#define ROUNDS_MAX 10000

static struct {
	uint64_t rounds;
	bool score_output, json;
} settings = { .rounds = 1 };

/* First, second, second, first: a drift over time, or a cache warming up, falls on both alike. */
static int run_all(char **command, struct side sides[static 2], struct error *err)
{
	struct policy_flags *flags = &policy_flags_given;
	const struct scored_run_request request = { flags, command, settings.score_output };
	int r = 0;

	policy_flags_prepend(flags, ""); /* the place of each side's own policy */
	for (int i = 0; r == 0 && i < 2; i++) {
		flags->v[0].arg = sides[i].name;
		r = policy_flags_resolve(flags, NULL, &sides[i].policy, err);
	}
	for (uint64_t turn = 0; r == 0 && turn < 2 * settings.rounds; turn++) {
		struct side *side = &sides[(turn + 1) / 2 % 2];
		json_t *scored;

		flags->v[0].arg = side->name;
		r = scored_run(&request, &scored, err) ?: side_add_run(side, scored, err);
	}
	return r;
}

static int compare(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	struct side sides[2];
	struct timespec began;
	int r;

	if (!*call->command)
		return command_misuse(err, "compare takes %s", cmd_compare.takes);
	for (int i = 0; i < 2; i++)
		sides[i] = (struct side){ call->operands[i], NULL, json_array(), json_object() };
	clock_gettime(CLOCK_REALTIME, &began);
	r = run_all(call->command, sides, err);
	answer = r == 0 ? comparison_build(sides, began) : NULL;
	if (answer && settings.json)
		command_print_json_line(json_incref(answer));
	else if (answer)
		comparison_print(answer);
	for (int i = 0; i < 2; i++) {
		policy_free(sides[i].policy);
		json_decref(sides[i].runs);
		json_decref(sides[i].destinations);
	}
	return r;
}

static int set_rounds(const struct command_option *option, const char *value, struct error *err)
{
	if (!text_to_u64(value, ROUNDS_MAX, &settings.rounds) || settings.rounds == 0)
		return command_misuse(err, "-n takes 1 to %d", ROUNDS_MAX);
	return 0;
}

static int set_score(const struct command_option *option, const char *value, struct error *err)
{
	settings.score_output = strcmp(value, "output") == 0;
	if (!settings.score_output && strcmp(value, "exit") != 0)
		return command_misuse(err, "--score takes exit or output");
	return 0;
}

static const struct command_option options[] = {
	{ "runs", "N", "runs for each policy (default 1)", 'n', .set = set_rounds },
	{ "score", "exit|output", "how a run is scored (default exit)", .set = set_score },
	{ "json", NULL, "print the answer as JSON", .flag = &settings.json },
	{ .include = policy_options },
	{ 0 },
};

const struct command cmd_compare = {
	"compare",
	"FIRST SECOND -- COMMAND...",
	"Runs COMMAND under each of two policies, in turns and each time in a new sandbox. Prints\n"
	"the scores, their gap, and the destinations that only one side reached.",
	compare,
	.operands = { 2, 2 },
	.takes = "two policies, then -- and a command",
	.options = options,
	.takes_command = COMMAND_AFTER_DASHES,
	.notes =
		"By exit, status 0 scores 1 and any other 0. By output, the score is the number on the last\n"
		"line of standard output. The options from --policy on apply to both sides.",
};
