/*
 * Makes clients inside trust the policy's `ca` files and the run's own CA, beside what they trusted
 * before. Some read the system's bundle, some a variable, Java a store of its own, and
 * Chromium a policy file.
 */
#pragma once

#include "overlay/mount/root.h"

#define TRUST_DIR "/run/agentrun"

/* Links Chromium's policy folders in `etc`, while that can be written, to a file in TRUST_DIR. */
MUST_CHECK int trust_link_browsers(const struct policy *policy, int etc);

/* Sets the variables that clients look at, but for those that the policy sets. */
void trust_set_variables(const struct policy *policy, struct strv *env);

/*
 * In the builder, after root_build(). `authority` is the run's CA in PEM, or "". The agent's `env`
 * tells where Java may be.
 */
MUST_CHECK int trust_install(struct root *root, const char *authority, const struct strv *env,
			     struct error *err);
