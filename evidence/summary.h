/* The closing lines of a run: why it ended, what was denied, whether files changed. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "evidence/result.h"

struct summary;

struct summary *summary_new(void);

/* Takes NULL. */
void summary_free(struct summary *summary);

/* Takes note of any event. Memory and time per event are bounded, whatever the agent does. */
void summary_add(struct summary *summary, const json_t *event);

/* `variable`, a literal or NULL, names a proxy of the caller's that the run does not use. */
void summary_note_unused_proxy(struct summary *summary, const char *variable);

/* The denials so far, with folded events counted in full. */
uint64_t summary_denials(const struct summary *summary);

/*
 * Prints the lines, result->message among them. `changed_files` counts the workspace's changes;
 * it is negative when there is no workspace or they were not counted.
 */
void summary_print(const struct summary *summary, const struct result *result,
		   int64_t changed_files, FILE *out);

/* Only the lines about denials. For those that do not fit, they point to `run`. */
void summary_print_denials(const struct summary *summary, const char *run, FILE *out);
