/* Each exec is a job. The thread of the request that starts it follows it to its end. */
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/resource.h"
#include "docker/streams.h"
#include "library/connection.h"
#include "protocol/run.h"

#define EXECS_KEPT 16384 /* then the oldest that is not running is forgotten */
#define EXECS_KEPT_BYTES (64U << 20)
#define EVENT_COMMAND_MAX 4096
#define START_PATIENCE_MS 10000
#define STATUS_KILLED 137

struct exec {
	TAILQ_ENTRY(exec) link;
	char id[ID_LEN + 1];
	struct container *container; /* held */
	json_t *config;
	struct strv argv, env;
	size_t size;
	enum { EXEC_CREATED, EXEC_RUNNING, EXEC_ENDED } state;
	struct agentrun_job *job;
	struct request *client; /* NULL if there is none, or it has left */
	int exit_code;
};

static TAILQ_HEAD(execs, exec) execs = TAILQ_HEAD_INITIALIZER(execs);
static size_t n_execs, total_size;
static struct waiters started;

static void forget(struct exec *exec)
{
	TAILQ_REMOVE(&execs, exec, link);
	n_execs--;
	total_size -= exec->size;
	container_release(&exec->container);
	json_decref(exec->config);
	strv_free(&exec->argv);
	strv_free(&exec->env);
	free(exec);
}

static int find(const char *id, struct exec **out, struct error *err)
{
	TAILQ_FOREACH(*out, &execs, link)
		if (strcmp((*out)->id, id) == 0)
			return 0;
	return fail(err, ENOENT, "No such exec instance: %s", id);
}

static void announce(const struct exec *exec, const char *action)
{
	json_t *more = json_pack("{ss}", "execID", exec->id);
	AUTO_BUF struct buf text = { 0 };

	buf_add_str(&text, action);
	for (size_t i = 0; exec->state != EXEC_ENDED && i < exec->argv.n; i++) {
		const bool fits = text.len + strlen(exec->argv.v[i]) <= EVENT_COMMAND_MAX;

		buf_printf(&text, "%s %s", i ? "" : ":", fits ? exec->argv.v[i] : "...");
		if (!fits)
			break;
	}
	if (exec->state == EXEC_ENDED)
		json_object_set_new(more, "exitCode", json_sprintf("%d", exec->exit_code));
	container_event(exec->container, text.data, more);
}

static int check_container(const struct container *c, struct error *err)
{
	if (c->hold >= 0)
		return fail(err, EBUSY, "Container %s is paused, unpause the container before exec",
			    c->id);
	return container_check_running(c, err);
}

static int configure(struct exec *exec, const json_t *body, struct error *err)
{
	const struct strv *inherited = &exec->container->env;
	const char *folder = field_text(body, "WorkingDir");
	AUTO_STRV struct strv given = { 0 };
	AUTO_INPUT struct input trial;

	if (input_init(&trial, field_text(body, "DetachKeys"), true, err) < 0 ||
	    field_texts(body, "Cmd", &exec->argv, err) < 0 ||
	    field_texts(body, "Env", &given, err) < 0)
		return -EINVAL;
	if (exec->argv.n == 0)
		return fail(err, EINVAL, "No exec command specified");
	if (*folder && *folder != '/')
		return fail(err, EINVAL, "Cwd must be an absolute path");
	if (field_is_set(body, "Privileged"))
		return fail(err, EPERM,
			    "agentrun refuses a privileged exec: it would leave the sandbox");
	if (field_flag(body, "Tty"))
		strv_push(&exec->env, "TERM=xterm");
	for (size_t i = 0; i < inherited->n; i++)
		strv_push(&exec->env, inherited->v[i]);
	for (size_t i = 0; i < given.n; i++)
		if (strchr(given.v[i], '=') && *given.v[i] != '=')
			strv_push(&exec->env, given.v[i]);
	return 0;
}

static int create(struct request *request, struct container *c, struct error *err)
{
	struct exec *exec = xcalloc(1, sizeof(*exec));
	int r;

	for (struct exec *old = TAILQ_LAST(&execs, execs), *newer;
	     old && (n_execs >= EXECS_KEPT || total_size > EXECS_KEPT_BYTES); old = newer) {
		newer = TAILQ_PREV(old, execs, link);
		if (old->state != EXEC_RUNNING)
			forget(old);
	}
	engine_new_id(exec->id);
	exec->container = container_hold(c);
	exec->config = json_incref(request->body);
	total_size += exec->size = json_dumpb(exec->config, NULL, 0, JSON_COMPACT);
	TAILQ_INSERT_HEAD(&execs, exec, link);
	n_execs++;
	if ((r = check_container(c, err) ?: configure(exec, request->body, err)) < 0) {
		forget(exec);
		return r;
	}
	announce(exec, "exec_create");
	return reply_json(request, 201, json_pack("{ss}", "Id", exec->id));
}

