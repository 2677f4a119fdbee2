#include "launcher/replay/job_log.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "evidence/event.h"
#include "evidence/recording.h"

/* Input that comes after a longer pause may be an answer to something, and keeps its own time. */
#define INPUT_GAP_MS 20

static struct job_log {
	int steps, data;
	uint64_t last_ms; /* of the latest step */
	bool idle, failed;
	/* The bytes that are in `data`, and whose step is not written yet as more may follow. */
	struct {
		uint32_t job;
		int stream;
		uint64_t length, after_ms;
	} open;
} * kept;

static void check(struct supervisor *s, int r)
{
	AUTO_FREE char *message = NULL;

	if (r >= 0 || kept->failed)
		return;
	kept->failed = true;
	message = xasprintf("cannot write %s/" JOB_STEPS_PATH ": %s", supervisor_plan(s)->run.path,
			    strerror(errno));
	supervisor_fail(s, message);
}

static bool has_only_init(const struct supervisor *s)
{
	AUTO_CLOSE int fd = openat(supervisor_runtime(s)->sandbox->proc, ".",
				   O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *proc = fd < 0 ? NULL : fdopendir(fd);
	bool found = false;

	if (!proc)
		return false;
	(void)take_fd(&fd);
	for (const struct dirent *entry; !found && (entry = readdir(proc));)
		found = ascii_is_digit(entry->d_name[0]) && strcmp(entry->d_name, "1") != 0;
	closedir(proc);
	return !found;
}

void job_log_check_idle(struct supervisor *s)
{
	kept->idle = has_only_init(s);
}

static void write_step(struct supervisor *s, json_t *step, uint64_t length, uint64_t after_ms)
{
	AUTO_FREE char *text = NULL, *line = NULL;

	if (length)
		json_object_set_new(step, "length", json_integer((json_int_t)length));
	if (after_ms)
		json_object_set_new(step, "after_ms", json_integer((json_int_t)after_ms));
	text = json_dumps(step, JSON_COMPACT);
	if (!text)
		out_of_memory();
	line = xasprintf("%s\n", text);
	check(s, write_all(kept->steps, line, strlen(line)));
	json_decref(step);
}

static void open_files(struct supervisor *s)
{
	const int dir = supervisor_plan(s)->run.fd, flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;

	kept = xcalloc(1, sizeof(*kept));
	kept->last_ms = supervisor_started_ms(s);
	kept->idle = !supervisor_plan(s)->options->command[0];
	check(s, kept->steps = openat(dir, JOB_STEPS_PATH, flags, 0600));
	check(s, kept->data = openat(dir, JOB_DATA_PATH, flags, 0600));
	write_step(s, json_pack("{si}", "format", JOB_STEPS_FORMAT), 0, 0);
}

static void close_bytes(struct supervisor *s)
{
	if (kept->open.length == 0)
		return;
	write_step(s,
		   json_pack("{ss sI si}", "step", kept->open.stream ? "output" : "input", "job",
			     (json_int_t)kept->open.job, "stream", kept->open.stream),
		   kept->open.length, kept->open.after_ms);
	kept->open.length = kept->open.after_ms = 0;
}

static uint64_t take_pause(void)
{
	const uint64_t before = kept->last_ms;

	kept->last_ms = clock_now_ms();
	return kept->idle ? 0 : kept->last_ms - before;
}

void job_log_step(struct supervisor *s, json_t *step, const void *data, size_t len)
{
	const bool starts_job = event_is(step, "step", "exec");

	if (!kept)
		open_files(s);
	close_bytes(s);
	check(s, write_all(kept->data, data, len));
	write_step(s, step, len, take_pause());
	kept->idle &= !starts_job;
}

bool job_log_bytes(struct supervisor *s, uint32_t job, int stream, const void *data, size_t len)
{
	const uint64_t pause = take_pause();
	const bool extends = kept->open.length && kept->open.job == job &&
			     kept->open.stream == stream && (stream || pause < INPUT_GAP_MS);

	if (!extends)
		close_bytes(s);
	check(s, write_all(kept->data, data, len));
	kept->open.job = job;
	kept->open.stream = stream;
	kept->open.length += len;
	if (stream || !extends)
		kept->open.after_ms += pause;
	return !extends;
}

void job_log_finish(struct supervisor *s, const struct result *result)
{
	if (!kept)
		return;
	job_log_step(s,
		     json_pack("{ss ss ss*}", "step", "end", "outcome",
			       outcome_name(result->outcome), "reason", result->reason),
		     NULL, 0);
	close_fd(&kept->steps);
	close_fd(&kept->data);
	free(take_ptr(kept));
}
