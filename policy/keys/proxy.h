/* `network.proxy`: a CONNECT proxy, through which the router reaches public hosts. */
#pragma once

#include "base/error.h"
#include "policy/decide/addr.h"

struct policy_proxy {
	char *name; /* NULL: by address */
	struct addr addr;
	uint16_t port; /* 0: there is no proxy */
	char *user;    /* decoded, as is the password; NULL: none */

	/* Only if the URL holds one. It is never printed, so it does not outlive this process. */
	char *password;
	char *password_file; /* the policy file in which it stands, if any */
};

extern const struct key_type type_proxy; /* struct policy_proxy */

/* The name of the caller's variable that `proxy = env` reads; NULL if none is set. */
const char *proxy_variable(void);

/* no_proxy.c: the hosts that are dialled direct. A name there stands for those beneath it too. */
struct rules;
extern const struct key_type type_no_proxy; /* struct rules */
MUST_CHECK int no_proxy_add(struct rules *rules, const char *text, struct error *err);
