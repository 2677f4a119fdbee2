#include "router/router.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/io.h"
#include "base/lockdown.h"
#include "base/msg.h"
#include "router/approval.h"
#include "router/ask.h"
#include "router/audit.h"
#include "router/credential.h"
#include "router/dns/dns.h"
#include "router/packet/capture.h"
#include "router/relay/flow.h"
#include "router/relay/relay.h"
#include "router/upstream/dial.h"
#include "router/upstream/resolve.h"

#define POLICY_TEXT_MAX (256u << 20)
/* Descriptors that are not a flow's two: the fixed ones, pipes, DNS clients, further attempts. */
#define FDS_RESERVED 256

enum phase {
	NEW = 1 << 0,
	CONFIGURED = 1 << 1,
	SERVING = 1 << 2,
	WINDING_DOWN = 1 << 3,
	FINISHED = 1 << 4,
};

static enum phase phase = NEW;
static size_t flow_max;
static bool quarantined;

static int raise_file_limit(struct error *err)
{
	const rlim_t wanted = 2 * FLOW_MAX + FDS_RESERVED;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return fail_errno(err, "cannot read the limit on open files");
	limit.rlim_cur = limit.rlim_max < wanted ? limit.rlim_max : wanted;
	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		return fail_errno(err, "cannot raise the limit on open files");
	/* Under a very low limit, a connection fails when it finds no descriptor. */
	flow_max = limit.rlim_cur > 2 * FDS_RESERVED ? (limit.rlim_cur - FDS_RESERVED) / 2 :
						       FDS_RESERVED / 2;
	return 0;
}

static int read_policy(int fd, struct policy **out, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	int r = read_all(fd, POLICY_TEXT_MAX, &text);

	if (r < 0)
		return fail(err, -r, "cannot read the policy: %s", strerror(-r));
	return policy_from_text(buf_str(&text), text.len, out, err);
}

static int on_configure(struct msg *msg, struct error *err)
{
	void *page = mmap(NULL, sizeof(*router.page), PROT_READ | PROT_WRITE, MAP_SHARED,
			  msg->fds[0], 0);
	int r;

	if (page == MAP_FAILED)
		return fail_errno(err, "cannot map the activity page");
	router.page = page;
	router.run_id = xasprintf("%.*s", (int)msg->len, (const char *)msg->data);
	json_object_seed(0); /* from /dev/urandom, while there is one: the agent picks our keys */

	r = read_policy(msg->fds[1], &router.policy, err);
	if (r == 0 && router.gateway)
		r = router.gateway->open(err);
	if (r == 0)
		r = raise_file_limit(err);
	if (r == 0)
		r = host_addresses_open(err);
	if (r == 0)
		r = resolve_open(err);
	phase = CONFIGURED;
	return r;
}

/* Any sooner, the lockdown would take a core from the threads that build the sandbox. */
static int on_sockets(struct msg *msg, struct error *err)
{
	int sockets[NETNS_SOCKETS];
	int r = lockdown_enter(ROUTER_FILTER_FD, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < NETNS_SOCKETS; i++)
		sockets[i] = take_fd(&msg->fds[i]);
	flow_setup(sockets[NETNS_INJECT], sockets[NETNS_INJECT6], flow_max);
	intake_start(sockets);
	dns_start(sockets[NETNS_DNS_UDP], sockets[NETNS_DNS_TCP]);
	channel_send(ROUTER_READY, NULL, 0);
	phase = SERVING;
	return 0;
}

static int on_ack(struct msg *msg, struct error *err)
{
	struct cursor c = cursor_of(msg->data, msg->len);
	uint64_t batches;

	if (!cursor_be64(&c, &batches) || !audit_acknowledge(batches))
		return fail(err, EBADMSG, "the supervisor acknowledged what was never sent");
	return 0;
}

static int on_credential(struct msg *msg, struct error *err)
{
	int r = credential_receive(msg->data, msg->len, err);

	explicit_bzero(msg->data, msg->len);
	return r;
}

static int on_inbound(struct msg *msg, struct error *err)
{
	struct router_inbound command;

	if (msg->len != sizeof(command))
		return fail(err, EBADMSG, "the supervisor sent part of an inbound connection");
	memcpy(&command, msg->data, sizeof(command));
	if (phase == SERVING)
		flow_adopt(command.flow, (uint16_t)command.port, take_fd(&msg->fds[0]),
			   take_fd(&msg->fds[1]));
	else
		relay_reset_socket(take_fd(&msg->fds[1]));
	return 0;
}

static int on_loopback(struct msg *msg, struct error *err)
{
	return phase == SERVING ? loopback_listen(msg, err) : 0;
}

