/* A container from its launch to its removal. While it runs, one thread follows its command. */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "docker/account.h"
#include "docker/fields.h"
#include "docker/resource.h"
#include "docker/sandbox.h"
#include "docker/streams.h"
#include "library/sandbox.h"

#define STATUS_KILLED (128 + SIGKILL)
#define STATUS_NOT_STARTED 128
#define COPY_PATIENCE_MS 10000
#define RESTART_DELAY_MS 100
#define RESTART_DELAY_MAX_MS 60000
#define STEADY_NS 10000000000LL /* a command that ran this long is restarted promptly again */

static void notify(struct container *c)
{
	engine_wake(&c->changed);
	engine_wake(&c->log.grown);
}

static void take_turn(struct container *c)
{
	while (c->busy)
		(void)engine_wait(&c->changed, -1, -1);
	c->busy = true;
}

static void end_turn(struct container *c)
{
	c->busy = false;
	notify(c);
}

static void set_error(struct container *c, const char *text)
{
	free(c->error);
	c->error = text ? xstrdup(text) : NULL;
}

/* What is left of the time until `deadline`, for engine_wait(). */
static int time_until(uint64_t deadline)
{
	return (int)MIN(deadline - MIN(deadline, clock_now_ms()), INT32_MAX);
}

/* Starting */

int container_launch(struct container *c, struct error *err)
{
	int r;

	take_turn(c);
	r = sandbox_launch(c, err);
	end_turn(c);
	return r;
}

static void stop_resources(struct container *c)
{
	FOR_RESOURCES_WITH(stop, each)
		(*each)->stop(c);
}

static int start_command(struct container *c, struct error *err)
{
	AUTO_FREE char *user = container_user(c, "");
	struct agentrun_command command = {
		sizeof(command),
		(const char *const *)c->argv.v,
		(const char *const *)c->env.v,
		container_folder(c),
		user,
		.flags = (field_flag(c->config, "Tty") ? AGENTRUN_TERMINAL : 0) |
			 (field_flag(c->config, "OpenStdin") ? AGENTRUN_STDIN : 0),
	};
	struct agentrun_job *job = NULL;
	int status = STATUS_NOT_STARTED,
	    r = sandbox_launch(c, err) ?: sandbox_prepare(c, user, &status, err);

	if (r < 0) {
		c->exit_code = status;
		return r;
	}
	FOR_RESOURCES_WITH(start, each)
		r = r ?: (*each)->start(c, err);
	terminal_choose_size(c->host_config, &command);
	r = r ?: UNLOCKED(agentrun_job_start(c->sandbox, &command, &job, as_public(err)));
	if (r < 0) {
		c->exit_code = STATUS_NOT_STARTED;
		stop_resources(c);
		return r;
	}
	c->job = job;
	c->state = CONTAINER_RUNNING;
	c->restarting = c->oom_killed = false;
	c->started_ns = engine_now();
	set_error(c, NULL);
	container_event(c, "start", NULL);
	return 0;
}

/* Following the command */

static void keep_output(int stream, const void *bytes, size_t len, void *arg)
{
	struct container *c = arg;
	struct error err;

	if (log_add(&c->log, stream, bytes, len, &err) == 0 || c->error)
		return;
	/* Nobody may take what is left for all of it. */
	set_error(c, err.text);
	engine_warn("%s was killed: %s", c->name, err.text);
	(void)agentrun_job_signal(c->job, SIGKILL, NULL);
}

static void follow_output(struct container *c)
{
	struct output output = { c->job, keep_output, c, { false } };
	struct pollfd fds[3];

	do {
		output_watch(&output, fds);
		if (log_is_full(&c->log))
			(void)engine_poll(&c->log.read, &fds[2], 1, -1);
		else
			(void)UNLOCKED(poll(fds, ARRAY_LEN(fds), -1));
		output_move(&output, fds);
	} while (!fds[2].revents);
	output_drain(&output);
}

/* As Docker's is when its first process has ended, the sandbox is left with none. */
static void kill_the_rest(struct container *c)
{
	const uint64_t deadline = clock_now_ms() + COPY_PATIENCE_MS;

	while (c->copies && engine_wait(&c->changed, -1, time_until(deadline)) == 0)
		;
	sandbox_kill_all(c);
}

static bool removes_itself(const struct container *c)
{
	return field_flag(c->host_config, "AutoRemove") && !c->kept;
}

static bool should_restart(const struct container *c)
{
	const json_t *policy = field(c->host_config, "RestartPolicy");
	const char *name = field_text(policy, "Name");
	const int64_t most = field_number(policy, "MaximumRetryCount");

	if (c->stopping || c->error || engine.ending)
		return false;
	if (strcmp(name, "on-failure") == 0)
		return c->exit_code != 0 && (most == 0 || c->restarts < most);
	return strcmp(name, "always") == 0 || strcmp(name, "unless-stopped") == 0;
}

static void conclude(struct container *c)
{
	struct agentrun_job *job = take_ptr(c->job);
	AUTO_RESULT struct agentrun_result result = { 0 };
	AUTO_JSON json_t *facts = NULL;
	struct error err;

	close_fd(&c->hold);
	if (agentrun_job_wait(job, -1, &result, NULL) < 0) {
		result.exit_code = STATUS_KILLED;
		(void)sandbox_explain_ending(c, &err);
		set_error(c, c->stopping ? NULL : err.text);
	} else if (result.outcome == AGENTRUN_ERROR) {
		facts = json_loads(result.json, 0, NULL);
		set_error(c, field_text(facts, "message"));
	}
	agentrun_job_close(job);
	if (!removes_itself(c) && !c->removing)
		kill_the_rest(c);
	stop_resources(c);
	if ((c->oom_killed = result.signal == SIGKILL && !c->stopping && account_read(c)))
		container_event(c, "oom", NULL);
	c->exit_code = result.exit_code;
	c->finished_ns = engine_now();
	c->exits++;
	c->restarting = should_restart(c);
	c->state = c->restarting ? CONTAINER_RUNNING : CONTAINER_EXITED;
	container_event(c, "die", json_pack("{so}", "exitCode", json_sprintf("%d", c->exit_code)));
}

