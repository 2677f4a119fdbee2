/* The keys of a service that is a git host. */
#pragma once

#include "policy/keys/key.h"

extern const struct key_type type_repository, type_push, type_graphql;

/*
 * Adds the URLs of the remotes of the repository around `folder`, the one for pushes first. A
 * program sets this, since policy/ does not read git's files.
 */
extern void (*policy_list_remotes)(const char *folder, struct strv *urls);

/* Checks the keys, and puts a name in the place of `repository = workspace`. */
MUST_CHECK int git_rules_finish(const struct policy *p, struct service *service, struct error *err);
