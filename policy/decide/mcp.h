/* What a service of kind `mcp` allows: tools with their arguments, resources, prompts, methods. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/jdoc.h"
#include "base/strv.h"

struct key_type;

/* `argument=pattern`. Dots in `argument` lead into objects. */
struct mcp_condition {
	char *argument, *pattern;
};

struct mcp_rule {
	char *pattern;			  /* for the name or URI */
	struct mcp_condition *conditions; /* tools only; sorted, and all must hold */
	size_t n_conditions;
	char *text; /* normalised, with its key: "tool = read_file path=/docs/a" */
};

struct mcp_rules {
	struct mcp_rule *v;
	size_t n;
};

struct service_mcp {
	struct mcp_rules tools, resources, prompts, methods;
};

static inline bool mcp_has_rules(const struct service_mcp *mcp)
{
	return mcp->tools.n || mcp->resources.n || mcp->prompts.n || mcp->methods.n;
}

/* For struct mcp_rules: with conditions and never split, and without. */
extern const struct key_type type_mcp_tools, type_mcp_patterns;

/*
 * A lone "*" matches anything, and a pattern with no "*" only itself. Any other refuses a value
 * with a ".." segment, however it is spelled. If it holds a "/", it is matched segment by segment,
 * as a route is; if not, "*" stands for any text.
 */
bool mcp_pattern_matches(const char *pattern, const char *value);

/* The first rule for `name`, whatever its conditions; or NULL. */
const struct mcp_rule *mcp_find(const struct mcp_rules *rules, const char *name);

/* The first rule that allows this call; or NULL. `arguments` may be NULL. */
const struct mcp_rule *mcp_find_call(const struct mcp_rules *tools, const char *name,
				     const struct jnode *arguments);

/*
 * jnode_get(), but *twin is set if another key differs from `key` only in case. Some servers take
 * that one for it.
 */
struct jnode *mcp_member(const struct jnode *object, const char *key, bool *twin);
