#include "cli/replay/steps.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/tree_entry.h"
#include "evidence/event.h"
#include "evidence/recording.h"
#include "protocol/control.h"
#include "protocol/init_list.h"

#define STEPS_MAX (1U << 23)
#define STEP_BYTES_MAX (1U << 20)
#define PAUSE_MAX_MS (UINT64_C(1) << 40)
#define DESCRIPTION_MAX 160

static const char *const kinds[] = { "exec",   "input", "output", "close",
				     "signal", "exit",	"policy", "end" };

json_t *step_fields(const struct step *step)
{
	return json_loadb((const char *)step->line.at, cursor_left(&step->line), 0, NULL);
}

static bool is_list(struct cursor list)
{
	const char *text;
	uint8_t tag;

	if (cursor_left(&list) > 2 * CONTROL_LIST_MAX)
		return false;
	while (cursor_u8(&list, &tag))
		if (!cursor_string(&list, &text))
			return false;
	return true;
}

static bool has_ended(const struct steps *steps, size_t job)
{
	return steps->v[steps->jobs[job].last].kind == STEP_EXIT;
}

/* Jobs start in the order of their numbers, and have no step after their exit. */
static bool link_to_job(struct steps *steps, struct step *step, const json_t *fields)
{
	const uint64_t number = event_number(fields, "job");
	const uint64_t detail =
		event_number(fields, step->kind == STEP_SIGNAL ? "signal" : "stream");
	const uint32_t index = (uint32_t)steps->n;
	struct logged_job *job;

	if (detail >= (step->kind == STEP_SIGNAL ? NSIG : 3))
		return false;
	step->job = (uint32_t)number - 1;
	step->number = (unsigned)detail;
	step->leader = json_is_true(json_object_get(fields, "leader"));
	if (step->kind == STEP_EXEC) {
		ARRAY_PUSH(steps->jobs, steps->n_jobs, (struct logged_job){ index, index, false });
		return number == steps->n_jobs && is_list(step->data);
	}
	if (number == 0 || number > steps->n_jobs || has_ended(steps, step->job))
		return false;
	job = &steps->jobs[step->job];
	job->disturbed |= step->kind == STEP_SIGNAL || (step->kind == STEP_CLOSE && detail > 0);
	job->last = steps->v[job->last].next = index;
	return true;
}

static bool add_step(struct steps *steps, struct cursor line, struct cursor *data)
{
	struct step step = { .line = line };
	AUTO_JSON json_t *fields = cursor_left(&line) > STEP_BYTES_MAX ? NULL : step_fields(&step);

	while (step.kind < ARRAY_LEN(kinds) && !event_is(fields, "step", kinds[step.kind]))
		step.kind++;
	if (step.kind == ARRAY_LEN(kinds) ||
	    !cursor_sub(data, event_number(fields, "length"), &step.data) ||
	    (step.kind < STEP_POLICY && !link_to_job(steps, &step, fields)))
		return false;
	step.after_ms = MIN(event_number(fields, "after_ms"), PAUSE_MAX_MS);
	steps->n_phases += step.kind == STEP_POLICY;
	ARRAY_PUSH(steps->v, steps->n, step);
	return true;
}

/* A crash can leave a last line without its end, which does not count. */
static bool next_line(struct cursor *in, struct cursor *line)
{
	const uint8_t *end = cursor_left(in) ? memchr(in->at, '\n', cursor_left(in)) : NULL;

	return end && cursor_sub(in, (size_t)(end + 1 - in->at), line);
}

