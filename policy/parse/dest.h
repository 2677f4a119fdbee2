/* Destinations as people write them: [SCHEME://]HOST[:PORTS][/]. */
#pragma once

#include "base/error.h"
#include "policy/keys/network.h"

struct dest {
	enum proto proto;     /* 0 unless the scheme is tcp:// or udp:// */
	uint16_t scheme_port; /* 443 for https://, and so on; else 0 */
	struct host host;     /* the caller frees its name */
	struct ports ports;   /* 0 when none is written */
};

MUST_CHECK int dest_parse(const char *text, struct dest *out, struct error *err);

/*
 * Cuts a URL down to SCHEME://HOST[:PORT], without user, password or path. Text with no scheme is
 * taken for HOST[:PORT][/PATH]. To be freed.
 */
char *dest_of_url(const char *url);

/* These are to be freed. Ports read "80", "8000-8099" or "*"; zero ports are left out. */
char *dest_format_host(const struct host *host);
char *dest_format_ports(struct ports ports);
char *dest_format(const struct host *host, struct ports ports);
