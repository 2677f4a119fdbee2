/* Policies that go by a name: the user's own, then the shipped ones. */
#pragma once

#include "policy/policy.h"

/* Adds each file that has the name, best first. If none has, it names the nearest and fails. */
MUST_CHECK int named_find(const struct policy *p, const char *name, struct strv *paths,
			  struct error *err);
