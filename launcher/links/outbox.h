/* Messages for a channel that must not make us wait: those that do not fit are sent when they do.
 */
#pragma once

#include <stdint.h>

#include "launcher/core/supervisor.h"

struct outbox;

/* `channel` is borrowed and non-blocking. `peer` names its other end, if the run has to fail. */
struct outbox *outbox_new(struct supervisor *s, int channel, const char *peer);

/* As msg_send(), in order. A peer that has gone is left to the channel's reader. */
void outbox_send(struct outbox *outbox, uint32_t type, const void *payload, size_t len,
		 const int *fds, size_t n_fds);

/* How many messages wait. */
size_t outbox_backlog(const struct outbox *outbox);

void outbox_free(struct outbox *outbox);
