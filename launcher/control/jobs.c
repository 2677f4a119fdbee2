#include "launcher/control/jobs.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/path.h"
#include "launcher/agent/agent.h"
#include "launcher/control/control.h"
#include "launcher/control/job_list.h"
#include "launcher/replay/job_tap.h"
#include "policy/parse/quantity.h"
#include "protocol/init_list.h"

#define TIMEOUT_MAX_MS (UINT64_C(1) << 48)

struct job {
	struct supervisor *s;
	struct client *client; /* NULL once it has left */
	uint32_t id;
	struct job_list list;
	uint64_t started_ms, timeout_ms;
	struct event *timer;
	struct job_tap *tap;	 /* NULL unless the run records or replays */
	struct init_ended ended; /* while the tap drains */
	LIST_ENTRY(job) link;
};

static LIST_HEAD(, job) jobs;
static uint32_t last_id;
static uint64_t last_ended_ms;

static struct job *find(uint32_t id)
{
	struct job *job;

	LIST_FOREACH(job, &jobs, link)
		if (job->id == id)
			return job;
	return NULL;
}

size_t jobs_running(void)
{
	const struct job *job;
	size_t n = 0;

	LIST_FOREACH(job, &jobs, link)
		n++;
	return n;
}

uint64_t jobs_last_ended_ms(void)
{
	return last_ended_ms;
}

static void release(struct job *job)
{
	supervisor_unwatch(&job->timer);
	job_list_free(&job->list);
	free(job);
}

static void end(struct job *job, const struct init_ended *ended);

/* Starting */

static void on_timeout(int fd, short what, void *arg)
{
	struct job *job = arg;

	supervisor_runtime(job->s)->signal(job->id, SIGKILL, SCOPE_TREE);
}

static void send_signal(const struct job *job, int signal, bool leader)
{
	const enum signal_scope scope = leader ? SCOPE_LEADER : SCOPE_GROUP;

	job_tap_signal(job->tap, signal, leader);
	supervisor_runtime(job->s)->signal(job->id, signal, signal == SIGKILL ? SCOPE_TREE : scope);
}

static void abandon(void *pending)
{
	struct job *job = pending;

	job->client = NULL;
	if (supervisor_phase(job->s) == PHASE_RUNNING)
		send_signal(job, SIGKILL, false);
}

/* Through /proc/self/fd, the job could reopen anything else with more access than it was given. */
static int check_streams(const struct request *request, uint64_t streams, struct error *err)
{
	const struct account *account = &supervisor_plan(request->s)->account;
	const struct msg *msg = request->msg;
	struct stat st;

	if (msg->n_fds != 1 + (size_t)__builtin_popcountll(streams))
		return fail(err, EBADMSG, "`streams` does not match the descriptors");
	for (size_t i = 1; i < msg->n_fds; i++) {
		if (fstat(msg->fds[i], &st) < 0 || !S_ISFIFO(st.st_mode))
			return fail(err, EINVAL, "a job's streams must be pipes");
		if (account_give(account, msg->fds[i]) < 0)
			return fail_errno(err, "cannot give a pipe to the sandbox's user");
	}
	return 0;
}

static int read_request(const struct request *request, struct job *job, struct init_start *start,
			struct error *err)
{
	bool terminal = json_is_true(json_object_get(request->fields, "terminal"));
	uint64_t streams = 0, rows = 24, columns = 80;
	int r;

	if (request_number(request, "streams", terminal ? 0 : 7, &streams, err) < 0 ||
	    request_number(request, "timeout_ms", TIMEOUT_MAX_MS, &job->timeout_ms, err) < 0 ||
	    request_number(request, "rows", UINT16_MAX, &rows, err) < 0 ||
	    request_number(request, "columns", UINT16_MAX, &columns, err) < 0)
		return -EINVAL;
	r = check_streams(request, streams, err);
	if (r < 0)
		return r;
	*start = (struct init_start){ .streams = (uint32_t)streams,
				      .terminal = terminal ? TERMINAL_NEW : TERMINAL_NONE,
				      .rows = (uint16_t)rows,
				      .columns = (uint16_t)columns };
	r = job_list_read(request->msg->fds[0], &job->list, err);
	if (r == 0 && json_is_true(json_object_get(request->fields, "hide_secrets")))
		r = job_list_hide_secrets(&job->list, err);
	return r;
}

