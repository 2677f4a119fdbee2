/* How a command prints what came of it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* The exit status for `r`, which is 0 or a failure; that is printed. */
int command_conclude(int r, const struct error *err);

void command_print_json(const json_t *value);
