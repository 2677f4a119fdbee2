/* The router's event loop. */
#pragma once

#include "router/router.h"

/* @gateway is NULL in a router that serves no [service]. */
_Noreturn void loop_run(const struct gateway *gateway);
