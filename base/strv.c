#include "base/strv.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"

void strv_take(struct strv *list, char *text)
{
	list->v = array_grow(list->v, list->n + 1, sizeof(*list->v));
	list->v[list->n++] = text;
	list->v[list->n] = NULL;
}

void strv_push(struct strv *list, const char *text)
{
	strv_take(list, xstrdup(text));
}

bool strv_contains(const struct strv *list, const char *text)
{
	for (size_t i = 0; i < list->n; i++)
		if (strcmp(list->v[i], text) == 0)
			return true;
	return false;
}

static int compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort_unique(struct strv *list)
{
	size_t kept = 1;

	if (list->n < 2)
		return;
	qsort(list->v, list->n, sizeof(*list->v), compare);
	for (size_t i = 1; i < list->n; i++) {
		if (strcmp(list->v[i], list->v[kept - 1]) == 0)
			free(list->v[i]);
		else
			list->v[kept++] = list->v[i];
	}
	list->v[list->n = kept] = NULL;
}

static char **find_sorted(const struct strv *list, const char *text)
{
	return list->n ? bsearch(&text, list->v, list->n, sizeof(*list->v), compare) : NULL;
}

bool strv_sorted_contains(const struct strv *list, const char *text)
{
	return find_sorted(list, text) != NULL;
}

void strv_drop_repeats(struct strv *list)
{
	AUTO_STRV struct strv sorted = { 0 };
	AUTO_FREE bool *seen = NULL;
	size_t kept = 0;

	if (list->n < 2)
		return;
	for (size_t i = 0; i < list->n; i++)
		strv_push(&sorted, list->v[i]);
	strv_sort_unique(&sorted);
	seen = xcalloc(sorted.n, sizeof(*seen));
	for (size_t i = 0; i < list->n; i++) {
		bool *repeat = &seen[find_sorted(&sorted, list->v[i]) - sorted.v];

		if (*repeat)
			free(list->v[i]);
		else
			list->v[kept++] = list->v[i];
		*repeat = true;
	}
	list->v[list->n = kept] = NULL;
}

static char **find_variable(const struct strv *env, const char *name)
{
	size_t len = strlen(name);

	for (size_t i = 0; i < env->n; i++)
		if (strncmp(env->v[i], name, len) == 0 && env->v[i][len] == '=')
			return &env->v[i];
	return NULL;
}

void strv_setenv(struct strv *env, const char *name, const char *value)
{
	char **slot = find_variable(env, name);
	char *entry = xasprintf("%s=%s", name, value);

	if (!slot) {
		strv_take(env, entry);
		return;
	}
	free(*slot);
	*slot = entry;
}

const char *strv_getenv(const struct strv *env, const char *name)
{
	char **slot = find_variable(env, name);

	return slot ? *slot + strlen(name) + 1 : NULL;
}

void strv_free(struct strv *list)
{
	for (size_t i = 0; i < list->n; i++)
		free(list->v[i]);
	free(list->v);
	*list = (struct strv){ 0 };
}
