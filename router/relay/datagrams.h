/*
 * The relay of a UDP flow. The agent's datagrams come as held packets and leave by a connected
 * socket, so only the upstream that was judged can answer. Answers go in through the raw socket.
 */
#pragma once

#include <stdint.h>

#include "router/packet/capture.h"

#define DATAGRAMS_FLOWS_MAX 1024       /* a new one displaces that which was silent for longest */
#define DATAGRAMS_IDLE_MS 120000       /* the least that RFC 4787 allows a NAT */
#define DATAGRAMS_QUEUED_MAX (4 << 20) /* bytes, over all flows whose upstream is not yet open */

struct datagrams;

/* The flow is over, and is to be freed now. @error is static text, or NULL. */
typedef void datagrams_done(const char *error, void *arg);

/* Holds on to @first's payload. May end another flow. */
struct datagrams *datagrams_new(int inject_fd, const struct capture_packet *first,
				datagrams_done *done, void *arg);

/* Sends a payload upstream, or queues it until then. Like any link, it may drop one. */
void datagrams_put(struct datagrams *d, struct cursor payload);

/* Takes the upstream's socket, and sends what was queued. */
void datagrams_open(struct datagrams *d, int fd);

/* The agent is gone: ends the flow, in a later turn, once the queue has been sent. */
void datagrams_wind_down(struct datagrams *d);

uint64_t datagrams_bytes_up(const struct datagrams *d);
uint64_t datagrams_bytes_down(const struct datagrams *d);

/* Takes NULL. */
void datagrams_free(struct datagrams *d);
