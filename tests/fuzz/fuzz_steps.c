/* A recording's jobs. An input is the lines of jobs.jsonl after its first, a form feed, and
 * jobs.data. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/json.h"
#include "cli/replay/job_command.h"
#include "cli/replay/job_verdict.h"
#include "cli/replay/packed_tree.h"
#include "evidence/recording.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static void use(const struct steps *steps)
{
	AUTO_POLICY struct policy *policy = fuzz_policy("");
	AUTO_JSON json_t *verdict = job_verdict_build(steps, steps);
	AUTO_JSON json_t *against_none = job_verdict_build(steps, &STEPS_INIT);

	require(json_is_true(json_object_get(verdict, "same")) && against_none);
	for (size_t i = 0; i < steps->n_jobs; i++) {
		AUTO_JOB_COMMAND struct job_command command = { 0 };
		AUTO_FREE char *description = steps_describe(steps, i);

		require(strlen(description) < 200);
		job_command_load(&command, steps, i, policy);
		for (size_t k = 0; k < command.env.n; k++)
			require(strchr(command.env.v[k], '='));
	}
}

void fuzz(const char *data, size_t len)
{
	const char *feed = len ? memchr(data, '\f', len) : NULL;
	const size_t lines = feed ? (size_t)(feed - data) : len, rest = feed ? len - lines - 1 : 0;
	AUTO_STEPS struct steps steps = STEPS_INIT;
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int dir = -1;
	char digest[SHA256_HEX + 1];

	packed_tree_digest(cursor_of(data, len), digest);
	packed_entries_digest(cursor_of(data, len), digest);
	buf_printf(&text, "{\"format\":%d}\n", JOB_STEPS_FORMAT);
	buf_add(&text, data, lines);
	scratch_enter();
	dir = open("/out", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	require(mkdirat(dir, RECORDING_NAME, 0700) == 0);
	require(write_new(dir, JOB_STEPS_PATH, 0600, text.data, text.len) == 0);
	require(write_new(dir, JOB_DATA_PATH, 0600, feed ? feed + 1 : "", rest) == 0);
	if (steps_open(&steps, dir, NULL) == 0)
		use(&steps);
	steps_close(&steps);
	close_fd(&dir);
	scratch_leave();
}
