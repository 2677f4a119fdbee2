/*
 * The agent's standard input, output and error.
 *
 * The agent never gets one of the caller's descriptors: through /proc/self/fd it could reopen a
 * file or a pipe with more access than it was given. It gets pipes, or a pty of the sandbox's own,
 * and threads of the supervisor copy the bytes. No call here waits for the caller's reader.
 *
 * Order: reserve, open, (clone), attach if interactive, start, (wait until drained), close.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/account.h"

/* What streams_child_fd() gives in place of a descriptor: init opens these inside the sandbox. */
enum {
	STREAM_NULL = -1,     /* /dev/null, for reading and writing */
	STREAM_TERMINAL = -2, /* the slave of the pty whose master goes to streams_attach() */
};

struct streams_options {
	const struct account *owner; /* gets the pipes, or the agent could not open /dev/stdout */
	bool count_discarded; /* count output bound for /dev/null too, as an idle timer needs */
	const int *copies;    /* NULL, or a file for each stream that gets all but what is typed */
	enum { OUTPUTS_AS_OURS, OUTPUTS_JOINED, OUTPUTS_APART } outputs; /* the last two: no pty */
};

struct streams;

/* Chooses each stream's kind and makes the pipes, close-on-exec. Starts no thread. */
MUST_CHECK int streams_open(const struct streams_options *options, struct streams **out,
			    struct error *err);

/* Whether the agent needs a pty: input and output are a terminal, and we are in its foreground. */
bool streams_interactive(const struct streams *streams);

/* Whether its descriptor 2 is whatever its descriptor 1 is. */
bool streams_joined(const struct streams *streams);

/*
 * What the agent's descriptor n (0-2) is to be: a pipe end above 2 that stays ours and is open
 * until streams_start(), or a STREAM_ value. Descriptors 1 and 2 may share one pipe.
 */
int streams_child_fd(const struct streams *streams, int n);

/*
 * Takes the pty's master, even on failure: gives it the caller's modes and size, and makes the
 * caller's terminal raw, so print messages before this or after streams_close(). Init must keep
 * the slave open for as long as it lives.
 */
MUST_CHECK int streams_attach(struct streams *streams, int master, struct error *err);

/*
 * Before streams_start(): output past `max` bytes is counted and dropped. Returns a borrowed
 * descriptor that polls as readable once there has been some, or -1 with errno set.
 */
MUST_CHECK int streams_limit_output(struct streams *streams, uint64_t max);

/* Closes our copies of the agent's pipe ends and starts the threads. */
MUST_CHECK int streams_start(struct streams *streams, struct error *err);

/* When the agent last wrote, in milliseconds of CLOCK_MONOTONIC; 0 if it has not. */
uint64_t streams_last_output(const struct streams *streams);
uint64_t streams_output_bytes(const struct streams *streams);

/* The errno with which output was lost (a full disk, say), or 0. A closed reader is no error. */
int streams_output_error(const struct streams *streams);

/*
 * Valid after streams_start(). Polls as readable once the sandbox has closed its outputs and the
 * caller has taken every byte, or has gone.
 */
int streams_drained_fd(const struct streams *streams);

/* For SIGWINCH and SIGCONT. Both do nothing unless a pty is attached. */
void streams_resize(struct streams *streams);
void streams_continued(struct streams *streams);

/*
 * Whether the user has just typed the suspend character; true once for each time. Ask when the
 * agent stops: one that stopped itself must not get to stop its supervisor, and the timers with it.
 */
bool streams_take_suspend_key(struct streams *streams);

/*
 * Restores the terminal and stops this process, or its whole group as Ctrl-Z would have. Returns
 * after `fg` or `bg`. The terminal is raw again whenever we are in the foreground.
 */
void streams_suspend(struct streams *streams, bool whole_group);

/*
 * Restores the terminal, rewinds a seekable input by what the agent left unread, and frees
 * everything. Output that has not drained is dropped. Takes NULL.
 */
void streams_close(struct streams *streams);
