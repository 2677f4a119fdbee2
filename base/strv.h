/* A list of strings that it owns. It starts as { 0 }; once `v` is set, v[n] is NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strv {
	char **v;
	size_t n;
};

/* Appends a copy of `text`, or `text` itself. */
void strv_push(struct strv *list, const char *text);
void strv_take(struct strv *list, char *text);

bool strv_contains(const struct strv *list, const char *text);

/* Sorts by strcmp() and drops repeats. */
void strv_sort_unique(struct strv *list);
bool strv_sorted_contains(const struct strv *list, const char *text);

/* Keeps the first of each text, in the order that they had. */
void strv_drop_repeats(struct strv *list);

/* For a list of NAME=VALUE: sets NAME, in place if it is there; and looks NAME up, or gives NULL.
 */
void strv_setenv(struct strv *env, const char *name, const char *value);
const char *strv_getenv(const struct strv *env, const char *name);

/* Leaves the list empty. */
void strv_free(struct strv *list);
#define AUTO_STRV __attribute__((cleanup(strv_free)))
