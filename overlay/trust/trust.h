/*
 * Makes clients inside trust the policy's `ca` files and the run's own CA, beside what they trusted
 * before. Some read the system's bundle, some a variable, Java a store of its own,
 * p11-kit a folder of anchors, and browsers a policy file.
 */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

#define TRUST_DIR "/run/agentrun"

bool trust_is_wanted(const struct policy *policy);

/*
 * Puts links to files in TRUST_DIR in `etc`, while that can be written. `shown` is what the agent
 * will see there otherwise, and may be the same folder, or -1.
 */
MUST_CHECK int trust_link(const struct policy *policy, int shown, int etc);

/* Sets the variables that clients look at, but for those that the policy sets. */
void trust_set_variables(const struct policy *policy, struct strv *env);

/* Appends the certificates in the policy's `ca` files, as PEM. */
MUST_CHECK int trust_read(const struct policy *policy, struct buf *certificates, struct error *err);

/* A root filesystem that is built but not yet entered. */
struct trust_target {
	const struct policy *policy;
	struct buf *certificates; /* from trust_read() */
	int top;
	bool private_root; /* writes to "/" go to a layer that is dropped after the run */
	bool private_run;  /* writes to /run do not reach the host */
};

/* Adds `authority` to the certificates and installs them all. See root_install_trust(). */
MUST_CHECK int trust_install(const struct trust_target *root, const char *authority,
			     const struct strv *env, struct error *err);
