/* How a command prints what came of it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Prints a line on standard output, with nothing in it that could act on a terminal. */
void command_print(const char *format, ...) PRINTF_LIKE(1, 2);

void command_print_json(const json_t *value);

/* Prints `value` on one line, and drops the reference. */
void command_print_json_line(json_t *value);

/* The exit status for `r`: itself, unless it is a failure, which is then printed. */
int command_status(int r, const struct error *err);

/* Returns `status`, unless standard output could not be written. */
int command_finish(int status);
