/* The supervisor's end of the channel to the router. See protocol/router.h. */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct policy;
struct router_link;

/* Called from the event loop. None of them may free the link. */
struct router_callbacks {
	/* The router is locked down and listening: the agent may start. */
	void (*ready)(void *arg);
	/* One checked event. It is borrowed, and may be added to. */
	void (*event)(json_t *event, void *arg);
	/* In its place, the text of one for which router_event_is_routine() holds. */
	void (*routine_event)(const char *text, size_t len, void *arg);
	/*
	 * Returns 0 once every event so far is in the record. Only then does the router hear of
	 * it; after a failure it never does, so nothing more goes upstream.
	 */
	int (*commit)(void *arg);
	/* The run's CA certificate. At most once, and before `ready`. */
	void (*authority)(const char *pem, void *arg);
	/*
	 * ROUTER_JOIN with its struct, ROUTER_NEED_CREDENTIAL with a service's name, or
	 * ROUTER_POLICY_SET. A failure ends the link.
	 */
	int (*request)(uint32_t type, const void *payload, void *arg, struct error *err);
	/* The last call. @error is NULL only after router_link_finish(), with no event lost. */
	void (*closed)(const char *error, void *arg);
};

struct router_activity {
	uint64_t last_ms; /* CLOCK_MONOTONIC at the last allowed traffic; 0 if there was none */
	bool waiting;	  /* a request waits for its answer */
	uint64_t bytes_up;
	uint64_t bytes_down;
};

/*
 * Takes @channel, even on failure, and sends the router its policy. The other end of @channel
 * belongs at ROUTER_CHANNEL_FD in agentrun-router. @callbacks must outlive the link.
 */
MUST_CHECK int router_link_new(struct event_base *base, int channel, const struct policy *policy,
			       const char *run_id, const struct router_callbacks *callbacks,
			       void *arg, struct router_link **out, struct error *err);

/* Sends the router its sockets, in the order of netns/netns.h. The caller closes its copies. */
MUST_CHECK int router_link_give_sockets(struct router_link *link, const int *fds, size_t count,
					struct error *err);

/* Reads the shared page. Works until the link is freed. */
struct router_activity router_link_activity(const struct router_link *link);

/* Asks the router to send its last events and exit; `closed` follows, unless it came already. */
void router_link_finish(struct router_link *link);

/* Closes the channel, which ends the router. Takes NULL. */
void router_link_free(struct router_link *link);
