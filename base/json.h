/* Getting untrusted bytes into JSON, and plain values out of it. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "base/strv.h"

/* Drops the reference when the variable leaves scope. */
#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

/*
 * A new JSON string from any bytes; never NULL. Valid UTF-8 is kept. NUL and each byte that is
 * not valid UTF-8 is spelled as the four characters \xNN.
 */
json_t *json_from_bytes(const void *bytes, size_t len);

/* The same for a C string. NULL gives JSON null. */
json_t *json_from_text(const char *text);

/* The same with "\" spelled \x5c, so that json_to_exact() gives the text back, to be freed. */
json_t *json_from_exact(const char *text);
char *json_to_exact(const json_t *value);

/* Appends the texts of an array that json_from_exact() filled. */
void json_to_strv(const json_t *array, struct strv *out);

/* A new array of json_from_text() of each entry of a NULL-terminated vector. */
json_t *json_from_argv(char *const *argv);

/* The string at `key`, borrowed, or `otherwise` if there is none. */
const char *json_get_text(const json_t *object, const char *key, const char *otherwise);
