#include "launcher/control/control.h"

#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/json.h"
#include "launcher/control/discard.h"
#include "launcher/control/jobs.h"
#include "launcher/control/phases.h"
#include "launcher/control/requests.h"
#include "protocol/control.h"

#define CLIENTS_MAX 1024
#define RETRY_ACCEPT_US 100000

struct control {
	int listener;
	struct event *incoming;
	LIST_HEAD(, client) clients;
	size_t n_clients;
	bool used;
};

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

void control_record_grew(struct launch *l)
{
	struct client *client;
	int unread;

	if (!l->control)
		return;
	LIST_FOREACH(client, &l->control->clients, link)
		if (client->watching && ioctl(client->fd, SIOCOUTQ, &unread) == 0 && unread == 0)
			control_send(client, json_object(), NULL, 0);
}

static void drop(struct client *client)
{
	if (client->abandon)
		client->abandon(client->pending);
	client->s->launch->control->n_clients--;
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
		r = requests_handle(client, &msg, &err);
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
	struct control *control = s->launch->control;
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

int control_open(struct supervisor *s, struct error *err)
{
	struct launch *l = s->launch;
	const struct sockaddr_un address = control_address(l->run.fd);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, CLIENTS_MAX) < 0)
		return fail_errno(err, "cannot make the socket %s/" CONTROL_SOCKET, l->run.path);
	l->control = xcalloc(1, sizeof(*l->control));
	l->control->listener = take_fd(&fd);
	phases_begin(l);
	return 0;
}

void control_serve(struct supervisor *s)
{
	struct control *control = s->launch->control;

	control->incoming =
		supervisor_watch(s, control->listener, EV_READ | EV_PERSIST, on_incoming, s);
}

void control_leave_loop(struct supervisor *s)
{
	struct control *control = s->launch->control;
	struct client *client;

	if (!control)
		return;
	jobs_finish(s);
	discard_finish();
	LIST_FOREACH(client, &control->clients, link)
		event_free(client->readable);
	if (control->incoming)
		event_free(control->incoming);
}

static void send_result_and_close(const struct launch *l, int fd)
{
	const struct result *result = &l->result;
	AUTO_FREE char *text = xasprintf("run %s has ended: %s", l->run.id,
					 result->message ?: "its command is over");
	AUTO_JSON json_t *message = refusal(ESHUTDOWN, text);

	json_object_set_new(message, "result", result_to_json(result));
	(void)send_json(fd, message, NULL, 0);
}

void control_finish(struct launch *l)
{
	AUTO_FREE struct control *control = take_ptr(l->control);
	int fd;

	if (!control)
		return;
	(void)unlinkat(l->run.fd, CONTROL_SOCKET, 0);
	while ((fd = accept4(control->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0)
		if (is_owner(fd))
			send_result_and_close(l, fd);
	close(control->listener);
	for (struct client *client = LIST_FIRST(&control->clients), *next; client; client = next) {
		next = LIST_NEXT(client, link);
		send_result_and_close(l, client->fd);
		free(client);
	}
	phases_finish();
}
