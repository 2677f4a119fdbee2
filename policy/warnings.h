/* Rules that are well formed and yet cannot do what their author meant. */
#pragma once

#include "policy/policy.h"

/* Guards that would let through what they seem to stop. Every launch says these. */
void policy_warn_of_void_guards(const struct policy *p, struct strv *warnings);

/* Keys that grant nothing, so that the run fails closed. Only `policy check` says these. */
void policy_warn_of_void_grants(const struct policy *p, struct strv *warnings);

/*
 * The warning for a `hide` that matches nothing, to be freed; or NULL. `matched` is whether the
 * path was found as written, and `workspace` is the host's folder with its files, or NULL.
 */
char *policy_hide_warning(const char *name, bool matched, const char *workspace);
