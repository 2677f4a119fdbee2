/*
 * A thread that copies bytes from one descriptor to another.
 *
 * One of the two is the caller's, shared with other processes, so it must not be made non-blocking;
 * a thread can afford to block on it. The other is the sandbox's side, and is non-blocking.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buf.h"
#include "base/error.h"

/* All optional. They run on the pump's thread, never after pump_free(), and must not block. */
struct pump_hooks {
	/* While it says no, the pump does not read, and asks again a few times a second. */
	bool (*may_read)(void *arg);
	/* How much of the start of a chunk to write. The rest is dropped. */
	size_t (*admit)(void *arg, size_t size);
	/* Sees each chunk before it is written. */
	void (*data)(void *arg, const char *bytes, size_t size);
	/*
	 * Adds to `out` what is written in the chunk's place. It also gets an empty chunk after
	 * each pump_wake(), and NULL when the source has ended.
	 */
	void (*filter)(const char *bytes, size_t size, struct buf *out);
	/* The source ended or the reader went (error 0), or a read or write failed with that errno.
	 */
	void (*done)(void *arg, int error);
	void *arg;
};

enum pump_direction { PUMP_INTO_SANDBOX, PUMP_OUT_OF_SANDBOX };

struct pump;

/* Takes `inner`, even on failure, and closes it when the copying ends. `outer` is never closed. */
MUST_CHECK int pump_start(enum pump_direction direction, int outer, int inner,
			  const struct pump_hooks *hooks, struct pump **out, struct error *err);

/* Has the pump call filter(), and ask may_read() again. */
void pump_wake(struct pump *pump);

/*
 * Stops the pump and waits for it, which is safe only if `outer` cannot block, like a regular file.
 * Returns how many bytes it had read and not yet written.
 */
size_t pump_stop(struct pump *pump);

/* Stops the pump without waiting: a thread stuck on `outer` cleans up later. Takes NULL. */
void pump_free(struct pump *pump);
