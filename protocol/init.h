/*
 * What the supervisor and the sandbox's first process say to each other, as base/msg.h messages.
 * That process is the builder until it executes agentrun-init.
 *
 *	supervisor		sandbox
 *			<--	NETWORK and BUILT, from the builder
 *	AUTHORITY	-->	to the builder, if the policy has a service
 *	BOOT		-->	if the kernel is gVisor
 *			<--	READY
 *	OPEN_TERMINAL	<->	TERMINAL, in an interactive run
 *	BACKSTOP	-->
 *	START		-->	for the agent, if there is one, and for each job
 *	SIGNAL, SHUT_DOWN -->
 *			<--	STOPPED..., ENDED, EMPTY
 */
#pragma once

#include <stdint.h>

/* What agentrun-init finds open, after /dev/null on 0 to 2. */
enum {
	INIT_CHANNEL_FD = 3,
	INIT_FILTER_FD,	  /* the jobs' seccomp filter */
	INIT_SETTINGS_FD, /* a list of SETTING_ entries */
	INIT_FDS,
	/* If INIT_GVISOR_VARIABLE is set, also these. */
	INIT_RUNSC_FD = INIT_FDS,
	INIT_RUNSC_FILTER_FD,
	INIT_GVISOR_FDS
};

#define INIT_GVISOR_VARIABLE "GVISOR"

/* A list is a file of strings, each after one tag byte and ended by a NUL. */
#define INIT_LIST_MAX (16U << 20)

enum init_tag {
	SETTING_WRITABLE = 'w',	     /* a path */
	SETTING_LIVE = 'L',	     /* the path of a live workspace */
	SETTING_PERMIT_MOUNTS = 'm', /* no text */
	SETTING_OWNERSHIP = 'O',     /* no text; these five fill in a struct intercept_request */
	SETTING_RENAMES = 'R',
	SETTING_NO_SETUID = 'S',
	SETTING_NO_CAPABILITIES = 'C',
	SETTING_NO_FOLDERS = 'F',
	SETTING_MANY_USERS = 'U', /* no text */
	SETTING_DIRECTORY = 'D',  /* the working directory, which gVisor does not inherit */
	JOB_ARGUMENT = 'a',
	JOB_BASE_VARIABLE = 'b', /* the sandbox's */
	JOB_VARIABLE = 'e',	 /* the job's own, which wins */
	JOB_DIRECTORY = 'd',
	JOB_USER = 'u',
	JOB_OPERATION = 'o', /* a function of base/transfer.h, in place of a command */
};

enum init_message {
	/* To init. */
	INIT_OPEN_TERMINAL = 1,
	INIT_START,	/* struct init_start, then a list of JOB_ entries; descriptors: streams */
	INIT_SIGNAL,	/* struct init_signal */
	INIT_BACKSTOP,	/* uint64_t: when to end the sandbox, should the supervisor be stopped */
	INIT_SHUT_DOWN, /* int32_t: a signal for every process; init exits once all are gone */
	INIT_OPEN,	/* uint32_t: an enum init_thing */
	INIT_AUTHORITY, /* the run's CA certificate, in PEM */
	INIT_GUEST_TERMINAL, /* these two go from init to init: see init/gvisor.h */
	INIT_GUEST_RESIZE,
	INIT_BOOT, /* gVisor may be started */

	/* To the supervisor. */
	INIT_NETWORK = 64, /* descriptors: the router's sockets */
	INIT_READY,	   /* int32_t: Landlock's version or 0; descriptor: the sandbox's /proc */
	INIT_FAILED,	   /* why the sandbox is about to end, as text */
	INIT_TERMINAL,	   /* descriptors: master and slave */
	INIT_JOB_TERMINAL, /* uint32_t: the job; descriptor: the master */
	INIT_CONFIRMED,	   /* the agent's command has been executed */
	INIT_STOPPED,	   /* uint32_t: the job */
	INIT_ENDED,	   /* struct init_ended */
	INIT_EMPTY,	   /* struct rusage: no other process is left, and init is about to exit */
	INIT_OPENED,	   /* descriptor: what the oldest unanswered OPEN asked for */
	INIT_NOT_OPENED,
	INIT_BUILT,	 /* the mounts and the network are as they will stay */
	INIT_FAKED_USER, /* struct init_faked_user; only for the first */
};

/* What init opens for the supervisor, because it must be opened inside the sandbox's namespaces. */
enum init_thing { INIT_OPEN_SEGMENTS, INIT_OPEN_TCP4, INIT_OPEN_TCP6 };

/* The agent. When it ends, init kills every other process, unless it is shutting down already. */
#define INIT_MAIN_JOB 0
/* See protocol/probe.h. */
#define INIT_PROBE_JOB UINT32_MAX

enum job_terminal {
	TERMINAL_NONE,
	TERMINAL_GIVEN, /* the first of the streams is to be the controlling terminal */
	TERMINAL_NEW,	/* init opens one for all three, and answers with JOB_TERMINAL */
};

enum start_flag {
	START_LIST_FILE =
		1 << 0,		/* the list is too long for a message: it is the last descriptor */
	START_CONFIRM = 1 << 1, /* answer with CONFIRMED, unless with ENDED; for the agent alone */
	START_QUICK = 1 << 2,	/* the filter allows all that init/fork_server.c does */
};

struct init_start {
	uint32_t job;
	uint32_t streams;  /* bit n: a descriptor for stream n follows; else it is /dev/null */
	uint32_t terminal; /* enum job_terminal */
	uint32_t flags;
	uint16_t rows, columns; /* of a new terminal */
};

enum signal_scope { SCOPE_LEADER, SCOPE_GROUP, SCOPE_TREE /* for SIGKILL alone */ };

struct init_signal {
	uint32_t job;
	int32_t signal;
	uint32_t scope; /* enum signal_scope */
};

/* How far a job got. */
enum job_stage { JOB_RAN, JOB_FAILED_SETUP, JOB_FAILED_USER, JOB_FAILED_CHDIR, JOB_FAILED_EXEC };

struct init_ended {
	uint32_t job;
	int32_t status; /* as from wait() */
	uint32_t stage; /* enum job_stage */
	int32_t error;	/* the errno of a failed stage */
	uint64_t at_ms; /* the supervisor may hear of it much later, if it was stopped */
};

struct init_faked_user {
	uint32_t uid;
	char call[12]; /* its name, ended by a NUL */
};
