#include <signal.h>

#include "evidence/summary.h"
#include "tests/support/state_fixture.h"

static const struct result exited = { .run = "ID", .outcome = OUTCOME_EXITED, .wall_ms = 12 };
static char printed[8192];

static void add(struct summary *summary, const char *target, const char *reason, json_int_t count)
{
	AUTO_JSON json_t *event =
		json_pack("{ss ss ss ss ss sI}", "decision", "deny", "target", target, "reason",
			  reason, "rule", "deny = *.test", "address", "10.1.2.3", "count", count);

	summary_add(summary, event);
}

/* Frees the summary. */
static const char *print(struct summary *summary, const struct result *result, int64_t changed)
{
	FILE *out = fmemopen(printed, sizeof(printed), "w");

	summary_print(summary, result, changed, out);
	assert_int_equal(fclose(out), 0);
	summary_free(summary);
	return printed;
}

TEST(endings)
{
	struct result aborted = { .run = "ID",
				  .outcome = OUTCOME_ABORTED,
				  .reason = "wall",
				  .message = "too slow",
				  .wall_ms = 61500 };
	struct result failed = { .run = "ID", .message = "no such", .wall_ms = 2 };
	struct result killed = {
		.run = "ID", .outcome = OUTCOME_SIGNALED, .signal = SIGSEGV, .wall_ms = 1500
	};

	assert_string_equal(print(summary_new(), &exited, 0),
			    "agentrun: run ID exited with status 0 after 12ms\n"
			    "agentrun: no files changed in the workspace\n");
	assert_string_equal(print(summary_new(), &failed, 0),
			    "agentrun: run ID failed after 2ms: no such\n");
	assert_string_equal(print(summary_new(), &aborted, -1),
			    "agentrun: run ID was aborted (wall) after 1m01s: too slow\n");
	assert_string_equal(
		print(summary_new(), &killed, 1),
		"agentrun: run ID was killed by SIGSEGV after 1.5s\n"
		"agentrun: 1 file changed in the run's private copy of the workspace\n");
}

TEST(denials_fold_and_name_their_cure)
{
	AUTO_JSON json_t *allowed = json_pack("{ss ss}", "decision", "allow", "target", "ok.test");
	struct summary *summary = summary_new();

	summary_add(summary, allowed);
	add(summary, "a.test", "not-allowed", 0);
	add(summary, "203.0.113.9:22", "not-allowed", 0);
	add(summary, "a.test", "not-allowed", 4);
	add(summary, "b.test:80", "private", 0);
	add(summary, "c.test:80", "denied", 0);
	assert_int_equal(summary_denials(summary), 8);
	assert_string_equal(
		strchr(print(summary, &exited, -1), '\n') + 1,
		"agentrun: denied a.test (5 times): to allow it, add --allow a.test\n"
		"agentrun: denied 203.0.113.9:22: to allow it, add --allow 203.0.113.9:22\n"
		"agentrun: denied b.test:80: its address is private; to allow it, add --set network.private=10.1.2.3\n"
		"agentrun: denied c.test:80: by the rule 'deny = *.test'\n");
}

TEST(no_flag_is_offered_for_a_crafted_target)
{
	const char *const targets[] = { "*:80",	       "*.test",
					"a.test,*",    "$(id).test",
					"a.test;id",   "a b",
					"a.test:*",    "a.test:",
					"a.test:0",    "a.test:80;id",
					"-p",	       "0.0.0.0/0",
					"a\x1b[2J\nb", "udp://203.0.113.9:123" };

	for (size_t i = 0; i < ARRAY_LEN(targets); i++) {
		struct summary *summary = summary_new();

		add(summary, targets[i], "not-allowed", 1);
		const char *second = strchr(print(summary, &exited, -1), '\n') + 1;
		assert_null(strstr(second, "--allow"));
		assert_null(strchr(second, '\x1b'));
		assert_string_equal(strchr(second, '\n'), "\n");
	}
}

TEST(a_flood_stays_short_and_hides_no_tripwire)
{
	struct summary *summary = summary_new();

	for (int i = 0; i < 10000; i++) {
		AUTO_FREE char *target = xasprintf("h%d.test", i);

		add(summary, target, "not-allowed", 1);
	}
	add(summary, "answers.test", "tripwire", 1);
	assert_in_range(strlen(print(summary, &exited, -1)), 1, 600);
	assert_non_null(strstr(printed, "denied answers.test: by the rule"));
	assert_non_null(strstr(printed, "and 9996 more denied: see agentrun log ID\n"));
}

TEST(the_count_does_not_wrap)
{
	struct summary *summary = summary_new();

	for (int i = 0; i < 3; i++)
		add(summary, "a.test", "not-allowed", INT64_MAX);
	assert_true(summary_denials(summary) == INT64_MAX);
	summary_free(summary);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(endings),
		cmocka_unit_test(denials_fold_and_name_their_cure),
		cmocka_unit_test(no_flag_is_offered_for_a_crafted_target),
		cmocka_unit_test(a_flood_stays_short_and_hides_no_tripwire),
		cmocka_unit_test(the_count_does_not_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