static const char *folder_of(const struct exec *exec)
{
	return field_is_set(exec->config, "WorkingDir") ? field_text(exec->config, "WorkingDir") :
							  container_folder(exec->container);
}

static int start_job(struct exec *exec, const struct request *request, struct error *err)
{
	AUTO_FREE char *user = container_user(exec->container, field_text(exec->config, "User"));
	const bool has_input = exec->client && field_flag(exec->config, "AttachStdin");
	struct agentrun_command command = {
		sizeof(command),
		(const char *const *)exec->argv.v,
		(const char *const *)exec->env.v,
		folder_of(exec),
		user,
		.flags = (field_flag(exec->config, "Tty") ? AGENTRUN_TERMINAL : 0) |
			 (has_input ? AGENTRUN_STDIN : 0),
	};
	struct agentrun_sandbox *sandbox = exec->container->sandbox;
	struct agentrun_job *job = NULL;
	int r;

	terminal_choose_size(exec->config, &command);
	terminal_choose_size(request->body, &command);
	r = UNLOCKED(agentrun_job_start(sandbox, &command, &job, as_public(err)));
	exec->job = job;
	/* The container may have stopped meanwhile, and been emptied before this job came. */
	if (job && !exec->container->job)
		(void)agentrun_job_signal(job, SIGKILL, NULL);
	engine_wake(&started);
	return r;
}

/* As in Docker, the job goes on without it. */
static void let_client_go(struct exec *exec)
{
	if (exec->client)
		shutdown(take_ptr(exec->client)->fd, SHUT_RDWR);
}

static void send_output(int stream, const void *bytes, size_t len, void *arg)
{
	struct exec *exec = arg;
	struct request *client = exec->client;

	if (!client || !field_flag(exec->config, stream == 1 ? "AttachStdout" : "AttachStderr"))
		return;
	if ((field_flag(client->body, "Tty") ? reply_write(client, bytes, len) :
					       reply_frame(client, stream, bytes, len)) < 0)
		let_client_go(exec);
}

static void relay(struct exec *exec, struct input *input, int client)
{
	struct output output = { exec->job, send_output, exec, { false } };
	bool closes = !field_flag(exec->config, "Tty");
	struct pollfd fds[5];

	do {
		const enum input_state state = input_move(input, client, exec->job);

		if (state == INPUT_DETACHED) {
			input->open = false;
			let_client_go(exec);
		}
		if (state == INPUT_ENDED && closes) {
			agentrun_job_close_input(exec->job);
			closes = false;
		}
		output_watch(&output, fds);
		input_watch(input, client, exec->job, fds + 3);
		if (!fds[3].events)
			fds[3].fd = -1;
		(void)UNLOCKED(poll(fds, ARRAY_LEN(fds), -1));
		output_move(&output, fds);
	} while (!fds[2].revents);
	output_drain(&output);
}

/* Docker tells of a command that cannot start on its standard output. */
static void conclude(struct exec *exec)
{
	AUTO_RESULT struct agentrun_result result = { 0 };
	AUTO_FREE char *line = NULL, *user = NULL;
	struct error err;
	const int r = agentrun_job_wait(exec->job, -1, &result, as_public(&err));

	exec->exit_code = r == 0	  ? result.exit_code :
			  r == -ESHUTDOWN ? STATUS_KILLED :
					    STATUS_CANNOT_EXECUTE;
	if (r == -ESHUTDOWN || (r == 0 && result.outcome != AGENTRUN_ERROR))
		return;
	if (strcmp(result.reason, "user") == 0)
		start_failure(
			"user",
			user = container_user(exec->container, field_text(exec->config, "User")),
			result.error, &err);
	else if (strcmp(result.reason, "cwd") == 0)
		start_failure("folder", folder_of(exec), result.error, &err);
	else if (r == 0)
		start_failure("command", exec->argv.v[0], result.error, &err);
	if (exec->exit_code != STATUS_NOT_FOUND)
		exec->exit_code = STATUS_CANNOT_EXECUTE;
	line = xasprintf("OCI runtime exec failed: exec failed: %s: unknown\r\n", err.text);
	send_output(1, line, strlen(line), exec);
}

