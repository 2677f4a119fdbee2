/*
 * What the supervisor and the router say to each other, as base/msg.h messages on one
 * SOCK_SEQPACKET pair. Neither side ever waits for an answer. Each keeps a table of the messages
 * it accepts and when; anything else ends the run.
 *
 *	supervisor			router
 *	CONFIGURE	-->		reads the resolver's files
 *	SOCKETS		-->		locks itself down
 *			<--		AUTHORITY, from the gateway, as early as it can
 *			<--		READY
 *			<--		EVENTS, one batch for each turn of its loop
 *	ACK		-->		lets the connections of those batches go upstream
 *			<--		NEED_CREDENTIAL
 *	CREDENTIAL	-->
 *	INBOUND		-->		relays a connection into the sandbox
 *			<--		JOIN, for a map to another run
 *	JOINED or NOT_JOINED -->
 *	FINISH		-->
 *			<--		EVENTS..., FINISHED
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Where agentrun-router finds its end of the channel. It exits when the other end closes. */
#define ROUTER_CHANNEL_FD 3
/* Its compiled seccomp filter, open: the router's uid may be unable to reach the installed tree. */
#define ROUTER_FILTER_FD 4
/* For agentrun-gateway: the policy's `ca` certificates, in PEM. */
#define ROUTER_CA_FD 5
/* And if its argument is "record" or "replay": the two files of gateway/recording/. */
#define ROUTER_EXCHANGES_FD 6
#define ROUTER_BODIES_FD 7

enum recording_mode { RECORDING_OFF, RECORDING_RECORD, RECORDING_REPLAY };

/* The largest EVENTS payload, and so the largest event. */
#define ROUTER_BATCH_MAX 32768

enum router_message {
	/* To the router. */
	ROUTER_CONFIGURE = 1, /* the run id; descriptors: the activity page, the policy's text */
	ROUTER_SOCKETS,	      /* descriptors: the sockets of protocol/network.h, in order */
	ROUTER_ACK,	      /* be64: how many batches, from the first, are in the record */
	ROUTER_FINISH,	      /* send what is left to record, then exit */
	ROUTER_CREDENTIAL,    /* a service's name, NUL, be64 expiry (base/clock.h), then items */
	ROUTER_INBOUND,	      /* struct router_inbound; descriptors: the inner and outer socket */
	ROUTER_JOINED,	      /* uint32_t: the slot; descriptor: the connection */
	ROUTER_NOT_JOINED,    /* struct router_not_joined */
	ROUTER_POLICY,	      /* descriptor: the text of the policy that is to replace it */
	ROUTER_CUT,	      /* let no connection last; answered by a `cut` event */
	ROUTER_RESTORE,	      /* undoes CUT */
	ROUTER_APPROVAL,      /* struct router_approval */
	ROUTER_ANSWER,	      /* an enum router_answer as one byte, then an `ask` event's target */
	ROUTER_LOOPBACK,      /* struct router_loopback; descriptor: a listener in the sandbox */
	ROUTER_NEW_RESOLV_CONF, /* descriptor: the file as it is now */
	ROUTER_NEW_HOSTS,	/* the same */

	/* To the supervisor. */
	ROUTER_READY = 64, /* locked down and listening */
	ROUTER_EVENTS,	   /* a batch: JSON objects, each ended by a newline */
	ROUTER_FAILED,	   /* why the router is about to exit, as text */
	ROUTER_FINISHED,   /* every event has been sent */
	ROUTER_AUTHORITY,  /* the run's CA certificate, in PEM; the sandbox's build waits for it */
	ROUTER_NEED_CREDENTIAL, /* a service's name; not again for that one until it is answered */
	ROUTER_JOIN,		/* struct router_join */
	ROUTER_POLICY_SET,	/* for each POLICY, between the events of the old and of the new */
};

/* The supervisor numbers inbound flows from here, clear of the router's own. */
#define ROUTER_INBOUND_FLOWS UINT64_C(1000000000000)

struct router_inbound {
	uint64_t flow;
	uint64_t port;
};

struct router_loopback {
	uint8_t addr[16];
	uint16_t port;
	char name[254]; /* as the map has it; empty for an address */
};

#define ROUTER_RESOLV_CONF "/etc/resolv.conf"
#define ROUTER_HOSTS "/etc/hosts"

struct router_approval {
	uint64_t request;
	uint64_t allow;
};

/* How many destinations may wait for the user at once. */
#define ROUTER_QUESTIONS_MAX 64

enum router_answer { ROUTER_ANSWER_NO, ROUTER_ANSWER_ONCE };

/* How many joins may await their answer. Each has a slot below this. */
#define ROUTER_JOINS_MAX 32

struct router_join {
	uint64_t flow;
	uint32_t slot;
	uint16_t port;
	char host[254]; /* "run:NAME", with the room of any host name */
};

struct router_not_joined {
	uint32_t slot;
	char error[256];
};

/* Stands for `network.proxy` where a service's name is expected. */
#define ROUTER_PROXY ""

/* An item is one of these bytes, then its strings, each with a NUL. */
enum credential_item {
	CREDENTIAL_HEADER = 1, /* a name and a value */
	CREDENTIAL_REDACT,     /* a form of the secret */
	CREDENTIAL_ERROR,      /* why there is no credential */
};

/*
 * The activity page: memory that the router writes and the supervisor reads when a timer asks,
 * so that traffic costs no messages and silence no wake-ups.
 */
struct router_page {
	_Atomic uint64_t last_ms; /* CLOCK_MONOTONIC at the last allowed traffic, or 0 */
	_Atomic uint64_t waiting; /* connections that await a reply from upstream */
	_Atomic uint64_t bytes_up;
	_Atomic uint64_t bytes_down;
};
