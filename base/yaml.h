/* YAML as JSON values. A program that calls this links libyaml. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/*
 * Reads the first document; an empty one is null. Every scalar but null becomes a text, so
 * `name: 0` is "0". A message starts with the number of the line.
 */
MUST_CHECK int yaml_to_json(const char *text, size_t len, json_t **out, struct error *err);