static bool record_start(const struct job *job, const char *operation, bool terminal)
{
	json_t *event = json_pack("{ss sI ss*}", "event", "exec", "job", (json_int_t)job->id,
				  "operation", operation);

	job_list_describe(&job->list, event);
	if (job->timeout_ms)
		json_object_set_new(event, "timeout_ms", json_integer((json_int_t)job->timeout_ms));
	if (terminal)
		json_object_set_new(event, "terminal", json_true());
	return supervisor_record(job->s, event);
}

static void send_to_init(struct job *job, struct init_start *start, const char *operation,
			 const int *streams)
{
	const struct launch_plan *plan = supervisor_plan(job->s);
	const char *directory = job->list.directory;
	AUTO_BUF struct buf list = { 0 };

	init_list_add_all(&list, JOB_BASE_VARIABLE, plan->env.v);
	if (directory) {
		AUTO_FREE char *full = directory[0] == '/' ?
					       xstrdup(directory) :
					       path_join(root_cwd(plan->root), directory);
		AUTO_FREE char *variable = xasprintf("PWD=%s", full);

		init_list_add(&list, JOB_VARIABLE, variable);
	}
	if (operation)
		init_list_add(&list, JOB_OPERATION, operation);
	buf_add(&list, job->list.bytes.data, job->list.bytes.len);
	start->job = job->id;
	start->flags = agent_start_flags(plan);
	if (supervisor_runtime(job->s)->start(*start, &list, streams) < 0)
		end(job, &(struct init_ended){ job->id, 0, JOB_FAILED_SETUP, errno, 0 });
}

static int on_exec(const struct request *request, struct error *err)
{
	const char *operation = json_get_text(request->fields, "operation", NULL);
	struct job *job = xcalloc(1, sizeof(*job));
	struct init_start start;
	int r = read_request(request, job, &start, err);

	if (r == 0 && supervisor_paused(request->s))
		r = fail(err, EBUSY, "the run is in quarantine; agentrun release lets it go on");
	if (r == 0 && last_id == INIT_PROBE_JOB - 1)
		r = fail(err, EOVERFLOW, "this sandbox has run all the jobs that it can number");
	if (r == 0)
		r = job_tap_open(request->s,
				 &(struct job_tap_request){ last_id + 1, &start, &job->list.bytes,
							    operation, job->timeout_ms,
							    request->msg->fds + 1 },
				 &job->tap, err);
	if (r < 0) {
		release(job);
		return r;
	}
	job->s = request->s;
	job->id = ++last_id;
	job->started_ms = clock_now_ms();
	job->client = request->client;
	job->client->abandon = abandon;
	job->client->pending = job;
	LIST_INSERT_HEAD(&jobs, job, link);
	if (job->timeout_ms) {
		job->timer = supervisor_watch(job->s, -1, 0, on_timeout, job);
		supervisor_arm(job->timer, job->timeout_ms);
	}
	if (record_start(job, operation, start.terminal))
		send_to_init(job, &start, operation, request->msg->fds + 1);
	return 0;
}

static int on_signal(const struct request *request, struct error *err)
{
	const struct job *job = request->client->pending;
	uint64_t signal = 0;
	int r = request_number(request, "signal", NSIG - 1, &signal, err);

	/* The job's result may have crossed this request. */
	if (r == 0 && request->client->abandon == abandon)
		send_signal(job, (int)signal,
			    json_is_true(json_object_get(request->fields, "leader")));
	return r;
}

/* Ending */

static json_t *result_of(enum outcome outcome, int status, const char *reason, char *message)
{
	AUTO_FREE char *taken = message;

	return json_pack("{ss si ss* so*}", "outcome", outcome_name(outcome), "exit_code", status,
			 "reason", reason, "message",
			 taken ? json_from_bytes(taken, strnlen(taken, ERROR_TEXT_MAX)) : NULL);
}

static json_t *with_number(json_t *result, const char *key, int number)
{
	json_object_set_new(result, key, json_integer(number));
	return result;
}

