/*
 * Connections between the runs of a group. The caller's supervisor checks its router's request
 * against the policy, makes a connected pair of sockets, and offers one end on the target's control
 * socket. Each router then relays its own half, so that each run counts and records it.
 */
#include <netinet/in.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "launcher/control/control.h"
#include "launcher/links/router_channel.h"
#include "launcher/ports/inbound.h"
#include "launcher/ports/tcp_pair.h"
#include "policy/keys/publish.h"
#include "protocol/control.h"

/* Longer than the target takes to give up on its own server. */
#define ANSWER_TIMEOUT_MS 15000

struct call {
	struct supervisor *s;
	struct router_join request;
	char run[RUN_ID_LEN + 1];
	int control, near;
	struct event *answered;
};

static int listener = -1;
static struct call *calls[ROUTER_JOINS_MAX]; /* by slot */

static void call_free(struct call *call)
{
	calls[call->request.slot] = NULL;
	supervisor_unwatch(&call->answered);
	close_fd(&call->control);
	close_fd(&call->near);
	free(call);
}

static void call_fail(struct call *call, const char *why)
{
	struct router_not_joined answer = { .slot = call->request.slot };

	(void)snprintf(answer.error, sizeof(answer.error), "%s", why);
	router_channel_send(ROUTER_NOT_JOINED, &answer, sizeof(answer), NULL, 0);
	call_free(call);
}

static void call_succeed(struct call *call)
{
	const struct router_join *request = &call->request;
	json_t *event = json_pack("{ss so sI ss}", "event", "join", "target",
				  json_sprintf("%s:%u", request->host, request->port), "flow",
				  (json_int_t)request->flow, "peer_run", call->run);

	if (!supervisor_record(call->s, event)) {
		call_fail(call, "it could not be recorded");
		return;
	}
	router_channel_send(ROUTER_JOINED, &request->slot, sizeof(request->slot), &call->near, 1);
	call_free(call);
}

static void on_answer(int fd, short what, void *arg)
{
	static struct msg msg;
	AUTO_JSON json_t *answer = NULL;
	struct call *call = arg;

	if (msg_recv(fd, &msg) == 0) {
		msg_close_fds(&msg);
		answer = json_loadb((const char *)msg.data, msg.len, 0, NULL);
	}
	if (json_is_true(json_object_get(answer, "connected")))
		call_succeed(call);
	else
		call_fail(call, json_get_text(answer, "error", "the run did not answer"));
}

static int reach_control(struct call *call, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(call->s);
	const char *name = call->request.host + strlen(HOST_RUN_PREFIX);
	struct run run = RUN_INIT;
	struct sockaddr_un address;
	int r = run_open_named(&run, &plan->state, plan->options->group, name, err);

	if (r < 0)
		return r;
	memcpy(call->run, run.id, sizeof(call->run));
	address = control_address(run.fd);
	call->control = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (call->control < 0 ||
	    connect(call->control, (struct sockaddr *)&address, sizeof(address)) < 0)
		r = errno == ENOENT || errno == ECONNREFUSED ?
			    fail(err, ECONNREFUSED, "run %s is not running", run.id) :
			    fail_errno(err, "cannot reach run %s", run.id);
	run_close(&run);
	return r;
}

static int offer(struct call *call, const struct rule *rule, struct error *err)
{
	const struct launch_plan *plan = supervisor_plan(call->s);
	AUTO_JSON json_t *request = json_pack(
		"{ss si sb ss ss* sI ss}", "request", "connect", "port", call->request.port,
		"loopback", !publish_maps_range(rule), "run", plan->run.id, "name",
		plan->options->name, "flow", (json_int_t)call->request.flow, "rule", rule->text);
	AUTO_FREE char *text = json_dumps(request, JSON_COMPACT);
	int pair[2], r;

	if (!text)
		out_of_memory();
	r = tcp_pair(&listener, pair);
	if (r < 0)
		return fail(err, -r, "cannot connect on the host's loopback: %s", strerror(-r));
	call->near = pair[0];
	r = msg_send(call->control, CONTROL_VERSION, text, strlen(text), &pair[1], 1);
	close(pair[1]);
	return r < 0 ? fail(err, -r, "cannot reach run %s: %s", call->run, strerror(-r)) : 0;
}

