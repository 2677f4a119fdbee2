/* The host's ports that network.publish leads into the sandbox. */
#pragma once

#include "launcher/supervisor.h"

/* Listens on each. Sets s->ports, even on failure. */
MUST_CHECK int ports_open(struct supervisor *s, struct error *err);

/* Queues a `publish` event for each, and tells the user. */
void ports_announce(struct supervisor *s);

/* Call after inbound_end_all(). Takes NULL. */
void ports_close(struct ports_published *ports);
