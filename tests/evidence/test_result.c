#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

#include "evidence/result.h"
#include "tests/support/state_fixture.h"

static const struct result success = { .outcome = OUTCOME_EXITED };

static void assert_outcome(const char *path, const char *outcome)
{
	AUTO_JSON json_t *object = json_load_file(path, 0, NULL);

	assert_string_equal(json_get_text(object, "outcome", "(unreadable)"), outcome);
}

static struct result_copy *open_copy(const char *path)
{
	struct result_copy *copy = NULL;

	assert_int_equal(result_copy_open(&copy, path, &err), 0);
	return copy;
}

TEST(exit_statuses)
{
	static const struct {
		struct result result;
		int status;
	} cases[] = {
		{ { .outcome = OUTCOME_EXITED }, 0 },
		{ { .outcome = OUTCOME_EXITED, .exit_code = 7 }, 7 },
		{ { .outcome = OUTCOME_SIGNALED, .signal = SIGKILL }, 137 },
		{ { .outcome = OUTCOME_ABORTED }, 124 },
		{ { .outcome = OUTCOME_ABORTED, .signal = SIGKILL }, 124 },
		{ { .outcome = OUTCOME_STOPPED }, 143 },
		{ { .outcome = OUTCOME_STOPPED, .signal = SIGINT }, 130 },
		{ { 0 }, 125 },
		{ { .exit_code = 1 }, 125 },
		{ { .exit_code = 126 }, 126 },
		{ { .exit_code = 127 }, 127 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_JSON json_t *object = result_to_json(&cases[i].result);

		assert_int_equal(result_exit_status(&cases[i].result), cases[i].status);
		assert_int_equal(json_integer_value(json_object_get(object, "exit_code")),
				 cases[i].status);
	}
}

TEST(optional_fields_are_written_only_once_they_apply)
{
	AUTO_JSON json_t *object =
		result_to_json(&(struct result){ .outcome = OUTCOME_ABORTED,
						 .identity = "spiffe://a.test",
						 .class = CLASS_OFFLINE,
						 .started = { 1000000000, 5000 } });

	assert_true(json_is_false(json_object_get(object, "attested")));
	assert_null(json_object_get(object, "changes"));
	assert_null(json_object_get(object, "quarantined"));
	assert_string_equal(json_get_text(object, "outcome", ""), "aborted");
	assert_string_equal(json_get_text(object, "class", ""), "offline");
	assert_string_equal(json_get_text(object, "started", ""), "2001-09-09T01:46:40.000005Z");
}

TEST(an_older_copy_is_gone_before_the_launch)
{
	struct result_copy *copy = open_copy("out.json");

	assert_int_equal(result_write(&success, NULL, copy, &err), 0);
	result_copy_close(copy);
	assert_outcome("out.json", "exited");
	result_copy_close(open_copy("out.json"));
	assert_int_equal(access("out.json", F_OK), -1);
}

TEST(links_planted_during_the_run_are_not_followed)
{
	assert_true(mkdir("out", 0700) == 0 && mkdir("victim", 0700) == 0);
	struct result_copy *copy = open_copy("out/r.json");

	assert_int_equal(symlink("../victim/r.json", "out/r.json"), 0);
	assert_true(rename("out", "moved") == 0 && symlink("victim", "out") == 0);
	assert_int_equal(result_write(&success, &fx.run, copy, &err), 0);
	assert_outcome("moved/r.json", "exited");
	assert_int_equal(rmdir("victim"), 0);
	result_copy_close(copy);
}

TEST(bad_places_are_refused_at_once)
{
	struct result_copy *copy = NULL;

	assert_error(result_copy_open(&copy, "missing/r.json", &err), ENOENT, "missing/r.json");
	assert_error(result_copy_open(&copy, "a", &err), EISDIR, "cannot replace a");
	assert_error(result_copy_open(&copy, "a/", &err), EISDIR, "does not name a file");
	assert_error(result_copy_open(&copy, "", &err), EISDIR, "does not name a file");
	assert_int_equal(mkfifo("unread", 0600), 0);
	assert_error(result_copy_open(&copy, "unread", &err), ENXIO, "unread");
}

TEST(a_descriptor_is_written_through)
{
	AUTO_CLOSE int fd = open("held.json", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	struct result_copy *copy = open_copy(path);

	assert_int_equal(result_write(&success, NULL, copy, &err), 0);
	assert_outcome("held.json", "exited");
	result_copy_close(copy);
}

TEST(when_one_file_fails_the_other_says_so)
{
	AUTO_FREE char *own = xasprintf("%s/" RESULT_FILE, fx.run.path);
	struct result_copy *copy = open_copy("out.json");

	assert_int_equal(mkdir("out.json", 0700), 0);
	assert_error(result_write(&success, &fx.run, copy, &err), EISDIR, "out.json");
	assert_outcome(own, "error");

	assert_true(rmdir("out.json") == 0 && unlink(own) == 0 && mkdir(own, 0700) == 0);
	assert_error(result_write(&success, &fx.run, copy, &err), EISDIR, RESULT_FILE);
	assert_outcome("out.json", "error");
	result_copy_close(copy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exit_statuses),
		cmocka_unit_test(optional_fields_are_written_only_once_they_apply),
		WITH_STATE(an_older_copy_is_gone_before_the_launch),
		WITH_STATE(links_planted_during_the_run_are_not_followed),
		WITH_STATE(bad_places_are_refused_at_once),
		WITH_STATE(a_descriptor_is_written_through),
		WITH_STATE(when_one_file_fails_the_other_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
