#include "launcher/control/control.h"

#include <inttypes.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/json.h"
#include "protocol/control.h"

#define CLIENTS_MAX 1024
#define RETRY_ACCEPT_US 100000

static struct control {
	int listener;
	struct event *incoming;
	LIST_HEAD(, client) clients;
	size_t n_clients;
	bool used;
} * control;

static int send_json(int fd, const json_t *message, const int *fds, size_t n_fds)
{
	static char text[MSG_DATA_MAX];
	size_t len = json_dumpb(message, text, sizeof(text), JSON_COMPACT);

	return len ? msg_send(fd, CONTROL_VERSION, text, len, fds, n_fds) : -EINVAL;
}

static json_t *refusal(int code, const char *text)
{
	return json_pack("{so si}", "error", json_from_text(text), "errno", abs(code));
}

/* A client that does not read its answers is hung up on; its own event then drops it. */
void control_send(struct client *client, json_t *message, const int *fds, size_t n_fds)
{
	if (send_json(client->fd, message, fds, n_fds) < 0)
		shutdown(client->fd, SHUT_RDWR);
	json_decref(message);
}

void control_answer(struct client *client, json_t *answer)
{
	client->abandon = NULL;
	client->pending = NULL;
	control_send(client, answer, NULL, 0);
}

void control_refuse(struct client *client, int code, const char *text)
{
	control_answer(client, refusal(code, text));
}

int request_number(const struct request *request, const char *key, uint64_t max, uint64_t *out,
		   struct error *err)
{
	const json_t *value = json_object_get(request->fields, key);
	json_int_t number = json_integer_value(value);

	if (!value || json_is_null(value))
		return 0;
	if (!json_is_integer(value) || number < 0 || (uint64_t)number > max)
		return fail(err, EINVAL, "%s must be a whole number from 0 to %" PRIu64, key, max);
	*out = (uint64_t)number;
	return 0;
}

static const struct request_kind *find_kind(const struct supervisor *s, const char *name)
{
	for (const struct supervisor_part *const *part = supervisor_parts(s); *part; part++)
		for (const struct request_kind *k = (*part)->requests; k && k->name; k++)
			if (strcmp(k->name, name) == 0)
				return k;
	return NULL;
}

static int handle(struct client *client, struct msg *msg, struct error *err)
{
	AUTO_JSON json_t *fields =
		json_loadb((const char *)msg->data, msg->len, JSON_REJECT_DUPLICATES, NULL);
	const struct request request = { client, client->s, fields, msg };
	const char *name = json_get_text(fields, "request", NULL);
	const struct request_kind *kind = name ? find_kind(client->s, name) : NULL;

	if (msg->type != CONTROL_VERSION)
		return fail(err, EPROTO,
			    "this run speaks version %d of the control protocol, not %" PRIu32
			    ": use the agentrun that started it",
			    CONTROL_VERSION, msg->type);
	if (!name)
		return fail(err, EBADMSG, "a request is a JSON object with the key \"request\"");
	if (!kind)
		return fail(err, ENOSYS, "this run does not know the request \"%s\"", name);
	if (msg->n_fds < kind->fds_min || msg->n_fds > kind->fds_max)
		return fail(err, EBADMSG, "%s came with %zu descriptors", name, msg->n_fds);
	if (client->abandon && !(kind->when & WHEN_WAITING))
		return fail(err, EBUSY, "a connection takes one request at a time");
	if (supervisor_phase(client->s) > PHASE_RUNNING && !(kind->when & WHEN_ENDING))
		return 0;
	return kind->handle(&request, err);
}

static void drop(struct client *client)
{
	if (client->abandon)
		client->abandon(client->pending);
	control->n_clients--;
	LIST_REMOVE(client, link);
	event_free(client->readable);
	close(client->fd);
	free(client);
}

