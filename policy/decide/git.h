/* What a service lets the agent change on a git host: its `repository`, `push` and `graphql`. */
#pragma once

#include "base/strv.h"

#define REPOSITORY_WORKSPACE "workspace" /* until policy_finish() */
#define REPOSITORY_NONE "none"

/* A `push` pattern is a ref's, or follows one of these. No ref has a colon in its name. */
#define PUSH_DELETE "delete:"
#define PUSH_OPTION "option:"

/* In `graphql`, any query. Each other item names a mutation. */
#define GRAPHQL_QUERY "query"

/* A key that is empty limits nothing. */
struct git_rules {
	char *repository; /* a path, with no "/" at either end and no ".git" */
	struct strv push, graphql;
};

/* Whether a pattern matches `prefix` and then `name`. */
bool git_rules_match(const struct strv *patterns, const char *prefix, const char *name);

/* Whether `path`, which is spelled as `repository` is but may have ".git", names that. */
bool git_rules_name_repository(const struct git_rules *rules, const char *path);
