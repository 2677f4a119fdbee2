/* How git finds a ref by its short name; see gitrevisions(7). */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/*
 * Whether git would take `name` for a short name that also means a branch or tag of `refs`, an
 * object with a key for each ref: as it takes refs/tags/main before refs/heads/main.
 */
bool git_ref_hides_another(const json_t *refs, const char *name);
