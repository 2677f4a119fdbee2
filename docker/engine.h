/*
 * What the whole server shares. Each connection and each running container has a thread, and a
 * thread holds the one lock except while it waits. So nothing changes between two waits, and
 * anything may across one. A function that lets go of the lock says "Waits".
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "base/json.h"
#include "evidence/runs.h"
#include "policy/policy.h"

#define ID_LEN 64 /* of a container, an exec or a network, in hex digits */
#define SHORT_ID_LEN 12

extern struct engine {
	struct policy *policy;	     /* the operator's, on top of what a container has by default */
	char *policy_file;	     /* the same, as a file in `folder` */
	struct policy *build_policy; /* for the steps of builds; `policy` unless has_build_policy */
	char *build_policy_file;
	struct strv policy_sources; /* the operator's own files, which no container may change */
	char *group;		    /* of every run */
	struct strv run_flags; /* more of the operator's, for every container: --record, --rm */
	char *program;	       /* agentrun */
	struct state state;
	char *folder; /* private, outside the state directory, and removed at the end */
	char *socket;
	bool has_policy; /* the operator gave one, or a flag of one */
	bool has_build_policy;
	bool quiet;
	bool ending; /* nothing new may start */
} engine;

void engine_lock(void);
void engine_unlock(void);

/* The value of a call that blocks, made without the lock. Keeps errno. */
#define UNLOCKED(call)                                                                             \
	({                                                                                         \
		engine_unlock();                                                                   \
		__typeof__(call) value_ = (call);                                                  \
		engine_lock();                                                                     \
		value_;                                                                            \
	})

/* Runs a function in a new thread, with the lock. */
MUST_CHECK int engine_thread(void (*run)(void *arg), void *arg, struct error *err);

/* The threads that wait for something to change. It starts as { 0 }. */
LIST_HEAD(waiters, waiter);

/*
 * Waits for engine_wake(), and returns 0; or -ETIMEDOUT, unless `timeout_ms` is negative; or -EPIPE
 * when the peer of the socket `client`, unless that is -1, has gone.
 */
int engine_wait(struct waiters *waiters, int client, int timeout_ms);

/* The same for any descriptors. It returns 0 too when one of them is ready. */
#define ENGINE_POLL_MAX 7
int engine_poll(struct waiters *waiters, struct pollfd *fds, size_t n, int timeout_ms);

void engine_wake(struct waiters *waiters);

/* Waits for agentrun with these arguments, which end with NULL. `output` may be NULL. */
MUST_CHECK int engine_call(const char *const *arguments, struct buf *output, struct error *err);

/* Tells the operator, once for each text. */
void engine_warn(const char *format, ...) PRINTF_LIKE(1, 2);

void engine_new_id(char id[static ID_LEN + 1]);

/* Nanoseconds since 1970, and such a time as Docker writes it. 0 stands for never. */
int64_t engine_now(void);
#define TIME_TEXT_MAX 40
#define TIME_TEXT(ns) engine_time_text((char[TIME_TEXT_MAX]){ 0 }, (ns))
const char *engine_time_text(char out[static TIME_TEXT_MAX], int64_t ns);
