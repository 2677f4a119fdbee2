/*
 * A client acts on what it has seen, so each step waits for the output and the exits that came
 * before it. That keeps jobs that overlapped overlapping, and the others in turn. The supervisor
 * keeps this run's steps too, and the two are compared afterwards.
 */
#include "cli/replay/driver.h"

#include <limits.h>
#include <linux/sockios.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/remote.h"
#include "cli/replay/job_command.h"
#include "evidence/event.h"

/* What does not come in this time, beyond a multiple of the time that it took, will not come. */
#define PATIENCE_MS 5000
#define EXIT_PATIENCE_MS 60000
#define EXIT_SLOWDOWN 10
#define END_OF_FILE_MS 500

struct running {
	struct agentrun_job *job;
	uint32_t index;
	uint64_t seen[3], expected[3];
	bool behind; /* it once failed to print what it had printed */
};

struct driver {
	const struct driver_settings *settings;
	const struct steps *steps;
	struct agentrun_sandbox *sandbox;
	struct running *v;
	size_t n, n_phases;
	uint64_t step_ms; /* when the latest step was done */
	bool ended;
};

static struct running *find(const struct driver *d, uint32_t index)
{
	for (size_t i = 0; i < d->n; i++)
		if (d->v[i].index == index)
			return &d->v[i];
	return NULL;
}

static void read_output(struct running *running, int stream)
{
	static char bytes[65536];
	ssize_t n = read(running->job->streams[stream], bytes, sizeof(bytes));

	if (n > 0)
		running->seen[stream] += (uint64_t)n;
	else if (n == 0 || errno != EAGAIN)
		close_fd(&running->job->streams[stream]);
}

/* Waits once for any job, or for `input` to take more. False once there is no point in waiting. */
static bool turn(struct driver *d, int input, uint64_t deadline)
{
	AUTO_FREE struct pollfd *fds = xcalloc(3 * d->n + 2, sizeof(*fds));
	const uint64_t now = clock_now_ms();
	const size_t n = d->n;

	if (d->ended || now >= deadline)
		return false;
	for (size_t i = 0; i < 3 * n; i++) {
		const struct agentrun_job *job = d->v[i / 3].job;

		fds[i] =
			(struct pollfd){ i % 3 ? job->streams[i % 3] : job->connection, POLLIN, 0 };
	}
	fds[3 * n] = (struct pollfd){ agentrun_fd(d->sandbox), POLLIN, 0 };
	fds[3 * n + 1] = (struct pollfd){ input, POLLOUT, 0 };
	(void)poll(fds, 3 * n + 2, (int)MIN(deadline - now, INT_MAX));
	d->ended = fds[3 * n].revents;
	for (size_t i = n; i-- > 0;) {
		for (int stream = 1; stream < 3; stream++)
			if (fds[3 * i + (size_t)stream].revents)
				read_output(&d->v[i], stream);
		if (fds[3 * i].revents) {
			agentrun_job_close(d->v[i].job);
			d->v[i] = d->v[--d->n];
		}
	}
	return true;
}

/* What a signal finds depends on when it comes, so its pause is kept whole. */
static void pause_before(struct driver *d, const struct step *step)
{
	const uint64_t ms = step->kind == STEP_SIGNAL ?
				    step->after_ms :
				    MIN(step->after_ms, d->settings->pause_max_ms);

	while ((step->kind != STEP_SIGNAL || find(d, step->job)) && turn(d, -1, d->step_ms + ms))
		continue;
}

static int ask(struct driver *d, const char *request, int fd, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;

	return sandbox_ask(d->sandbox, json_pack("{ss}", "request", request), fd, -1, &answer, err);
}

