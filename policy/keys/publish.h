/* network.publish, and the "run:" targets of network.map: the ways into a sandbox. */
#pragma once

#include "policy/keys/key.h"

#define PUBLICATIONS_MAX 64

/* Of a struct publications. */
extern const struct key_type type_publish;

/* Reads "run:NAME[:PORTS]" into the `to` and `to_ports` of a map. */
MUST_CHECK int publish_read_run(const char *text, struct rule *rule, struct error *err);

/* The map that leads to this port of `host` ("run:NAME"), or NULL. One for a single port wins. */
const struct rule *publish_find_map(const struct policy_network *net, const char *host,
				    uint16_t port);

/* Whether a map leads to a range of ports, and not to ports that it names. */
bool publish_maps_range(const struct rule *rule);
