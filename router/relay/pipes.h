/*
 * Pipes for splice(), lent to a stream only while its bytes are in them. They count against the
 * user's allowance of pipe memory, which all the user's processes share, so there are few, and
 * none once the traffic stops.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PIPES_MAX 8
#define PIPES_SIZE (512 << 10)
#define PIPES_KEEP_MS 1000

struct lent_pipe {
	int ends[2];
	size_t filled; /* kept by the borrower */
};

/* NULL when none can be had: copy instead. */
struct lent_pipe *pipes_borrow(void);

/* Whatever is still in it is lost. Takes NULL. */
void pipes_return(struct lent_pipe *pipe);