static int start_job(struct driver *d, uint32_t index, struct error *err)
{
	AUTO_JOB_COMMAND struct job_command c = { 0 };
	struct agentrun_job *job;
	int unread = 0, r;

	job_command_load(&c, d->steps, index, d->settings->policy);
	if (!d->settings->quiet) {
		AUTO_FREE char *description = steps_describe(d->steps, index);

		say("job %u: %s", index + 1, description);
	}
	r = job_begin(d->sandbox, &c.command, json_get_text(c.fields, "operation", NULL), &job,
		      err);
	if (r < 0) /* a job with a terminal that cannot start fails here, and has its number */
		return c.command.flags & AGENTRUN_TERMINAL ? 0 : r;
	ARRAY_PUSH(d->v, d->n, (struct running){ .job = job, .index = index });
	close_fd(&job->input_reader);
	/* It gets its number when the supervisor reads the request, which the next must not pass.
	 */
	while (r == 0 && ioctl(job->connection, SIOCOUTQ, &unread) == 0 && unread > 0)
		r = ask(d, "status", -1, err);
	return r;
}

static void give_input(struct driver *d, const struct step *step)
{
	struct cursor rest = step->data;

	for (struct running *running; cursor_left(&rest) && (running = find(d, step->job));) {
		const uint64_t deadline = clock_now_ms() + EXIT_PATIENCE_MS;
		int *input = &running->job->streams[0];
		ssize_t n = write(*input, rest.at, cursor_left(&rest));

		if (n >= 0 && cursor_skip(&rest, (size_t)n))
			continue;
		if (errno != EAGAIN || !turn(d, *input, deadline) || clock_now_ms() >= deadline)
			break;
	}
	if (cursor_left(&rest) && find(d, step->job))
		close_fd(&find(d, step->job)->job->streams[0]);
}

static void await_output(struct driver *d, const struct step *step)
{
	const uint64_t deadline = d->step_ms + 2 * step->after_ms + PATIENCE_MS;
	struct running *running = find(d, step->job);

	if (running)
		running->expected[step->number] += cursor_left(&step->data);
	while ((running = find(d, step->job)) && !running->behind &&
	       running->seen[step->number] < running->expected[step->number])
		if (!turn(d, -1, deadline))
			running->behind = true;
}

static void await_exit(struct driver *d, const struct step *step)
{
	AUTO_JSON json_t *ending = step_fields(step);
	const uint64_t took = MIN(event_number(ending, "wall_ms"), UINT32_MAX);
	const uint64_t deadline = d->step_ms + EXIT_SLOWDOWN * took + EXIT_PATIENCE_MS;
	uint64_t typed_ms = clock_now_ms();

	if (event_is(ending, "reason", "sandbox-ended")) {
		pause_before(d, step);
		return;
	}
	for (struct running *running; !d->ended && (running = find(d, step->job));) {
		const uint64_t now = clock_now_ms();

		if (now >= deadline)
			(void)agentrun_job_signal(running->job, SIGKILL, NULL);
		/* What was typed is not kept, so a shell is told that there is no more. */
		if (running->job->terminal && now >= typed_ms + END_OF_FILE_MS &&
		    event_is(ending, "outcome", "exited")) {
			(void)!write(running->job->streams[0], "\004", 1);
			typed_ms = now;
		}
		turn(d, -1, now + END_OF_FILE_MS);
	}
}

static int set_policy(struct driver *d, struct error *err)
{
	const struct driver_settings *settings = d->settings;
	const struct original phase = original_in_phase(settings->original, ++d->n_phases);
	AUTO_POLICY struct policy *policy = NULL;
	AUTO_FREE char *text = NULL;
	AUTO_CLOSE int file = -1;
	int r = original_policy(&phase, settings->live, settings->flags, &policy, err);

	if (r == 0) {
		text = policy_format(policy);
		file = memory_file("policy", text, strlen(text));
		r = file < 0 ? fail_errno(err, "cannot hand it over") : ask(d, "policy", file, err);
	}
	if (r < 0)
		error_prefix(err, "phase %zu", d->n_phases);
	return r;
}

