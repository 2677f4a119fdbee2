/* An overview as lines for people, not yet escaped. Each list gets at most `rows` of them. */
#pragma once

#include "cli/status/overview.h"

void layout_heading(const struct overview *o, struct strv *lines);
void layout_questions(const struct overview *o, size_t rows, struct strv *lines);

/* What was denied, what was reached, and the files that changed. */
void layout_lists(const struct overview *o, size_t rows, struct strv *lines);

/* "waits 42s more", or that it no longer does; to be freed. */
char *layout_wait(const json_t *question);
