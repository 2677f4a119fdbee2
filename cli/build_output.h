/* What a build's step prints, on our standard error, with nothing that could act on a terminal. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

struct build_output {
	bool held;	 /* only the end is kept, for build_output_end() */
	struct buf line; /* so far */
	struct buf tail;
	bool in_escape, after_return;
};

void build_output_add(struct build_output *output, const char *bytes, size_t len);

/* Frees it. What was held is shown if the step failed. */
void build_output_end(struct build_output *output, bool failed);
