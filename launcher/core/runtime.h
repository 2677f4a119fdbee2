/*
 * A runtime makes the sandbox, starts and signals its jobs, and measures it. Only create(),
 * destroy() and reap() wait. What happens inside comes back through supervisor_report_job().
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "protocol/init.h"

struct supervisor;

/* What the runtime knows of its sandbox. All but `pid` are valid once that is ready. */
struct sandbox {
	pid_t pid; /* on the host, of the ancestor of all its processes; 0 once they have ended */
	int proc;  /* its /proc, or -1 */
	int landlock;
	struct json_t *check; /* what the self-check found */
};

struct sandbox_usage {
	uint64_t cpu_ms; /* misses children that nobody waited for, as under SIGCHLD ignored */
	uint64_t tasks;	 /* threads and zombies too, as the kernel's limits count them */
};

struct memory_usage {
	uint64_t bytes;
	uint64_t ownerless; /* the part that would stay if every process died */
	bool provisional; /* a new process was left out, as it may be living in its parent's memory
			   */
	bool incomplete;  /* some process did not show its memfds */
};

struct killed_process {
	int pidfd; /* the caller's to close */
	char name[64];
	uint64_t bytes;
};

/* Owns `fd`, or gets -1. It is not called once the sandbox has exited. */
typedef void runtime_opened(int fd, void *arg);

struct runtime {
	const struct sandbox *sandbox;
	/* It awaits AWAIT_START until it is ready, and calls supervisor_sandbox_exited() at last.
	 */
	int (*create)(struct supervisor *s, struct error *err);
	void (*trust)(const char *pem); /* gives it the run's CA certificate */
	void (*open_terminal)(void);	/* for the agent; JOB_HAS_TERMINAL follows */
	void (*open)(enum init_thing thing, runtime_opened *done, void *arg);
	/* `list` is of JOB_ entries, and `streams` has a descriptor for each bit of job.streams. */
	int (*start)(struct init_start job, const struct buf *list, const int *streams);
	void (*signal)(uint32_t job, int signal, enum signal_scope scope);
	/* When the sandbox is to end itself, in case the supervisor is stopped; 0 for never. */
	void (*set_deadline)(uint64_t ms);
	struct sandbox_usage (*measure)(void);
	/* The first comes before any job. The second may count too much while below `limit`. */
	int (*track_memory)(struct error *err);
	struct memory_usage (*measure_memory)(uint64_t limit);
	bool (*kill_largest)(
		struct killed_process *out); /* NULL if processes cannot be told apart */
	void (*shut_down)(int signal); /* signals every process, and exits once all are gone */
	void (*kill)(void);	       /* these three also work without create() */
	void (*destroy)(void);
	void (*reap)(void); /* after destroy(): waits until the kernel has taken it all apart */
};

struct job_report {
	enum { JOB_HAS_TERMINAL, JOB_EXECUTED, JOB_STOPPED, JOB_ENDED } kind;
	uint32_t job;
	int *terminal; /* the master, and for the agent also the slave; a part may take them */
	const struct init_ended *ended;
};

extern const struct runtime runtime_namespaces;
