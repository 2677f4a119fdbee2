/*
 * A network is a list of who may call whom: see peers.h. A container's endpoints are in its notes,
 * by the network's name, as inspect shows them.
 */
#pragma once

#include "docker/container.h"

#define DEFAULT_NETWORK "bridge"

/* By id, each as inspect shows it, less its containers. Borrowed. */
json_t *network_all(void);

/* By name, id or the start of an id. Borrowed. */
MUST_CHECK int network_find(const char *what, json_t **network, struct error *err);

/* One of the three that always exist. They link no containers. */
bool network_is_predefined(const char *name);

/* Makes one from the body of a request. Borrowed. */
MUST_CHECK int network_create(const json_t *body, json_t **network, struct error *err);

/* Borrowed; NULL only while the container is being made. */
json_t *network_endpoints(const struct container *c);

/* Gives the container an endpoint, with an address. `wanted` is the client's, and may be NULL. */
MUST_CHECK int network_join(struct container *c, const json_t *network, const json_t *wanted,
			    struct error *err);

/* `c` may be NULL. */
void network_event(const json_t *network, const char *action, const struct container *c);
