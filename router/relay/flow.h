/*
 * An allowed TCP connection, from its held SYN to its end:
 *
 *	RECORDING	its event is on the way to the record; nothing has left the host
 *	DIALLING	the upstream is being resolved and connected to
 *	ADMITTED	the SYN was let through, and the handshake is awaited
 *	RELAYING
 *
 * The agent's connect() succeeds only after the router's has, so a closed port looks closed. A
 * connection to a service is admitted undialled: the gateway connects once a request is allowed.
 *
 * A flow that had to be accepted before it could be judged has no SYN, and skips ADMITTED.
 *
 * The datagrams between one pair of UDP ports are a flow too. The first stands for the SYN, and
 * there is no handshake.
 */
#pragma once

#include <sys/queue.h>

#include "base/msg.h"
#include "policy/decide/addr.h"
#include "policy/decide/decide.h"
#include "policy/policy.h"
#include "protocol/router.h"
#include "router/audit.h"
#include "router/packet/capture.h"

#define FLOW_MAX 16384
#define FLOW_HANDSHAKE_MS 10000

/* Why a flow or an exchange ended early, when its upstream was not at fault. */
#define FLOW_AGENT_LEFT "the agent gave up"
#define FLOW_RUN_ENDED "the run ended"
#define FLOW_CLOSED "the connection ended"

enum flow_state { FLOW_RECORDING, FLOW_DIALLING, FLOW_ADMITTED, FLOW_RELAYING };

struct flow {
	uint64_t id; /* `flow` in its events */
	enum flow_state state;
	struct target target;	/* as judged; the name is from dns/stand_ins.h */
	struct target upstream; /* from the verdict; owns its name */
	struct addr peer;	/* what the upstream resolved to, once admitted */
	bool inbound;		/* it came from outside, and no verdict applies to it */
	bool unjudged;	 /* it is only being admitted, to be started anew once it has a name */
	bool served;	 /* by the gateway, which keeps `peer` and the two counts */
	unsigned offers; /* SNIFF_OFFERS_ bits; known only while recording */
	uint64_t bytes_up, bytes_down;
	LIST_ENTRY(flow) link;

	/* Private. */
	struct capture_packet syn;
	bool claimed; /* by a service */
	bool check_name, may_reach_service, indexed, waiting, relayed;
	enum claims_check check_claims; /* as it was when the relay began */
	char *asked;			/* the latest name that passed that check, or NULL */
	struct audit_wait record;
	struct dial *dial;
	struct join *join; /* in place of `dial`, for a map to another run */
	bool has_syn, address_denied, dial_failed;
	uint64_t dialled_ms;
	int accepted_fd; /* the agent's, if it has none, until it is relayed */
	int upstream_fd; /* while admitted; when recording, until the gateway takes it */
	struct event *handshake_timer;
	struct opening
		*opening; /* while recording: until it is known who is to have the connection */
	struct relay *relay;
	struct client *client;	     /* in place of `relay`, when served */
	struct datagrams *datagrams; /* UDP has this in place of a relay, in every state */
};

/* Every live flow, to be read. Take a flow's successor before cutting it. */
LIST_HEAD(flow_list, flow);
extern struct flow_list flows;

/* Takes NETNS_INJECT and NETNS_INJECT6. @max is at most FLOW_MAX. */
void flow_setup(int inject_fd, int inject6_fd, size_t max);

/* Which of the two answers @packet. */
int flow_injector(const struct capture_packet *packet);

/* True if @syn repeats that of a live flow, or is a datagram that one took: it needs no verdict. */
bool flow_repeated(const struct capture_packet *syn);

/*
 * Starts a flow for a SYN that @verdict allows. False if there are too many, or for a datagram
 * that was too large to be held whole.
 */
bool flow_start(const struct capture_packet *syn, const struct target *target,
		const struct verdict *verdict);

