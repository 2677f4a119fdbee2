/*
 * A policy: policy_new(), any number of policy_load() and policy_set(), then policy_finish().
 * After that it is read-only. After a failure it is good only for policy_free().
 */
#pragma once

#include "base/error.h"
#include "base/strv.h"
#include "policy/decide/service.h"
#include "policy/keys/env.h"
#include "policy/keys/files.h"
#include "policy/keys/limits.h"
#include "policy/keys/monitor.h"
#include "policy/keys/network.h"

#define POLICY_HASH_MAX 68 /* "v1:", 64 hex digits and a NUL */

enum sandbox_user { SANDBOX_USER_SELF, SANDBOX_USER_ROOT };
enum sandbox_users { SANDBOX_USERS_ONE, SANDBOX_USERS_MANY };
enum sandbox_read_only { READ_ONLY_NO, READ_ONLY_YES };
enum sandbox_kernel { SANDBOX_KERNEL_SHARED, SANDBOX_KERNEL_GVISOR };

extern const char *const sandbox_kernels[]; /* their names, and then NULL */

struct policy_sandbox {
	char *root;	/* an absolute path, "image:NAME", or NULL for the host's system folders */
	char *cwd;	/* an absolute path inside; NULL for the workspace */
	char *hostname; /* NULL for the usual one */
	char *seccomp;	/* a profile's name, or a file if it starts with "/" */
	enum sandbox_user user;
	enum sandbox_users users;
	enum sandbox_kernel kernel;
	enum sandbox_read_only read_only;
	struct strv devices; /* CDI names, each once */
};

/* What relative paths, ${cwd} and "~" stand for. Any may be NULL; using it is then an error. */
struct policy_places {
	const char *cwd;
	const char *home;
	const char *home_inside; /* NULL: the same as `home` */
};

struct policy {
	char *name, *owner, *trust_domain; /* NULL when not given */
	struct policy_attest attest;
	struct policy_monitor monitor;
	struct policy_sandbox sandbox;
	struct policy_files files;
	struct policy_env env;
	struct policy_limits limits;
	struct policy_network network;
	struct services services;
	struct strv sources;	 /* the real path of each file that was read, in order */
	bool records_or_replays; /* set by a launch that records or replays; no key does */

	/* Private to policy/. */
	char *cwd, *home, *home_inside;
	struct rules service_hosts; /* those of all services, borrowed */
	unsigned holds;
};

/* Whether the run has a gateway, and with it a CA. */
static inline bool policy_opens_tls(const struct policy *p)
{
	return p->services.n > 0 || p->records_or_replays;
}

/* The default policy. With NULL, the places are this process's working directory and HOME. */
struct policy *policy_new(const struct policy_places *places);
void policy_free(struct policy *p);

/* Keeps `p` alive until one more policy_free(). Returns it. */
struct policy *policy_hold(struct policy *p);

static inline void policy_freep(struct policy **p)
{
	policy_free(*p);
}
#define AUTO_POLICY __attribute__((cleanup(policy_freep)))

/* Applies a file (if `arg` holds a "/" or ends in ".ini"), else a user's or shipped policy. */
MUST_CHECK int policy_load(struct policy *p, const char *arg, struct error *err);

/* Applies "section.key=value". Relative paths start from the working directory. */
MUST_CHECK int policy_set(struct policy *p, const char *assignment, struct error *err);

/* Checks what spans several keys, and prepares the policy for decide.h. */
MUST_CHECK int policy_finish(struct policy *p, struct error *err);

/* The resolved policy as INI text, to be freed. */
char *policy_format(const struct policy *p);

/* The inverse of policy_format(), but for `sources`. Does no I/O. The result is finished. */
MUST_CHECK int policy_from_text(const char *text, size_t len, struct policy **out,
				struct error *err);

/* The text that the egress hash is taken over, to be freed. */
char *policy_canonical(const struct policy *p);
void policy_egress_hash(const struct policy *p, char out[static POLICY_HASH_MAX]);
