/*
 * The supervisor of a live run: one event loop, which drives a runtime and the parts in parts.def.
 *
 *	BUILDING --> RUNNING --> ENDING --> DRAINING
 *
 * The first thing to end a run sets its outcome. An abort that was on its way still replaces the
 * agent's own exit, and a failure of ours replaces anything.
 */
#pragma once

#include <event2/event.h>

#include "evidence/result.h"
#include "evidence/summary.h"
#include "launcher/core/plan.h"
#include "launcher/core/runtime.h"

enum phase {
	PHASE_BUILDING, /* until the sandbox and the router are both ready */
	PHASE_RUNNING,
	PHASE_ENDING,	/* the outcome is known, and processes are left */
	PHASE_DRAINING, /* none is, but output or the router's last events may be */
};

/* What every part is told, in the order in which it usually happens. */
enum notice {
	NOTICE_FORKED,	/* in a fork that will handle the agent's files: wipe any secret */
	NOTICE_MOUNTED, /* the root is built, and init has yet to start */
	NOTICE_BUILT,	/* the sandbox is ready; a part can still hold the start with AWAIT_START */
	NOTICE_TERMINAL, /* the last chance to print before the terminal is the agent's */
	NOTICE_STARTING, /* `start` is queued, and events queued now are written with it */
	NOTICE_LOADING,	 /* the agent has its order to start, but nobody can have heard from it */
	NOTICE_STARTED,
	NOTICE_RECORD_GREW,
	NOTICE_POLICY_CHANGED,
	NOTICE_PAUSED,
	NOTICE_RESUMED,
	NOTICE_GIVING_UP,  /* the sandbox is ending itself, perhaps for its deadline */
	NOTICE_KILLING,	   /* the last chance to measure it */
	NOTICE_EXITED,	   /* no job is left, so no traffic is to come */
	NOTICE_LAST_EVENT, /* the router is gone too; this one may be repeated */
};

/*
 * One concern of the supervisor. A process supervises one run at a time, so a part keeps its state
 * in its own file, and leaves it clean for the next run. Any member may be empty. Parts are called
 * in the order of the table, from their own `start` on, even if that failed. A failure ends the
 * run.
 */
struct supervisor_part {
	int (*start)(struct supervisor *s, struct error *err); /* the sandbox is being built */
	int (*ready)(struct supervisor *s, struct error *err); /* the agent is about to start */
	void (*notice)(struct supervisor *s, enum notice notice);
	void (*job)(struct supervisor *s, const struct job_report *report);
	/* True keeps an event of the router's out of the record, as none of the agent's doing. */
	bool (*claim_event)(struct supervisor *s, const json_t *event);
	/*
	 * Each of the router's events once it is queued, and with `sees_all` our own too. Routine
	 * ones (protocol/schema.h) reach neither hook.
	 */
	void (*event)(struct supervisor *s, const json_t *event);
	bool sees_all;
	/* The one request of protocol/router.h that it answers. */
	uint32_t router_request;
	int (*answer_router)(struct supervisor *s, const void *payload, struct error *err);
	const struct request_kind *requests; /* of the control socket; the last has no name */
	void (*stop)(struct supervisor *s);  /* the loop is over, but the record is still open */
	/* Adds to the result, once the sandbox has ended. This one is called in reverse order. */
	void (*finish)(struct supervisor *s, struct result *result);
};

struct supervision {
	struct launch_plan *plan;
	struct result *result;
	struct record *record;
	struct summary *summary;
	const struct runtime *runtime;
	const struct supervisor_part *const *parts; /* ends with NULL */
};

/* Runs the agent to its end, and fills in the result. False if the sandbox could not be built. */
bool supervise(const struct supervision *run);

const struct launch_plan *supervisor_plan(const struct supervisor *s);
struct result *supervisor_result(struct supervisor *s);
const struct runtime *supervisor_runtime(const struct supervisor *s);
const struct supervisor_part *const *supervisor_parts(const struct supervisor *s);
struct event_base *supervisor_loop(const struct supervisor *s);
enum phase supervisor_phase(const struct supervisor *s);

/* When the agent started, plus any time for which it was paused. */
uint64_t supervisor_started_ms(const struct supervisor *s);

/* A new event on the loop, already added unless it is a timer (`fd` is -1). Never NULL. */
struct event *supervisor_watch(struct supervisor *s, int fd, short what, event_callback_fn callback,
			       void *arg);

/* Adds one of those, with a time-out. */
void supervisor_arm(struct event *event, uint64_t ms);

/* Frees one of those, unless it is NULL, and clears the pointer. */
void supervisor_unwatch(struct event **event);

/* Queues an event for the record. Takes the reference. */
void supervisor_queue(struct supervisor *s, json_t *event);

/* Queues an event, unless NULL, and writes the record; the run fails if it cannot. */
bool supervisor_record(struct supervisor *s, json_t *event);

/* How many bytes of the record have been written. */
uint64_t supervisor_record_size(const struct supervisor *s);

/* These pass something on to the parts. The event is borrowed. */
void supervisor_notify(struct supervisor *s, enum notice notice);
void supervisor_report_job(struct supervisor *s, const struct job_report *report);
void supervisor_router_event(struct supervisor *s, json_t *event);

/* Queues the text of an event for which router_event_is_routine() holds. */
void supervisor_routine_event(struct supervisor *s, const char *text, size_t len);

/* The agent does not start, or the run does not end, until each await has had its arrival. */
enum awaited { AWAIT_START, AWAIT_EVENTS, AWAIT_OUTPUT, AWAIT_MONITOR, AWAITED_KINDS };
void supervisor_await(struct supervisor *s, enum awaited what);
void supervisor_arrived(struct supervisor *s, enum awaited what);

/* Swaps the rules and services of the run's policy with those of `next`. */
void supervisor_set_policy(struct supervisor *s, struct policy *next);

/* While the sandbox's processes are held, the run's clock stands still. */
void supervisor_set_paused(struct supervisor *s, bool paused);
bool supervisor_paused(const struct supervisor *s);

/* A limit fired: SIGTERM to every process, and SIGKILL after the grace. `reason` is a literal. */
void supervisor_abort(struct supervisor *s, const char *reason, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Kills what is left of a run that is ending. */
void supervisor_end_grace(struct supervisor *s);

/* Something of ours broke: the sandbox is killed at once, and the outcome is an error. */
void supervisor_fail(struct supervisor *s, const char *message);

/* The caller wants the run over. A running agent has been sent `signal`, and gets the grace. */
void supervisor_stop(struct supervisor *s, int signal);

/* Ends the run as stopped: SIGTERM to every process, and SIGKILL after `grace_ms`. */
void supervisor_shut_down(struct supervisor *s, uint64_t grace_ms, const char *message);

/* The agent has ended by itself or will never start, and the caller has set the outcome. */
void supervisor_agent_ended(struct supervisor *s);

/* For the runtime, once nothing runs in the sandbox. */
void supervisor_sandbox_exited(struct supervisor *s);
