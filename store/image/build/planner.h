/* What the files that make a plan share. */
#pragma once

#include "store/image/build/plan.h"
#include "store/image/build/variables.h"

struct planner {
	struct build_plan *plan;
	const struct plan_request *request;
	size_t n_written; /* stages that the file has */
	json_t *globals;  /* the ARGs above the first FROM */
	size_t work;
};

/* One instruction, in its stage. */
struct planning {
	struct planner *planner;
	struct stage *stage;
	const struct instruction *it;
	json_t *settings; /* the stage's `config.config`, with Env, User and so on */
	struct variables variables;
	struct error *err;
};

/* plan.c: the index of the stage or image that --from names, which is then planned too. */
MUST_CHECK int plan_source(struct planning *p, const char *name, size_t *index);

/* It takes the reference to `spec`. */
MUST_CHECK int plan_add_step(struct planning *p, enum step_kind kind, json_t *spec);

/* Expands a word to a JSON string, and sets it in `object` or, with no key, appends it. */
MUST_CHECK int plan_put(struct planning *p, json_t *object, const char *key, const char *word);

/* A clean absolute path, to be freed. A relative one starts from WORKDIR. */
char *plan_path(const struct planning *p, const char *path);

/* settings.c: every instruction but FROM and the next three. */
MUST_CHECK int plan_setting(struct planning *p);

/* The instruction's words as a new array. A command in shell form gets the SHELL in front. */
json_t *plan_command(const struct planning *p, char *const *words, size_t n);

MUST_CHECK int plan_copy(struct planning *p); /* and ADD */
MUST_CHECK int plan_run(struct planning *p);
