#include "library/sandbox.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/msg.h"
#include "protocol/run.h"

/* After its last message, the supervisor still prints a summary and releases the run's name. */
#define EXIT_WAIT_MS 2000

static int connect_end(struct agentrun_sandbox *sandbox, struct error *err)
{
	int pair[2], r = connection_dial(sandbox->directory, err);

	sandbox->was_live = r >= 0;
	if (r != -ESHUTDOWN)
		return r;
	if (msg_pair(pair) < 0)
		return fail_errno(err, "cannot make a socket");
	connection_hang_up(&pair[1]);
	return pair[0];
}

int sandbox_attach(const char *id, const char *path, struct agentrun_sandbox **out,
		   struct error *err)
{
	struct agentrun_sandbox *sandbox = malloc(sizeof(*sandbox));
	int r;

	if (!sandbox)
		return no_memory(err);
	*sandbox = (struct agentrun_sandbox){ .id = strdup(id),
					      .path = strdup(path),
					      .directory = -1,
					      .end = -1,
					      .watcher = -1,
					      .lock = PTHREAD_MUTEX_INITIALIZER };
	if (!sandbox->id || !sandbox->path)
		r = no_memory(err);
	else if ((sandbox->directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
		r = fail_errno(err, "cannot open %s", path);
	else
		r = sandbox->end = connect_end(sandbox, err);
	if (r < 0) {
		agentrun_close(sandbox);
		return r;
	}
	*out = sandbox;
	return 0;
}

void agentrun_close(struct agentrun_sandbox *sandbox)
{
	if (!sandbox)
		return;
	while (sandbox->n_idle)
		close(sandbox->idle[--sandbox->n_idle]);
	close_fd(&sandbox->end);
	close_fd(&sandbox->watcher);
	close_fd(&sandbox->directory);
	if (sandbox->record)
		(void)fclose(sandbox->record);
	json_decref(sandbox->result);
	program_free(sandbox->program);
	pthread_mutex_destroy(&sandbox->lock);
	free(sandbox->id);
	free(sandbox->path);
	free(sandbox);
}

const char *agentrun_id(const struct agentrun_sandbox *sandbox)
{
	return sandbox->id;
}

const char *agentrun_directory(const struct agentrun_sandbox *sandbox)
{
	return sandbox->path;
}

int agentrun_fd(const struct agentrun_sandbox *sandbox)
{
	return sandbox->end;
}

int sandbox_borrow(struct agentrun_sandbox *sandbox, struct error *err)
{
	int fd;

	pthread_mutex_lock(&sandbox->lock);
	fd = sandbox->n_idle ? sandbox->idle[--sandbox->n_idle] : -1;
	pthread_mutex_unlock(&sandbox->lock);
	return fd >= 0 ? fd : connection_dial(sandbox->directory, err);
}

void sandbox_give_back(struct agentrun_sandbox *sandbox, int *fd)
{
	pthread_mutex_lock(&sandbox->lock);
	if (sandbox->n_idle < IDLE_CONNECTIONS_MAX)
		sandbox->idle[sandbox->n_idle++] = take_fd(fd);
	pthread_mutex_unlock(&sandbox->lock);
	connection_hang_up(fd);
}

int sandbox_ask(struct agentrun_sandbox *sandbox, json_t *request, int fd, int timeout_ms,
		json_t **answer, struct error *err)
{
	AUTO_CLOSE int connection = sandbox_borrow(sandbox, err);
	int r;

	if (connection < 0) {
		json_decref(request);
		return connection;
	}
	r = connection_send(connection, request, &fd, fd >= 0, err);
	r = r ?: connection_await(connection, timeout_ms, err);
	r = r ?: connection_receive(connection, answer, NULL, err);
	if (r == 0)
		sandbox_give_back(sandbox, &connection);
	return r;
}

int agentrun_stop(struct agentrun_sandbox *sandbox, int grace_ms, struct agentrun_error *error)
{
	json_t *request = grace_ms < 0 ?
				  json_pack("{ss}", "request", "stop") :
				  json_pack("{ss si}", "request", "stop", "grace_ms", grace_ms);
	AUTO_JSON json_t *answer = NULL;
	int r = sandbox_ask(sandbox, request, -1, -1, &answer, as_error(error));

	return r == -ESHUTDOWN ? 0 : r;
}

static int load_result(struct agentrun_sandbox *sandbox, struct error *err)
{
	AUTO_CLOSE int fd = openat(sandbox->directory, RESULT_FILE, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && errno != ENOENT)
		return fail_errno(err, "cannot open %s/" RESULT_FILE, sandbox->path);
	sandbox->result = fd >= 0 ? json_loadfd(fd, 0, NULL) :
				    json_pack("{si ss ss ss ss si}", "format", RESULT_FORMAT, "run",
					      sandbox->id, "outcome", "error", "reason", "crashed",
					      "message", "the supervisor died and left no result",
					      "exit_code", STATUS_FAILED);
	if (answer_number(sandbox->result, "format") == RESULT_FORMAT)
		return 0;
	json_decref(take_ptr(sandbox->result));
	return fail(err, EBADMSG, "%s/" RESULT_FILE " is damaged, or from another version",
		    sandbox->path);
}

static int await_result(struct agentrun_sandbox *sandbox, struct error *err)
{
	AUTO_JSON json_t *last_message = NULL;
	int r = connection_receive(sandbox->end, &last_message, NULL, err);

	if (r != -ESHUTDOWN)
		return r < 0 ? r : fail(err, EBADMSG, "the sandbox answered what was not asked");
	(void)!connection_await(sandbox->end, EXIT_WAIT_MS, NULL);
	(void)shutdown(sandbox->end, SHUT_RDWR);
	sandbox->result = json_incref(json_object_get(last_message, "result"));
	return sandbox->result ? 0 : load_result(sandbox, err);
}

int agentrun_wait(struct agentrun_sandbox *sandbox, int timeout_ms, struct agentrun_result *result,
		  struct agentrun_error *error)
{
	struct error *err = as_error(error);
	int r = connection_await(sandbox->end, timeout_ms, err);

	if (r < 0)
		return r;
	pthread_mutex_lock(&sandbox->lock);
	if (!sandbox->result)
		r = await_result(sandbox, err);
	if (r == 0 && result)
		r = answer_to_result(sandbox->result, result, err);
	pthread_mutex_unlock(&sandbox->lock);
	return r;
}
