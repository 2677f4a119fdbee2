/* The router's event loop. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "router/router.h"

static struct event_base *new_base(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base = NULL;

	if (!config)
		return NULL;
	if (event_config_require_features(config, EV_FEATURE_ET) == 0 &&
	    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV) == 0)
		base = event_base_new_with_config(config);
	event_config_free(config);
	return base;
}

void router_run(const struct gateway *gateway)
{
	if (evutil_make_socket_nonblocking(ROUTER_CHANNEL_FD) < 0) {
		fputs("agentrun-router is started by agentrun, not by hand\n", stderr);
		exit(EXIT_FAILURE);
	}
	signal(SIGPIPE, SIG_IGN); /* splice() has no MSG_NOSIGNAL */
	router.gateway = gateway;
	router.base = new_base();
	if (!router.base)
		channel_fail("cannot start an event loop");

	commands_start();
	do {
		if (event_base_loop(router.base, EVLOOP_ONCE) != 0)
			channel_fail("the event loop failed");
	} while (commands_end_turn());

	/* Exit handlers, such as a sanitizer's, would need what the lockdown took away. */
	_exit(EXIT_SUCCESS);
}
