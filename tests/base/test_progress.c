#include "base/io.h"
#include "base/progress.h"
#include "tests/support/unit.h"

/* What a copy of two files prints, if it is `slow`. To be freed. */
static char *report(bool slow)
{
	AUTO_CLOSE int saved = dup(STDERR_FILENO), log = memory_file("log", "", 0);
	struct progress progress = { .doing = "copying", .what = "a\033b" };
	struct buf text = { 0 };

	assert_true(dup2(log, STDERR_FILENO) >= 0);
	progress.due_ms = slow ? 1 : UINT64_MAX;
	progress_add(&progress, 1, 1 << 20);
	progress.due_ms = UINT64_MAX;
	progress_add(&progress, 1, 2 << 20);
	progress_end(&progress);
	assert_true(dup2(saved, STDERR_FILENO) >= 0);
	assert_int_equal(lseek(log, 0, SEEK_SET), 0);
	assert_int_equal(read_all(log, 1000, &text), 0);
	return buf_take(&text);
}

static void only_a_long_copy_is_reported_and_not_when_muted(void **state)
{
	AUTO_FREE char *quick = report(false), *slow = report(true), *muted = NULL;

	progress_mute();
	muted = report(true);
	assert_string_equal(quick, "");
	assert_string_equal(slow, "agentrun: copying a\\x1bb: 1 files, 1 MiB so far\n"
				  "agentrun: copying a\\x1bb: 2 files, 3 MiB, done\n");
	assert_string_equal(muted, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_long_copy_is_reported_and_not_when_muted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