static void on_readable(int fd, short what, void *arg)
{
	static struct msg msg;
	struct client *client = arg;
	struct error err;
	int r = msg_recv(fd, &msg);

	if (r == -EAGAIN)
		return;
	if (r == -EBADMSG)
		r = fail(&err, EBADMSG,
			 "the request is cut short, or agentrun is out of descriptors");
	else if (r == 0)
		r = handle(client, &msg, &err);
	else
		r = -ENOTCONN;
	msg_close_fds(&msg);

	if (r < 0 && r != -ENOTCONN)
		control_send(client, refusal(r, err.text), NULL, 0);
	/* After that, one that waits could not tell which request an answer is for. */
	if (r == -ENOTCONN || (r < 0 && client->abandon))
		drop(client);
}

/* The directory's mode keeps others out already, unless its owner has changed that. */
static bool is_owner(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.uid == geteuid();
}

/* Not before: the sandbox is to inherit the caller's limit. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		(void)setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static void on_incoming(int listener, short what, void *arg)
{
	struct supervisor *s = arg;
	AUTO_CLOSE int fd = -1;
	struct client *client;

	if (!control->used)
		raise_file_limit();
	control->used = true;
	fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (fd < 0 && errno != EAGAIN) /* out of descriptors: the listener stays readable */
		usleep(RETRY_ACCEPT_US);
	if (fd < 0 || !is_owner(fd))
		return;
	if (control->n_clients == CLIENTS_MAX) {
		AUTO_JSON json_t *full = refusal(EUSERS, "the run has too many connections");

		(void)send_json(fd, full, NULL, 0);
		return;
	}
	client = xcalloc(1, sizeof(*client));
	client->s = s;
	client->fd = take_fd(&fd);
	client->readable =
		supervisor_watch(s, client->fd, EV_READ | EV_PERSIST, on_readable, client);
	LIST_INSERT_HEAD(&control->clients, client, link);
	control->n_clients++;
}

/* Connections wait in the socket's queue until the agent has started. */
static int start(struct supervisor *s, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(s);
	const struct sockaddr_un address = control_address(plan->run.fd);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, CLIENTS_MAX) < 0)
		return fail_errno(err, "cannot make the socket %s/" CONTROL_SOCKET, plan->run.path);
	control = xcalloc(1, sizeof(*control));
	control->listener = take_fd(&fd);
	return 0;
}

static void on_notice(struct supervisor *s, enum notice notice)
{
	struct client *client;
	int unread;

	if (notice == NOTICE_STARTED)
		control->incoming = supervisor_watch(s, control->listener, EV_READ | EV_PERSIST,
						     on_incoming, s);
	if (notice != NOTICE_RECORD_GREW || !control)
		return;
	LIST_FOREACH(client, &control->clients, link)
		if (client->watching && ioctl(client->fd, SIOCOUTQ, &unread) == 0 && unread == 0)
			control_send(client, json_object(), NULL, 0);
}

static void stop(struct supervisor *s)
{
	struct client *client;

	if (!control)
		return;
	LIST_FOREACH(client, &control->clients, link)
		event_free(client->readable);
	supervisor_unwatch(&control->incoming);
}

const struct supervisor_part control_part = { .start = start, .notice = on_notice, .stop = stop };

static void send_result(const struct result *result, int fd)
{
	AUTO_FREE char *text = xasprintf("run %s has ended: %s", result->run,
					 result->message ?: "its command is over");
	AUTO_JSON json_t *message = refusal(ESHUTDOWN, text);

	json_object_set_new(message, "result", result_to_json(result));
	(void)send_json(fd, message, NULL, 0);
}

void control_finish(const struct run *run, const struct result *result)
{
	int fd;

	if (!control)
		return;
	(void)unlinkat(run->fd, CONTROL_SOCKET, 0);
	while ((fd = accept4(control->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0)
		if (is_owner(fd))
			send_result(result, fd);
	close(control->listener);
	for (struct client *client = LIST_FIRST(&control->clients), *next; client; client = next) {
		next = LIST_NEXT(client, link);
		send_result(result, client->fd);
		free(client);
	}
	free(take_ptr(control));
}
