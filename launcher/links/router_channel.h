/* The part that talks to the router, as the other parts use it. None of these waits. */
#pragma once

#include "launcher/links/router_link.h"
#include "protocol/router.h"

void router_channel_send(enum router_message type, const void *payload, size_t len, const int *fds,
			 size_t n_fds);
size_t router_channel_backlog(void); /* how many messages wait to be sent */
MUST_CHECK int router_channel_give_sockets(const int *fds, size_t n_fds, struct error *err);
struct router_activity router_channel_activity(void);