static int on_policy(struct msg *msg, struct error *err)
{
	struct policy *previous = router.policy;
	int r = phase == FINISHED ? 0 : read_policy(msg->fds[0], &router.policy, err);

	if (r < 0 || phase == FINISHED)
		return r;
	credential_expire_all();
	resolve_forget_all();
	rejudge_flows(previous);
	denial_flush();
	audit_flush();
	channel_send(ROUTER_POLICY_SET, NULL, 0);
	ask_rejudge();
	policy_free(previous);
	return 0;
}

static size_t cut_all(const char *why)
{
	size_t count = 0;

	for (; !LIST_EMPTY(&flows); count++)
		flow_cut(LIST_FIRST(&flows), why);
	return count;
}

static int on_cut(struct msg *msg, struct error *err)
{
	json_t *event = audit_event("cut");

	quarantined = true;
	audit_set_number(event, "connections", cut_all("quarantine"));
	if (router.gateway)
		router.gateway->close_idle();
	audit_record(event, NULL);
	return 0;
}

static int on_restore(struct msg *msg, struct error *err)
{
	quarantined = false;
	return 0;
}

static void on_wind_down_over(int fd, short what, void *arg)
{
	cut_all(FLOW_RUN_ENDED);
}

static int on_finish(struct msg *msg, struct error *err)
{
	if (phase == SERVING) {
		dns_stop();
		intake_stop();
		loopback_stop();
		flow_wind_down_all();
		router_timer_set(router_timer(on_wind_down_over, NULL), COMMANDS_WIND_DOWN_MS);
	}
	phase = WINDING_DOWN;
	return 0;
}

static const struct command {
	enum router_message type;
	unsigned phases;
	size_t fds;
	int (*handle)(struct msg *msg, struct error *err);
} commands[] = {
	{ ROUTER_CONFIGURE, NEW, 2, on_configure },
	{ ROUTER_SOCKETS, CONFIGURED, NETNS_SOCKETS, on_sockets },
	{ ROUTER_ACK, SERVING | WINDING_DOWN | FINISHED, 0, on_ack },
	{ ROUTER_CREDENTIAL, SERVING | WINDING_DOWN | FINISHED, 0, on_credential },
	{ ROUTER_INBOUND, SERVING | WINDING_DOWN | FINISHED, 2, on_inbound },
	{ ROUTER_JOINED, SERVING | WINDING_DOWN | FINISHED, 1, join_take_answer },
	{ ROUTER_NOT_JOINED, SERVING | WINDING_DOWN | FINISHED, 0, join_take_answer },
	{ ROUTER_POLICY, SERVING | WINDING_DOWN | FINISHED, 1, on_policy },
	{ ROUTER_CUT, SERVING | WINDING_DOWN | FINISHED, 0, on_cut },
	{ ROUTER_RESTORE, SERVING | WINDING_DOWN | FINISHED, 0, on_restore },
	{ ROUTER_APPROVAL, SERVING | WINDING_DOWN | FINISHED, 0, approval_take_answer },
	{ ROUTER_LOOPBACK, SERVING | WINDING_DOWN | FINISHED, 1, on_loopback },
	{ ROUTER_NEW_RESOLV_CONF, SERVING | WINDING_DOWN | FINISHED, 1, resolve_take_file },
	{ ROUTER_NEW_HOSTS, SERVING | WINDING_DOWN | FINISHED, 1, resolve_take_file },
	{ ROUTER_ANSWER, SERVING | WINDING_DOWN | FINISHED, 0, ask_take_answer },
	{ ROUTER_FINISH, CONFIGURED | SERVING, 0, on_finish },
};

static int obey(struct msg *msg, struct error *err)
{
	for (const struct command *command = commands; command < commands + ARRAY_LEN(commands);
	     command++)
		if (command->type == msg->type && (command->phases & phase) &&
		    command->fds == msg->n_fds)
			return command->handle(msg, err);
	return fail(err, EBADMSG, "unexpected message %u from the supervisor", msg->type);
}

static void on_readable(int fd, short what, void *arg)
{
	static struct msg msg;
	struct error err = { 0 };
	int r = msg_recv(fd, &msg);

	if (r == -EAGAIN)
		return;
	if (r < 0)
		channel_fail("cannot hear the supervisor: %s", strerror(-r));
	if (obey(&msg, &err) < 0)
		channel_fail("%s", err.text);
	msg_close_fds(&msg);
}

void commands_start(void)
{
	router_watch(ROUTER_CHANNEL_FD, EV_READ | EV_PERSIST, on_readable, NULL);
}

bool commands_end_turn(void)
{
	if (quarantined) /* a new flow is still waiting for the record, so nothing has left */
		cut_all("quarantine");
	else if (router_upload_left() == 0)
		cut_all("the upload limit was reached");
	if (phase == WINDING_DOWN && LIST_EMPTY(&flows)) {
		denial_flush();
		audit_flush();
		channel_send(ROUTER_FINISHED, NULL, 0);
		phase = FINISHED;
	}
	audit_flush();
	return phase != FINISHED || !channel_idle();
}
