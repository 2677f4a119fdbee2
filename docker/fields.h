/* Reading what a client sent as JSON. As in Docker, a key may have any letter case. */
#pragma once

#include "docker/http.h"

/* Borrowed. NULL if it is missing or null, or if `object` is no object. */
json_t *field(const json_t *object, const char *key);

/* A missing field, or one of another type, gives "", 0 or false. */
const char *field_text(const json_t *object, const char *key);
int64_t field_number(const json_t *object, const char *key);
bool field_flag(const json_t *object, const char *key);

/* False for what Go would send for "not given": null, false, 0, "", [] and {}. */
bool field_is_set(const json_t *object, const char *key);

/* Appends an array's texts, or one text. */
MUST_CHECK int field_texts(const json_t *object, const char *key, struct strv *out,
			   struct error *err);

/* The query's `filters`, as a new object of arrays of texts. `known` ends with NULL. */
MUST_CHECK int filters_parse(const struct request *request, const char *const *known,
			     json_t **filters, struct error *err);

/* True if there is no filter of this name, or `matches` holds for one of its values. */
bool filters_any(const json_t *filters, const char *name,
		 bool (*matches)(const char *wanted, const void *subject), const void *subject);

/* The same for a text that must be equal, begin with the value, or match it as an expression. */
bool filters_equal(const json_t *filters, const char *name, const char *text);
bool filters_prefix(const json_t *filters, const char *name, const char *text);
bool filters_search(const json_t *filters, const char *name, const char *text);

/* True if the labels have each `label`, as KEY or KEY=VALUE, and no `label!`. */
bool filters_labels(const json_t *filters, const json_t *labels);
