/*
 * Verdicts of a finished policy, in the order tripwire, deny, service, map, allow. They are pure,
 * allocate nothing, and take logarithmic time in the number of hosts that the rules name. Names
 * must come from name_normalise(). Pointers in a verdict live as long as the policy and the target
 * do.
 */
#pragma once

#include "policy/decide/addr.h"
#include "policy/decide/name.h"
#include "policy/policy.h"

#define REASON_ALLOWED "allowed"	 /* by an allow rule */
#define REASON_MAPPED "mapped"		 /* by a map rule */
#define REASON_ASK "ask"		 /* left to the user, under network.ask */
#define REASON_SERVICE "service"	 /* each request is judged by decide_request() */
#define REASON_TRIPWIRE "tripwire"	 /* the run must be aborted */
#define REASON_DENIED "denied"		 /* by a deny rule */
#define REASON_CLAIMED "claimed"	 /* a service or a map claims the host, but not this port */
#define REASON_PRIVATE "private"	 /* off the public internet, or the host's own */
#define REASON_NOT_ALLOWED "not-allowed" /* no rule matches */
#define REASON_CLEARTEXT "cleartext"	 /* a credential would travel without TLS */
#define REASON_MALFORMED "malformed"	 /* a message that cannot be judged */

#define RULE_ASK "ask = yes"

/* Where the agent wants to go, or where the router should. */
struct target {
	enum proto proto;
	const char *name; /* NULL: by address */
	struct addr addr;
	uint16_t port;
};

/* Whether two targets have the same host and port. */
bool target_same(const struct target *a, const struct target *b);

/* The addresses of the host's interfaces. NULL stands for none. */
struct host_addresses {
	const struct addr *v;
	size_t n;
};

/* How the SNI and Host are read on a connection that is made by address, or through a map. */
enum claims_check {
	CLAIMS_UNCHECKED, /* no rule claims a name */
	CLAIMS_LENIENT,	  /* a malformed message passes: a test target must be able to get one */
	CLAIMS_STRICT,
};

struct verdict {
	bool allow;
	const char *reason; /* a REASON_ text */
	const char *rule;   /* "allow = mirror.test", or "default" */

	/* From decide_connect(), when allowed: */
	struct target upstream;		/* if it has a name, each address needs decide_resolved() */
	bool check_name;		/* a TLS SNI or HTTP Host must be the target's name */
	enum claims_check check_claims; /* otherwise, it must pass decide_asked() */
	bool may_reach_service; /* a wildcard or range admits it: it may be a service's server */
	const struct service *service; /* or NULL */
};

/* May the agent learn that `name` exists? Yes if it may reach some port there. */
struct verdict decide_lookup(const struct policy *p, const char *name);

struct verdict decide_connect(const struct policy *p, const struct target *t,
			      const struct host_addresses *local);

/* Under network.ask: whether a name that decide_lookup() refuses has a port to ask about. */
bool decide_may_ask_about(const struct policy *p, const char *name);

/* Under network.ask: the verdict once the user has said yes. If it refuses, nobody is asked. */
struct verdict decide_granted(const struct policy *p, const struct target *t,
			      const struct host_addresses *local);

/*
 * May a connection to `t`, which is allowed, ask its server for `name` in an SNI or Host? Not if a
 * tripwire, a deny, a service or a map claims that name for something else.
 */
struct verdict decide_asked(const struct policy *p, const struct target *t, const char *name);

/* The `host` rule of the service that claims the name or address of `t`, or NULL. */
const struct rule *decide_claim(const struct policy *p, const struct target *t);

/* May `addr`, to which the name of a verdict's `upstream` resolved, be connected to? */
struct verdict decide_resolved(const struct policy *p, const struct target *upstream,
			       const struct addr *addr, const struct host_addresses *local);

/*
 * May this request go to `service`? `method` is upper case, or METHOD_WEBSOCKET. A service of a
 * kind with a guard, and with no `allow` of its own, leaves the routes to that guard.
 */
struct verdict decide_request(const struct service *service, const char *method,
			      const struct url_path *path);

/* Whether `upstream` is reached by way of the proxy, unless its address turns out to be private. */
bool decide_uses_proxy(const struct policy *p, const struct target *upstream);

/* lookup.c */

/* Whether a tripwire, a deny, a map or a service is about `name`, other than by "*". */
bool decide_is_spoken_for(const struct policy *p, const char *name);

/* Whether `name` is under "localhost" and in no rule, and so means the sandbox's own loopback. */
bool decide_is_own_loopback(const struct policy *p, const char *name);

/*
 * May an allowed `name` have its own addresses? Not if it leads elsewhere, nor if some of its ports
 * are forbidden: only a stand-in shows for certain that this name was meant.
 */
bool decide_may_show_name(const struct policy *p, const char *name);

/* May it see a name's TXT and SRV records? Not by "*" alone, since they may be a private zone's. */
bool decide_may_show_records(const struct policy *p, const char *name);

/* May the agent be told that a name has `addr`? Only if it is public, and no rule is about it. */
bool decide_may_show(const struct policy *p, const struct addr *addr,
		     const struct host_addresses *local);

/* Whether some rule needs the sandbox's link to carry UDP, or IPv6. These take linear time. */
bool decide_may_use_udp(const struct policy *p);
bool decide_may_use_ipv6(const struct policy *p);
