/* A seccomp profile's text, parsed. docs/seccomp.md gives the format. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "seccomp/match.h"

struct call {
	char *name;
	struct matches matches; /* no two overlap */
	bool covered;		/* a rule had no condition, so one of them always matches */
	uint32_t last_action;	/* the action of the last such rule */
};

struct rules {
	uint32_t fallback; /* the action where nothing matches */
	struct call *calls;
	size_t n_calls;
};

/*
 * Reads the profile at `path`, in which `include NAME` means shipped_dir/NAME.profile. An error
 * starts with the file and line.
 */
MUST_CHECK int rules_load(const char *path, const char *shipped_dir, struct rules *out,
			  struct error *err);

/* NULL if no rule names the call. */
struct call *rules_find(const struct rules *rules, const char *name);

void rules_free(struct rules *rules);