static int act(struct driver *d, const struct step *step, struct error *err)
{
	struct running *running = step->kind < STEP_POLICY ? find(d, step->job) : NULL;

	if (step->kind == STEP_EXEC)
		return start_job(d, step->job, err);
	if (step->kind == STEP_POLICY)
		return set_policy(d, err);
	if (running && step->kind == STEP_INPUT)
		give_input(d, step);
	else if (running && step->kind == STEP_CLOSE)
		close_fd(&running->job->streams[step->number]);
	else if (running && step->kind == STEP_SIGNAL)
		(void)job_send_signal(running->job, (int)step->number, step->leader, NULL);
	return 0;
}

static int follow_steps(struct driver *d, struct error *err)
{
	int r = ask(d, "status", -1, err); /* it is answered once the sandbox is ready */

	for (size_t i = 0; r == 0 && !d->ended && i < d->steps->n; i++) {
		const struct step *step = &d->steps->v[i];

		d->step_ms = clock_now_ms();
		if (step->kind == STEP_OUTPUT) {
			await_output(d, step);
		} else if (step->kind == STEP_EXIT) {
			await_exit(d, step);
		} else {
			pause_before(d, step);
			if (d->settings->shell && step->kind == STEP_EXEC &&
			    step->job + 1 == d->settings->shell_job)
				break;
			r = act(d, step, err);
		}
	}
	return r;
}

/* Jobs that were still running go on meanwhile, so their output must be read. */
static int run_shell(struct driver *d, struct error *err)
{
	const struct driver_settings *settings = d->settings;
	const size_t index = settings->shell_job - 1;

	for (size_t i = 0; i < d->n; i++)
		for (int stream = 1; stream < 3 && !d->v[i].job->terminal; stream++)
			if (d->v[i].job->streams[stream] >= 0)
				(void)!connection_send(d->sandbox->end,
						       json_pack("{ss}", "request", "discard"),
						       &d->v[i].job->streams[stream], 1, NULL);
	if (!settings->quiet && index < d->steps->n_jobs) {
		AUTO_FREE char *description = steps_describe(d->steps, index);

		say("stopped before job %zu: %s", index + 1, description);
	}
	return job_command_shell(d->steps, index, settings->policy, d->sandbox->id, settings->shell,
				 err);
}

/* A command that ended by itself does so again, and a limit gets a moment to fire. */
static void await_end(struct driver *d)
{
	AUTO_JSON json_t *end = steps_end(d->steps);
	uint64_t deadline = UINT64_MAX;

	if (!end || event_is(end, "outcome", "stopped"))
		return;
	if (!original_has_command(d->settings->original))
		deadline = steps_end_was_timed(end) ? 0 : clock_now_ms() + PATIENCE_MS;
	while (turn(d, -1, deadline))
		continue;
}

static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		(void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int driver_run(const struct driver_settings *settings, const char *id, struct error *err)
{
	__attribute__((cleanup(run_close))) struct run run = RUN_INIT;
	struct driver d = { .settings = settings, .steps = &settings->original->steps };
	int r = run_open(&run, settings->state, id, err) ?: remote_attach(&run, &d.sandbox, err);

	if (r < 0)
		return r;
	raise_file_limit();
	r = follow_steps(&d, err);
	if (settings->shell && (r == -ESHUTDOWN || d.ended))
		r = fail(err, ECANCELED, "the sandbox ended before the shell could start");
	else if (r == 0 && settings->shell)
		r = run_shell(&d, err);
	else if (r == 0)
		await_end(&d);
	/* Jobs that are left end with the sandbox, as they did, and not with their connections. */
	(void)agentrun_stop(d.sandbox, -1, NULL);
	while (turn(&d, -1, UINT64_MAX))
		continue;
	while (d.n)
		agentrun_job_close(d.v[--d.n].job);
	free(d.v);
	agentrun_close(d.sandbox);
	return r == -ESHUTDOWN ? 0 : r;
}
