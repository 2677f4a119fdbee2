/* The [network] section. Ask decide.h for verdicts rather than walking these lists. */
#pragma once

#include "base/strv.h"
#include "policy/decide/addr.h"
#include "policy/keys/proxy.h"

enum proto {
	PROTO_TCP = 1 << 0,
	PROTO_UDP = 1 << 1,
	PROTO_ANY = PROTO_TCP | PROTO_UDP,
};

enum host_kind {
	HOST_NAME,     /* mirror.test */
	HOST_WILDCARD, /* *.lab.test, with "lab.test" in `name` */
	HOST_RANGE,    /* an address or a range */
	HOST_ANY,      /* "*" */
};

struct host {
	enum host_kind kind;
	char *name;
	struct prefix range;
};

/* An inclusive range. Both are zero for "80 and 443". */
struct ports {
	uint16_t first, last;
};

struct rule {
	enum proto proto;
	struct host host;
	struct ports ports;
	struct host to;	       /* map only: a name or one address */
	struct ports to_ports; /* map only: one port, a range as long as `ports`, or 0: unchanged */
	char *text;	       /* normalised, with its key: "allow = mirror.test" */
	char *origin;	       /* map only: "FILE:LINE", for a message */
	size_t order;	       /* its place in the list as written */
	uint16_t reach[2]; /* for TCP and UDP, the last port of its host's rules up to this one */
	const struct service *service; /* in a policy's `service_hosts` only */
};

/* Sorted by host once the policy is finished: see rules.h. */
struct rules {
	struct rule *v;
	size_t n;
	bool has_length[129]; /* the prefix lengths among the ranges */
};

enum secret_kind { SECRET_NONE, SECRET_ENV, SECRET_FILE, SECRET_CMD };

struct service_secret {
	enum secret_kind kind;
	char *source; /* a variable's name, an absolute path or a shell command */
};

/* Starts the `to.name` of a map that leads to another run. No host name holds a colon. */
#define HOST_RUN_PREFIX "run:"

struct publication {
	struct endpoint host; /* port 0: any free one */
	uint16_t port;
};

struct publications {
	struct publication *v;
	size_t n;
};

enum widen { WIDEN_NO, WIDEN_YES, WIDEN_RUNS };
enum ask { ASK_NO, ASK_YES };

#define ASK_TIMEOUT_MS 60000
#define ASK_TIMEOUT_MAX_MS 120000 /* the sandbox's kernel gives up on a connect() soon after */

enum addresses { ADDRESSES_STAND_IN, ADDRESSES_REAL };

struct policy_network {
	struct rules tripwire, deny, map, allow, private;
	enum widen widen; /* `ask` implies it */
	enum ask ask;
	uint64_t ask_timeout_ms;
	struct publications publish;
	struct endpoint *resolvers; /* none: those of the host */
	size_t n_resolvers;
	enum addresses addresses;
	struct strv ca; /* absolute paths of PEM files, trusted beside the system's */
	struct policy_proxy proxy;
	struct rules no_proxy;
	struct service_secret proxy_secret; /* the password of its user */
};