/* Admits a SYN to an address of several allowed names, for shared_address_accept(). */
bool flow_start_unjudged(const struct capture_packet *syn, const struct target *likeliest);

/* Judges a connection that is accepted already, and takes it. The name must outlive the flow. */
void flow_start_accepted(int fd, const struct target *target);

/* Takes a connection from the NETNS_LISTENER socket. One that no flow admitted is reset. */
struct listener;
void flow_accept(struct listener *listener, int fd, const struct endpoint *from);

/* Each takes the agent's socket. The second needs `upstream_fd`. */
void flow_serve(struct flow *flow, int fd);
void flow_relay(struct flow *flow, int fd);

/* The check that the agent's bytes must pass if they are relayed as they are; or NULL. */
struct name_check *flow_name_check(struct flow *flow);

/* Takes the two sockets of an inbound connection, which the supervisor has made and recorded. */
void flow_adopt(uint64_t id, uint16_t port, int inner, int outer);

/* Ends a flow in any state, so that both sides see a failure, and records @why. */
void flow_cut(struct flow *flow, const char *why);

/* Ends a flow whose upstream could not be dialled. */
struct dial_result;
void flow_fail(struct flow *flow, const struct dial_result *result);

/* The agent is gone: cuts each flow but those that still have its last bytes to deliver. */
void flow_wind_down_all(void);

/* flow_events.c: a flow's lines in the record. */
void flow_record_start(struct flow *flow, const struct verdict *verdict);
void flow_record_close(const struct flow *flow, const char *error);
void flow_record_refusal(const struct flow *flow, const struct name_check *refusal);
json_t *flow_denial(const struct target *target, const struct verdict *verdict);

/*
 * shared_address.c: under `network.addresses = real`, several names may have one address. The
 * client's SNI or Host then tells which it means; failing that, it is the last that was looked up.
 */

/* The next name, from the @n-th on, that has @target's address and may reach its port; or NULL. */
const char *shared_address_next(const struct target *target, size_t *n);

/* Takes @fd, and starts a flow for it once its name is known. */
void shared_address_accept(int fd, const struct target *likeliest);

/* loopback.c: accepts connections on the sandbox's own loopback, for maps from there. */
MUST_CHECK int loopback_listen(struct msg *msg, struct error *err);
void loopback_stop(void);

/* rejudge.c: judges the open connections again when the policy changes. */

/* Cuts each flow that router.policy would refuse, or would treat otherwise than @previous did. */
void rejudge_flows(const struct policy *previous);

/* listener.c: accepts connections from the sandbox. */
struct listener {
	/* Takes a non-blocking socket. */
	void (*accepted)(struct listener *listener, int fd, const struct endpoint *from);

	/* Private. */
	struct event *event, *pause;
};

void listener_start(struct listener *listener, int fd);

/* Accepts what is waiting, and then no more. */
void listener_stop(struct listener *listener);

/* record_mode.c: chooses the connections that go to the gateway when a run records or replays. */
struct record_mode {
	enum recording_mode mode;
	/* In a replay: whether the recording has an exchange with @target. */
	bool (*holds)(const struct target *target);
};

extern struct record_mode record_mode;

/* On HTTP's own ports, a client that is silent for so long may be waiting for its server. */
#define RECORD_MODE_SILENCE_MS 1000

/* Whether an allowed connection is taken for HTTP before it has said anything. */
bool record_mode_expects_http(const struct target *target, const struct verdict *verdict);

/* Takes the agent's socket, and serves or relays the flow as its first bytes suggest. */
void record_mode_listen(struct flow *flow, int fd);

/* The gateway gives back the agent's socket unread, and has let go of the flow: it is relayed. */
void record_mode_pass(struct flow *flow, int fd);

/* The flow is ending. */
void record_mode_cancel(struct flow *flow);

/* While recording, records that traffic of this @kind passed unseen; once for each target. */
void record_mode_missed(const struct target *target, const char *kind);
