#include "cli/compare/scored_run.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "evidence/event.h"
#include "evidence/result.h"

#define TAIL_MAX 4096	/* of the output; a longer last line is no number */
#define SCORE_MAX 1e100 /* so that sums of squares stay finite */
#define RESULT_MAX (1u << 20)

static void build_argv(const struct scored_run_request *request, struct strv *argv)
{
	static const char *const start[] = { "agentrun", "run", "--quiet", "--result=/dev/fd/3" };

	for (size_t i = 0; i < ARRAY_LEN(start); i++)
		strv_push(argv, start[i]);
	for (size_t i = 0; i < request->flags->n; i++)
		strv_take(argv, xasprintf("--%s=%s", request->flags->v[i].name,
					  request->flags->v[i].arg));
	strv_push(argv, "--");
	for (char *const *word = request->command; *word; word++)
		strv_push(argv, *word);
}

/* Keeps more than TAIL_MAX bytes of the end, if there are so many. */
static void read_tail(int fd, struct buf *tail)
{
	for (ssize_t n;
	     (n = TEMP_FAILURE_RETRY(read(fd, buf_reserve(tail, 1 << 16), 1 << 16))) > 0;) {
		buf_commit(tail, (size_t)n);
		if (tail->len > 2UL * TAIL_MAX) {
			memmove(tail->data, tail->data + tail->len - 2UL * TAIL_MAX,
				2UL * TAIL_MAX);
			buf_truncate(tail, 2UL * TAIL_MAX);
		}
	}
}

static json_t *last_number(struct buf *tail)
{
	const char *line;
	char *end;
	double score;

	while (tail->len && strchr(" \t\r\n", tail->data[tail->len - 1]))
		buf_truncate(tail, tail->len - 1);
	if (tail->len == 0)
		return json_null();
	line = memrchr(tail->data, '\n', tail->len) ?: tail->data;
	score = strtod(line, &end);
	if (end != tail->data + tail->len || end - line > TAIL_MAX || !(fabs(score) <= SCORE_MAX))
		return json_null();
	return json_real(score);
}

static int grade(const struct scored_run_request *request, int result_fd, struct buf *tail,
		 json_t **out, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *result = NULL;
	json_t *score;

	if (read_all(result_fd, RESULT_MAX, &text) == 0)
		result = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (!json_get_text(result, "run", NULL) || event_is(result, "outcome", "error") ||
	    event_is(result, "outcome", "stopped"))
		return fail(err, ECANCELED,
			    "a run failed or was stopped, so there is no comparison");
	/* What a run printed last before it was cut off is not its score. */
	if (!request->score_output)
		score = json_real(event_number(result, "exit_code") == 0);
	else
		score = event_is(result, "outcome", "exited") ? last_number(tail) : json_null();
	*out = json_pack("{sO sO sO so}", "run", json_object_get(result, "run"), "outcome",
			 json_object_get(result, "outcome"), "exit_code",
			 json_object_get(result, "exit_code"), "score", score);
	return 0;
}

int scored_run(const struct scored_run_request *request, json_t **out, struct error *err)
{
	AUTO_CLOSE int result = memory_file("result", "", 0), output = -1;
	AUTO_STRV struct strv argv = { 0 };
	AUTO_BUF struct buf tail = { 0 };
	AUTO_FREE char *program = NULL;
	int ends[2], r = install_path("bin/agentrun", &program, err);
	pid_t pid;

	if (r < 0)
		return r;
	if (result < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot prepare a run");
	output = ends[0];
	build_argv(request, &argv);
	pid = subprocess_start(
		&(struct subprocess){ .program = program,
				      .argv = argv.v,
				      SUBPROCESS_FDS(DEV_NULL, ends[1], STDERR_FILENO, result),
				      .death_signal = SIGTERM,
				      .keep_ignored = true },
		err);
	close_fd(&ends[1]);
	if (pid < 0)
		return pid;
	read_tail(output, &tail);
	(void)subprocess_wait(pid);
	return grade(request, result, &tail, out, err);
}
