/*
 * What every part of the router shares. There is one router to a process, with one thread, so each
 * part keeps its own state in static variables.
 *
 *	intake	reads held packets, judges them, accepts admitted connections
 *	flow	one connection: record, dial, admit, relay
 *	dial	reaches an upstream under the policy, by way of resolve
 *	relay	moves the bytes, the first of them past the name check
 *	dns	answers look-ups with stand-in addresses, and asks no other server
 *	audit	sends events down the channel; denial folds floods of them
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "policy/decide/decide.h"
#include "protocol/router.h"

/* Reasons for a denial, beside those of policy/decide/decide.h. */
#define REASON_SNI "sni"	   /* a ClientHello names another host */
#define REASON_HOST "host"	   /* an HTTP request does */
#define REASON_BAD_NAME "bad-name" /* a look-up of something that is no host name */
#define REASON_PROTOCOL "protocol" /* neither TCP nor UDP */
#define REASON_OVERLOAD "overload" /* past one of the router's own limits */

/* The most that one socket is served in a turn of the loop, so that a flood starves no other. */
#define ROUTER_TURN_MAX 64
/* The same when the run ends: more than any socket can hold. */
#define ROUTER_LAST_TURN_MAX 65536

struct flow;

/* What gateway/ adds: it takes the connections to a [service], in place of dial and relay. */
struct gateway {
	int (*open)(struct error *err); /* before the lockdown */
	/* Takes @fd, and calls flow_cut() when it is done with it. NULL if there are too many. */
	struct client *(*start)(int fd, struct flow *flow);
	void (*wind_down)(struct client *client);
	void (*free)(struct client *client, const char *why);
	void (*close_idle)(void); /* the upstream connections that no request is using */
};

struct router {
	const struct gateway *gateway; /* or NULL */
	struct event_base *base;
	struct policy *policy; /* may be replaced between callbacks: keep no pointer into it */
	char *run_id;
	struct router_page *page;
};

extern struct router router;

/* Runs the event loop. @gateway is NULL in a router that serves no [service]. */
_Noreturn void router_run(const struct gateway *gateway);

/* A denial that comes from the router itself and not from a rule. */
struct verdict router_refusal(const char *reason);

/* A new event that is already waiting for @what on @fd. Aborts when memory runs out. */
struct event *router_watch(int fd, short what, event_callback_fn callback, void *arg);

/* A new timer, and its setting. One set to 0 fires in the next turn of the loop. */
struct event *router_timer(event_callback_fn callback, void *arg);
void router_timer_set(struct event *timer, uint64_t ms);

/* Frees an event, if there is one, and forgets it. */
void router_unwatch(struct event **event);

/* Notes allowed traffic on the activity page. */
void router_note_traffic(uint64_t bytes_up, uint64_t bytes_down);

/* How much more may be sent under limits.upload. At zero, each turn ends with no flow left. */
uint64_t router_upload_left(void);

/* Sets one request's @flag, and keeps the activity page's count of waiting requests in step. */
void router_note_waiting(bool *flag, bool waiting);

/* channel.c: the router's messages to the supervisor. commands.c takes those that come the other
 * way. */

/* What may queue up for a supervisor that is not reading. Past this, the run ends. */
#define CHANNEL_BACKLOG_MAX (32u << 20)

/* Never blocks, and keeps the order. Exits if the supervisor is gone. */
void channel_send(enum router_message type, const void *payload, size_t len);

/* Whether all has been sent. */
bool channel_idle(void);

/* Tells the supervisor why the router cannot go on, and exits. That ends the run. */
_Noreturn void channel_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* commands.c: handles the supervisor's commands, which start the router, change its policy and stop
 * it. */

/* How long the agent's last bytes may take to leave, once the run is over. */
#define COMMANDS_WIND_DOWN_MS 2000

/* Starts listening to the channel. When that closes, the process exits. */
void commands_start(void);

/* Call after each turn of the loop. Sends the turn's events; false when it is time to exit. */
bool commands_end_turn(void);