/* The calling side. It fails only on a request that a working router would never make. */
static int on_join(struct supervisor *s, const void *payload, struct error *err)
{
	const struct router_join *request = payload;
	const struct rule *rule = publish_find_map(&supervisor_plan(s)->policy->network,
						   request->host, request->port);
	struct error why;
	struct call *call;

	if (request->slot >= ROUTER_JOINS_MAX || calls[request->slot])
		return fail(err, EBADMSG, "the router asked for too many runs at once");
	call = calls[request->slot] = xmalloc(sizeof(*call));
	*call = (struct call){ s, *request, .control = -1, .near = -1 };
	if (!rule) { /* the policy may have changed since the router judged it */
		call_fail(call, "no map leads there");
	} else if (reach_control(call, &why) < 0 || offer(call, rule, &why) < 0) {
		call_fail(call, why.text);
	} else {
		call->answered = supervisor_watch(s, call->control, EV_READ, on_answer, call);
		supervisor_arm(call->answered, ANSWER_TIMEOUT_MS);
	}
	return 0;
}

static void stop(struct supervisor *s)
{
	for (size_t slot = 0; slot < ROUTER_JOINS_MAX; slot++)
		if (calls[slot])
			call_free(calls[slot]);
	close_fd(&listener);
}

/* Outlives a client that leaves before its answer. */
struct caller {
	struct client *client;
};

static void on_caller_left(void *pending)
{
	((struct caller *)pending)->client = NULL;
}

static void on_admitted(const char *error, void *arg)
{
	AUTO_FREE struct caller *caller = arg;

	if (caller->client && error)
		control_refuse(caller->client, ECONNREFUSED, error);
	else if (caller->client)
		control_answer(caller->client, json_pack("{sb}", "connected", true));
}

static bool is_connected_tcp(int fd)
{
	struct sockaddr_storage peer = { 0 };
	int protocol = 0;

	return getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){ sizeof(int) }) ==
		       0 &&
	       protocol == IPPROTO_TCP &&
	       getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) == 0;
}

static int on_connect(const struct request *request, struct error *err)
{
	const char *run = json_get_text(request->fields, "run", NULL);
	const char *rule = json_get_text(request->fields, "rule", NULL);
	int *fd = &request->msg->fds[0];
	uint64_t port = 0, flow = 0;
	struct caller *caller;
	json_t *event;
	int r = request_number(request, "port", UINT16_MAX, &port, err) ?:
			request_number(request, "flow", INT64_MAX, &flow, err);

	if (r < 0)
		return r;
	if (!port || !run || !rule || !is_connected_tcp(*fd) ||
	    evutil_make_socket_nonblocking(*fd) < 0)
		return fail(err, EINVAL,
			    "connect needs port, run, rule and a connected TCP socket");
	event = json_pack(
		"{so ss ss ss sI}", "source",
		json_sprintf(HOST_RUN_PREFIX "%s", json_get_text(request->fields, "name", run)),
		"rule", rule, "reason", "mapped", "peer_run", run, "peer_flow", (json_int_t)flow);
	caller = xmalloc(sizeof(*caller));
	caller->client = request->client;
	request->client->abandon = on_caller_left;
	request->client->pending = caller;
	inbound_admit(request->s, take_fd(fd),
		      &(struct inbound_request){ .port = (uint16_t)port,
						 .try_loopback = json_is_true(json_object_get(
							 request->fields, "loopback")),
						 .event = event,
						 .done = on_admitted,
						 .arg = caller });
	return 0;
}

static const struct request_kind requests[] = { { "connect", WHEN_ENDING, 1, 1, on_connect },
						{ 0 } };
const struct supervisor_part peers_part = {
	.requests = requests, .router_request = ROUTER_JOIN, .answer_router = on_join, .stop = stop
};