static void finish(struct exec *exec)
{
	if (exec->job)
		conclude(exec);
	agentrun_job_close(take_ptr(exec->job));
	exec->client = NULL;
	exec->state = EXEC_ENDED;
	announce(exec, "exec_die");
	if (exec->container->removed)
		forget(exec);
}

static void follow_detached(void *exec)
{
	relay(exec, &(struct input){ 0 }, -1);
	finish(exec);
}

static int start(struct request *request, struct error *err)
{
	const bool detached = field_flag(request->body, "Detach");
	AUTO_INPUT struct input input = { 0 };
	struct exec *exec;
	int r = find(request->name, &exec, err);

	if (r == 0 && exec->state != EXEC_CREATED)
		return fail(err, EBUSY, "exec command %s has already been started", exec->id);
	r = r ?: check_container(exec->container, err);
	r = r	  ?:
		    input_init(&input, field_text(exec->config, "DetachKeys"),
			       field_flag(exec->config, "Tty"), err);
	if (r < 0)
		return r;
	exec->state = EXEC_RUNNING;
	exec->client = detached ? NULL : request;
	exec->exit_code = STATUS_CANNOT_EXECUTE;
	announce(exec, "exec_start");
	r = start_job(exec, request, err);
	if (r == 0 && detached && (r = engine_thread(follow_detached, exec, err)) == 0)
		return reply_empty(request, 200);
	if (r < 0) {
		agentrun_job_close(take_ptr(exec->job));
		finish(exec);
		return r;
	}
	if (reply_take_over(request, output_type(request, field_flag(request->body, "Tty"))) < 0)
		let_client_go(exec);
	else if (field_flag(exec->config, "AttachStdin"))
		input_begin(&input, request);
	relay(exec, &input, request->fd);
	finish(exec);
	return 0;
}

/* A client may send this beside the request that starts it. */
static int resize(struct request *request, struct error *err)
{
	struct exec *exec;
	int r;

	while ((r = find(request->name, &exec, err)) == 0 && !exec->job)
		if (exec->state == EXEC_ENDED ||
		    engine_wait(&started, request->fd, START_PATIENCE_MS) < 0)
			return fail(err, EBUSY, "exec command %s is not running", request->name);
	return r ?: resize_terminal(request, exec->job, err);
}

static int inspect(struct request *request, struct error *err)
{
	struct exec *exec;
	json_t *config;

	if (find(request->name, &exec, err) < 0)
		return -ENOENT;
	config = exec->config;
	return reply_json(
		request, 200,
		json_pack("{ss ss sb so si sb sb sb sb ss s{sb ss so sb ss}}", "ID", exec->id,
			  "ContainerID", exec->container->id, "Running",
			  exec->state == EXEC_RUNNING, "ExitCode",
			  exec->state == EXEC_ENDED ? json_integer(exec->exit_code) : json_null(),
			  "Pid", 0, "OpenStdin", field_flag(config, "AttachStdin"), "OpenStdout",
			  field_flag(config, "AttachStdout"), "OpenStderr",
			  field_flag(config, "AttachStderr"), "CanRemove", false, "DetachKeys",
			  field_text(config, "DetachKeys"), "ProcessConfig", "tty",
			  field_flag(config, "Tty"), "entrypoint", exec->argv.v[0], "arguments",
			  json_from_argv(exec->argv.v + 1), "privileged", false, "user",
			  field_text(config, "User")));
}

static void describe(const struct container *c, json_t *out, bool brief)
{
	const struct exec *exec;

	if (brief)
		return;
	TAILQ_FOREACH(exec, &execs, link) {
		if (exec->container != c || exec->state == EXEC_ENDED)
			continue;
		if (!field(out, "ExecIDs"))
			json_object_set_new(out, "ExecIDs", json_array());
		json_array_append_new(field(out, "ExecIDs"), json_string(exec->id));
	}
}

static void on_remove(struct container *c, bool with_volumes)
{
	for (struct exec *exec = TAILQ_FIRST(&execs), *next; exec; exec = next) {
		next = TAILQ_NEXT(exec, link);
		if (exec->container == c && exec->state != EXEC_RUNNING)
			forget(exec);
	}
}

static const struct api_route routes[] = {
	{ "POST", "/containers/*/exec", .on_container = create },
	{ "POST", "/exec/*/start", .handle = start },
	{ "POST", "/exec/*/resize", .handle = resize },
	{ "GET", "/exec/*/json", .handle = inspect },
	{ 0 },
};

const struct resource exec_resource = { .routes = routes,
					.describe = describe,
					.remove = on_remove };
