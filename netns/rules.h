/* The packet rules of the router's namespace. They name no destination. */
#pragma once

#include <netinet/in.h>

#include "base/cleanup.h"
#include "base/error.h"

/* Where admitted SYNs are sent. No packet from the sandbox can have a loopback address. */
#define RULES_LISTENER_ADDR INADDR_LOOPBACK
#define RULES_LISTENER_PORT 1

/* Installs the rules in the current namespace. Gives the socket on which held packets arrive. */
MUST_CHECK int rules_install(unsigned features, int *capture_fd, struct error *err);
