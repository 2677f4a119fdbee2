/* The guards of `push` and `graphql`, and what they share. */
#pragma once

#include "gateway/exchange/exchange.h"

extern const struct exchange_hook push_guard, graphql_guard;

/* Adds to the list @key of the `http` event, while that is short. */
void git_guard_note(struct exchange *x, const char *key, const char *text);

/* "KEY = A, B", to be freed. */
char *git_guard_rule(const char *key, const struct strv *items);

/* Why the request may not be for another repository; to be freed. */
char *git_guard_explain_repository(const struct exchange *x);

/* Records a denial by @rule, and answers with 403. */
void git_guard_refuse(struct exchange *x, const char *rule, const char *why);

bool git_guard_only_reads(const struct request *request);
