/* The builder: the sandbox's first process, from its birth in new namespaces until it is init. */
#pragma once

#include <sys/types.h>

#include "base/account.h"
#include "overlay/mount/root.h"
#include "seccomp/profile.h"

#define SANDBOX_HOSTNAME "sandbox"

struct builder_request {
	const struct account *account;
	struct root *root;
	const struct profile *profile;
	unsigned network;	/* enum netns_feature */
	const struct strv *env; /* the agent's */
	bool awaits_authority;
};

/* Returns its pid, and in *channel our end of the channel of protocol/init.h. */
MUST_CHECK pid_t builder_start(const struct builder_request *request, int *channel,
			       struct error *err);
