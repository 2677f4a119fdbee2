/* Tells the user, on standard error, how far a long copy has come. A short one says nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

struct progress {
	const char *doing; /* such as "copying"; NULL for silence */
	const char *what;
	uint64_t files, bytes;
	uint64_t done, total; /* of the input, if its size is known: they give a percentage */
	uint64_t due_ms;
	bool shown;
};

/* Silences all of it, in this process and its forks. */
void progress_mute(void);
bool progress_is_muted(void);

void progress_add(struct progress *progress, uint64_t files, uint64_t bytes);
void progress_end(struct progress *progress);
