/* The keys of a service whose kind is a model API. */
#pragma once

#include <stdint.h>

#include "base/strv.h"

#define HOSTED_MEDIA "media"
#define HOSTED_WEB "web"

enum on_violation { ON_VIOLATION_REJECT, ON_VIOLATION_STRIP };

struct model_rules {
	struct strv models; /* patterns; none: any */
	struct strv hosted; /* HOSTED_ words */
	struct strv admit;  /* "KEY", "PLACE.KEY" or "PLACE:TYPE" */
	enum on_violation on_violation;
	uint64_t tokens; /* 0: no budget */
};

struct key_type;
struct service;

extern const struct key_type type_model_names, type_model_hosted, type_model_admit,
	type_model_tokens;
extern const char *const model_violations[];

bool service_is_model(const struct service *service);
bool model_has_rules(const struct model_rules *rules);

bool model_allows_hosted(const struct model_rules *rules, const char *what);
bool model_listed(const struct model_rules *rules, const char *name);

/* Whether a model's name suggests that it goes to the web with no tool declared. */
bool model_searches(const char *name);

/* Whether a proxy that puts this name in a URL could end up at another model, route or host. */
bool model_is_path(const char *name);

/* Whether this entry of `admit` lets a tool through, which the provider may run itself. */
bool model_admit_names_tool(const char *entry);

/* Whether `admit` can spell this key or type. */
bool model_is_admit_name(const char *name);

/* The first `allow` of a model service that may let a body past its guard, or NULL. */
const char *model_unchecked_rule(const struct service *service);
