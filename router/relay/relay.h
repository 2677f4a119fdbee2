/* Joins two TCP sockets so that each peer sees the other's bytes, FIN, reset and pace. */
#pragma once

#include <stdint.h>

#include "router/sniff/name_check.h"

/* After one peer resets, how long the other may go without taking what came before the reset. */
#define RELAY_DRAIN_MS 10000

struct relay;
struct target;

/*
 * @error is NULL after a clean end, else static text. @refusal is the name check, if it refused.
 * The function must call relay_free(), which ends the life of @refusal.
 */
typedef void relay_done(const char *error, const struct name_check *refusal, void *arg);

/* Takes both non-blocking sockets, and @name_check or NULL. Calls @done in a later turn. */
struct relay *relay_start(int agent_fd, int upstream_fd, struct name_check *name_check,
			  relay_done *done, void *arg);

/* Looks out for requests to a model API. @target outlives the relay. */
void relay_watch(struct relay *relay, const struct target *target);

/* The agent is gone: ends the relay as soon as what it wrote is on its way. */
void relay_wind_down(struct relay *relay);

uint64_t relay_bytes_up(const struct relay *relay);
uint64_t relay_bytes_down(const struct relay *relay);

/* Closes both sockets: with a reset, unless the relay had come to a clean end. Takes NULL. */
void relay_free(struct relay *relay);

/* Closes any TCP socket with a reset. */
void relay_reset_socket(int fd);