static void restart_after(struct container *c, uint64_t delay_ms)
{
	const uint64_t deadline = clock_now_ms() + delay_ms;
	struct error err;

	while (!c->stopping && engine_wait(&c->changed, -1, time_until(deadline)) == 0)
		;
	take_turn(c);
	c->restarts += !c->stopping;
	if (!c->stopping && start_command(c, &err) < 0)
		set_error(c, err.text);
	c->restarting = false;
	c->state = c->job ? CONTAINER_RUNNING : CONTAINER_EXITED;
	end_turn(c);
}

static void follow(void *arg)
{
	AUTO_CONTAINER struct container *c = arg;
	uint64_t delay_ms = RESTART_DELAY_MS;

	while (c->job) {
		follow_output(c);
		take_turn(c);
		conclude(c);
		end_turn(c);
		if (c->finished_ns - c->started_ns > STEADY_NS)
			delay_ms = RESTART_DELAY_MS;
		if (c->restarting)
			restart_after(c, delay_ms);
		delay_ms = MIN(2 * delay_ms, RESTART_DELAY_MAX_MS);
	}
	if (removes_itself(c))
		container_remove(c, true);
}

int container_start(struct container *c, struct error *err)
{
	int r;

	take_turn(c);
	if (c->state == CONTAINER_RUNNING) {
		end_turn(c);
		return -EALREADY;
	}
	c->stopping = c->removing;
	c->restarts = 0;
	r = start_command(c, err);
	if (r == 0 && (r = engine_thread(follow, c, err)) == 0)
		container_hold(c);
	if (r < 0 && c->job) {
		c->stopping = true;
		(void)agentrun_job_signal(c->job, SIGKILL, NULL);
		conclude(c);
	} else if (r < 0) {
		c->exits++;
	}
	if (r < 0)
		set_error(c, err->text);
	end_turn(c);
	if (r < 0 && field_flag(c->host_config, "AutoRemove"))
		container_remove(c, true);
	return r;
}

/* Pausing and ending */

int container_pause(struct container *c, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	int pair[2] = { -1, -1 }, r;

	take_turn(c);
	r = container_check_running(c, err);
	if (r == 0 && c->hold >= 0)
		r = fail(err, EBUSY, "container %s is already paused", c->id);
	if (r == 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		r = fail_errno(err, "cannot make a socket");
	r = r ?: container_ask(c, json_pack("{ss}", "request", "hold"), pair[1], &answer, err);
	if (r == 0) {
		c->hold = take_fd(&pair[0]);
		container_event(c, "pause", NULL);
	}
	close_fd(&pair[0]);
	close_fd(&pair[1]);
	end_turn(c);
	return r;
}

void container_unpause(struct container *c)
{
	if (c->hold < 0)
		return;
	close_fd(&c->hold);
	container_event(c, "unpause", NULL);
	notify(c);
}

/* As in Docker, the command's children do not get it. */
void container_signal(struct container *c, int signal)
{
	if (!c->job)
		return;
	(void)job_send_signal(c->job, signal, true, NULL);
	container_event(c, "kill", json_pack("{so}", "signal", json_sprintf("%d", signal)));
}

void container_stop(struct container *c, int signal, int64_t timeout_s)
{
	const uint64_t deadline = clock_now_ms() + (uint64_t)MAX(timeout_s, 0) * 1000;
	bool patient = timeout_s < 0 || signal == SIGKILL;
	unsigned exits;

	take_turn(c);
	exits = c->exits;
	c->stopping = true;
	container_signal(c, signal);
	container_unpause(c);
	end_turn(c);
	while (c->state == CONTAINER_RUNNING && c->exits == exits && c->stopping)
		if (engine_wait(&c->changed, -1, patient ? -1 : time_until(deadline)) < 0) {
			container_signal(c, SIGKILL);
			patient = true;
		}
}

void container_remove(struct container *c, bool with_volumes)
{
	struct container *listed = c;

	if (c->removing) {
		while (!c->removed)
			(void)engine_wait(&c->changed, -1, -1);
		return;
	}
	c->removing = true;
	container_stop(c, SIGKILL, 0);
	take_turn(c);
	if (c->sandbox)
		account_close(c);
	FOR_RESOURCES_WITH(remove, each)
		(*each)->remove(c, with_volumes);
	c->removed = true;
	TAILQ_REMOVE(&containers, c, link);
	container_event(c, "destroy", NULL);
	end_turn(c);
	container_release(&listed);
}

/* The sandboxes all end at once, and are then waited for in turn. */
void container_remove_all(void)
{
	struct container *each;

	TAILQ_FOREACH(each, &containers, link) {
		each->stopping = true;
		if (each->sandbox)
			(void)agentrun_stop(each->sandbox, 0, NULL);
	}
	while (!TAILQ_EMPTY(&containers)) {
		AUTO_CONTAINER struct container *c =
			container_hold(TAILQ_LAST(&containers, containers));

		container_remove(c, true);
	}
}
