/* The router's messages to the supervisor. commands.c takes those that come the other way. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "protocol/router.h"

/* What may queue up for a supervisor that is not reading. Past this, the run ends. */
#define CHANNEL_BACKLOG_MAX (32u << 20)

/* Never blocks, and keeps the order. Exits if the supervisor is gone. */
void channel_send(enum router_message type, const void *payload, size_t len);

/* Whether all has been sent. */
bool channel_idle(void);

/* Tells the supervisor why the router cannot go on, and exits. That ends the run. */
_Noreturn void channel_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