static int parse(struct steps *steps, struct error *err)
{
	struct cursor lines = steps->maps[0], data = steps->maps[1];
	struct step head = { 0 };
	AUTO_JSON json_t *fields = NULL;

	if (next_line(&lines, &head.line) && cursor_left(&head.line) <= STEP_BYTES_MAX)
		fields = step_fields(&head);
	if (event_number(fields, "format") != JOB_STEPS_FORMAT)
		return fail(err, EPROTO, JOB_STEPS_PATH " is damaged, or from a newer agentrun");
	for (struct cursor line; next_line(&lines, &line);) {
		if (steps->n == STEPS_MAX)
			return fail(err, E2BIG, "a replay takes %u steps at most", STEPS_MAX);
		if (!add_step(steps, line, &data))
			return fail(err, EBADMSG, JOB_STEPS_PATH " is damaged at line %zu",
				    steps->n + 2);
	}
	return 0;
}

static int map_file(struct steps *steps, size_t i, int dir, const char *path)
{
	AUTO_ENTRY struct node file = ENTRY_INIT;
	int r = entry_find(&file, dir, path, false);
	const void *bytes = "";

	if (r < 0)
		return r;
	if (!S_ISREG(file.st.st_mode) || (steps->files[i] = entry_open(&file)) < 0)
		return -EBADMSG;
	if (file.st.st_size > 0)
		bytes = mmap(NULL, (size_t)file.st.st_size, PROT_READ, MAP_PRIVATE, steps->files[i],
			     0);
	if (bytes == MAP_FAILED)
		return -errno;
	steps->maps[i] = cursor_of(bytes, (size_t)file.st.st_size);
	return 0;
}

int steps_open(struct steps *steps, int dir, struct error *err)
{
	int r = map_file(steps, 0, dir, JOB_STEPS_PATH);

	if (r == -ENOENT)
		return 0;
	if (r < 0 || map_file(steps, 1, dir, JOB_DATA_PATH) < 0)
		return fail(err, EBADMSG, "cannot read " JOB_STEPS_PATH " and " JOB_DATA_PATH);
	return parse(steps, err);
}

void steps_close(struct steps *steps)
{
	for (size_t i = 0; i < ARRAY_LEN(steps->files); i++) {
		if (cursor_left(&steps->maps[i]))
			munmap((void *)steps->maps[i].at, cursor_left(&steps->maps[i]));
		close_fd(&steps->files[i]);
	}
	free(steps->v);
	free(steps->jobs);
	*steps = STEPS_INIT;
}

json_t *steps_exit_of(const struct steps *steps, size_t job)
{
	return job < steps->n_jobs && has_ended(steps, job) ?
		       step_fields(&steps->v[steps->jobs[job].last]) :
		       NULL;
}

json_t *steps_end(const struct steps *steps)
{
	const struct step *last = steps->n ? &steps->v[steps->n - 1] : NULL;

	return last && last->kind == STEP_END ? step_fields(last) : NULL;
}

bool steps_end_was_timed(const json_t *end)
{
	return event_is(end, "outcome", "stopped") || event_is(end, "reason", "wall") ||
	       event_is(end, "reason", "idle");
}

void steps_select(const struct steps *steps, size_t job, enum init_tag tag, struct strv *out)
{
	const struct cursor *list = &steps->v[steps->jobs[job].first].data;

	init_list_select(&(struct buf){ .data = (char *)list->at, .len = cursor_left(list) }, tag,
			 out);
}

char *steps_describe(const struct steps *steps, size_t job)
{
	AUTO_JSON json_t *fields = step_fields(&steps->v[steps->jobs[job].first]);
	const char *operation = json_get_text(fields, "operation", NULL);
	AUTO_STRV struct strv words = { 0 };
	struct buf text = { 0 };

	steps_select(steps, job, JOB_ARGUMENT, &words);
	if (operation)
		buf_printf(&text, "(%.32s)", operation);
	for (size_t i = 0; i < words.n && text.len <= DESCRIPTION_MAX; i++) {
		AUTO_FREE char *word = text_shell_quote(words.v[i]);

		buf_printf(&text, "%s%s", text.len ? " " : "", word);
	}
	if (text.len > DESCRIPTION_MAX) {
		buf_truncate(&text, DESCRIPTION_MAX);
		buf_add_str(&text, "...");
	}
	return buf_take(&text);
}