static json_t *failure_result(const struct job *job, const struct init_ended *ended)
{
	const struct job_list *list = &job->list;
	const char *cause = strerror(ended->error);

	if (ended->stage == JOB_FAILED_EXEC)
		return result_of(
			OUTCOME_ERROR,
			ended->error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE, "exec",
			agent_explain_failure(supervisor_plan(job->s), list->command, ended));
	if (ended->stage == JOB_FAILED_CHDIR && list->directory)
		return result_of(OUTCOME_ERROR, STATUS_FAILED, "cwd",
				 xasprintf("cannot enter %.512s: %s", list->directory, cause));
	if (ended->stage == JOB_FAILED_USER && list->user)
		return result_of(
			OUTCOME_ERROR, STATUS_FAILED, "user",
			xasprintf("no user '%.512s' in the sandbox's /etc/passwd", list->user));
	return result_of(OUTCOME_ERROR, STATUS_FAILED, "setup",
			 agent_explain_failure(supervisor_plan(job->s), list->command, ended));
}

/* The timer does not tell: if we were stopped, it fires late. */
static bool timed_out(const struct job *job, const struct init_ended *ended)
{
	return job->timeout_ms && ended->at_ms >= job->started_ms + job->timeout_ms;
}

static json_t *job_result(const struct job *job, const struct init_ended *ended)
{
	int signal = WTERMSIG(ended->status);
	AUTO_FREE char *limit = NULL;

	if (ended->stage != JOB_RAN)
		return with_number(failure_result(job, ended), "errno", ended->error);
	if (!timed_out(job, ended) && !WIFSIGNALED(ended->status))
		return result_of(OUTCOME_EXITED, WEXITSTATUS(ended->status), NULL, NULL);
	if (!timed_out(job, ended))
		return with_number(result_of(OUTCOME_SIGNALED, 128 + signal, NULL, NULL), "signal",
				   signal);
	limit = quantity_format_duration(job->timeout_ms);
	return result_of(OUTCOME_ABORTED, STATUS_ABORTED, "timeout",
			 xasprintf("the command timed out after %s", limit));
}

/* With no `ended`, it was the sandbox that ended, and the client hears of that instead. */
static void end(struct job *job, const struct init_ended *ended)
{
	AUTO_JSON json_t *result =
		ended ? job_result(job, ended) :
			result_of(OUTCOME_ERROR, STATUS_FAILED, "sandbox-ended", NULL);
	json_t *event = json_pack("{ss sI}", "event", "exec_exit", "job", (json_int_t)job->id);

	last_ended_ms = clock_now_ms();
	json_object_set_new(result, "job", json_integer(job->id));
	json_object_set_new(result, "wall_ms",
			    json_integer((json_int_t)(last_ended_ms - job->started_ms)));
	json_object_update(event, result);
	job_tap_close(job->tap, result);
	if (supervisor_record(job->s, event) && ended && job->client)
		control_answer(job->client, json_incref(result));
	else if (job->client)
		job->client->abandon = NULL;
	LIST_REMOVE(job, link);
	release(job);
}

static void on_drained(void *arg)
{
	struct job *job = arg;
	const struct init_ended ended = job->ended;

	end(job, &ended);
}

/* A client that has the result expects all of the output in its pipes. */
static void end_once_drained(struct job *job, const struct init_ended *ended)
{
	job->ended = *ended;
	supervisor_unwatch(&job->timer);
	job_tap_drain(job->tap, on_drained, job);
}

static void on_job(struct supervisor *s, const struct job_report *report)
{
	struct job *job = find(report->job);

	if (job && report->kind == JOB_ENDED && timed_out(job, report->ended) &&
	    evtimer_pending(job->timer, NULL))
		on_timeout(-1, 0, job);
	if (job && report->kind == JOB_HAS_TERMINAL && job->client)
		control_send(job->client, json_pack("{sb}", "terminal", true), report->terminal, 1);
	else if (job && report->kind == JOB_ENDED && job->tap &&
		 supervisor_phase(s) == PHASE_RUNNING)
		end_once_drained(job, report->ended);
	else if (job && report->kind == JOB_ENDED)
		end(job, supervisor_phase(s) == PHASE_RUNNING ? report->ended : NULL);
}

/* Records the end of those that went down with the sandbox. */
static void stop(struct supervisor *s)
{
	for (struct job *job = LIST_FIRST(&jobs), *next; job; job = next) {
		next = LIST_NEXT(job, link);
		end(job, NULL);
	}
	job_taps_stop();
}

static const struct request_kind requests[] = {
	{ "exec", 0, 1, 4, on_exec },
	{ "signal", WHEN_WAITING, 0, 0, on_signal },
	{ 0 },
};

const struct supervisor_part jobs_part = { .requests = requests, .job = on_job, .stop = stop };
