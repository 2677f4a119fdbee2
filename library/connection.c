#include "library/connection.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/msg.h"
#include "protocol/control.h"

#define REQUEST_MAX 4096

static int has_ended(struct error *err)
{
	return fail(err, ESHUTDOWN, "the sandbox has ended");
}

int connection_dial(int directory, struct error *err)
{
	const struct sockaddr_un address = control_address(directory);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd >= 0 && TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)&address,
						  sizeof(address))) == 0)
		return take_fd(&fd);
	if (errno == ENOENT || errno == ECONNREFUSED)
		return has_ended(err);
	return fail_errno(err, "cannot reach the sandbox");
}

int connection_send(int fd, json_t *request, const int *fds, size_t n_fds, struct error *err)
{
	char text[REQUEST_MAX];
	size_t len = request ? json_dumpb(request, text, sizeof(text), JSON_COMPACT) : 0;
	int r;

	json_decref(request);
	if (len == 0)
		return no_memory(err);
	r = len > sizeof(text) ? -EMSGSIZE : msg_send(fd, CONTROL_VERSION, text, len, fds, n_fds);
	if (r < 0 && r != -EPIPE)
		return fail(err, -r, "cannot write to the sandbox: %s", strerror(-r));
	return 0;
}

int connection_await(int fd, int timeout_ms, struct error *err)
{
	uint64_t deadline = clock_now_ms() + (uint64_t)MAX(timeout_ms, 0);
	struct pollfd fds = { fd, POLLIN, 0 };
	int n;

	while ((n = poll(&fds, 1, timeout_ms)) < 0 && errno == EINTR) {
		uint64_t now = clock_now_ms();

		if (timeout_ms > 0)
			timeout_ms = (int)(deadline - MIN(now, deadline));
	}
	if (n < 0)
		return fail_errno(err, "cannot wait");
	return n ? 0 : fail(err, ETIMEDOUT, "it is still running");
}

int connection_receive(int fd, json_t **answer, int *descriptor, struct error *err)
{
	AUTO_FREE struct msg *msg = malloc(sizeof(*msg));
	int r = msg ? msg_recv(fd, msg) : -ENOMEM;

	if (r == -EPIPE)
		return has_ended(err);
	if (r < 0)
		return fail(err, -r, "cannot hear the sandbox: %s", strerror(-r));
	if (descriptor && msg->n_fds)
		*descriptor = take_fd(&msg->fds[0]);
	msg_close_fds(msg);
	*answer = json_loadb((const char *)msg->data, msg->len, 0, NULL);
	if (!json_is_object(*answer))
		return fail(err, EBADMSG, "cannot read the sandbox's answer");
	if (json_object_get(*answer, "error"))
		return fail(err, answer_number(*answer, "errno"), "%s",
			    answer_text(*answer, "error"));
	return 0;
}

void connection_hang_up(int *fd)
{
	if (*fd >= 0)
		(void)shutdown(*fd, SHUT_RDWR);
	close_fd(fd);
}

const char *answer_text(const json_t *answer, const char *key)
{
	return json_string_value(json_object_get(answer, key)) ?: "";
}

int answer_number(const json_t *answer, const char *key)
{
	return (int)json_integer_value(json_object_get(answer, key));
}

int answer_to_result(const json_t *answer, struct agentrun_result *result, struct error *err)
{
	static const char *const outcomes[] = {
		[AGENTRUN_ERROR] = "error",	  [AGENTRUN_EXITED] = "exited",
		[AGENTRUN_SIGNALED] = "signaled", [AGENTRUN_ABORTED] = "aborted",
		[AGENTRUN_STOPPED] = "stopped",
	};
	const size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII;
	size_t len = json_dumpb(answer, NULL, 0, flags);
	char *json = calloc(1, len + 1); /* the host may have given jansson another allocator */

	if (!json || len == 0 || json_dumpb(answer, json, len, flags) != len) {
		free(json);
		return no_memory(err);
	}
	*result = (struct agentrun_result){ .exit_code = answer_number(answer, "exit_code"),
					    .signal = answer_number(answer, "signal"),
					    .error = answer_number(answer, "errno"),
					    .json = json };
	for (size_t i = 0; i < ARRAY_LEN(outcomes); i++)
		if (strcmp(outcomes[i], answer_text(answer, "outcome")) == 0)
			result->outcome = (enum agentrun_outcome)i;
	(void)snprintf(result->reason, sizeof(result->reason), "%s", answer_text(answer, "reason"));
	return 0;
}

void agentrun_result_free(struct agentrun_result *result)
{
	free(result->json);
	free(result->out);
	free(result->err);
	*result = (struct agentrun_result){ 0 };
}
