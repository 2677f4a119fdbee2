/*
 * A client's end of the control socket. Like all of library/, it never exits, so it uses nothing
 * of base/ that allocates. -ESHUTDOWN means that the run has ended.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "include/agentrun.h"

/* Returns a blocking connection to the run whose open directory this is. */
MUST_CHECK int connection_dial(int directory, struct error *err);

/* Takes the reference; NULL counts as lack of memory. If the run has ended, the receive says so. */
MUST_CHECK int connection_send(int fd, json_t *request, const int *fds, size_t n_fds,
			       struct error *err);

/* Until it is readable. -ETIMEDOUT, unless `timeout_ms` is negative. */
MUST_CHECK int connection_await(int fd, int timeout_ms, struct error *err);

/*
 * Waits for the next message. A refusal is returned as its errno, and is in *answer too.
 * *descriptor, unless that is NULL, gets the one that came with it.
 */
MUST_CHECK int connection_receive(int fd, json_t **answer, int *descriptor, struct error *err);

/* Hangs up, even if a forked child of the host holds a copy, and sets *fd to -1. */
void connection_hang_up(int *fd);

/* The string at `key`, or "". */
const char *answer_text(const json_t *answer, const char *key);
int answer_number(const json_t *answer, const char *key);

/* Fills in all of `result` but its output. */
MUST_CHECK int answer_to_result(const json_t *answer, struct agentrun_result *result,
				struct error *err);

/* The library's public error is base/error.h's under another name. */
_Static_assert(sizeof(struct agentrun_error) == sizeof(struct error), "they must be alike");

static inline struct error *as_error(struct agentrun_error *error)
{
	return (struct error *)error;
}

static inline struct agentrun_error *as_public(struct error *err)
{
	return (struct agentrun_error *)err;
}

static inline int no_memory(struct error *err)
{
	return fail(err, ENOMEM, "out of memory");
}

/* program.c: the library runs the agentrun program for whatever needs a policy or the state
 * directory. */
struct program;

/* Takes NULL. */
void program_free(struct program *program);
