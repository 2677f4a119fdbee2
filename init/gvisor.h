/*
 * With sandbox.kernel = gvisor, init runs twice. The host init is process 1 of the namespaces: it
 * starts runsc and relays messages. The guest init is process 1 under gVisor, and starts the jobs.
 * Descriptors can be sent into gVisor but not out of it, so the host opens all that the supervisor
 * needs. The host does not trust the guest.
 */
#pragma once

#include <stdbool.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/msg.h"
#include "protocol/init.h"

#define GVISOR_GUEST_ARGUMENT "gvisor-guest" /* then the agent's uid and gid */

/* The payload of GUEST_TERMINAL and GUEST_RESIZE. */
struct guest_terminal {
	uint32_t job;
	uint32_t streams; /* bit n: the job's stream n is this terminal */
	struct winsize size;
	struct termios modes;
};

/* gvisor_runsc.c */

/* Returns runsc's pid. `channel` is the guest's end, and `log` takes runsc's complaints. */
MUST_CHECK pid_t runsc_start(int channel, int log, struct error *err);

/* Fills in why runsc has ended, and returns a negative errno. */
int runsc_explain(int log, bool was_ready, struct error *err);

/* gvisor_host.c */

struct gvisor_host {
	int children;					   /* a signalfd for SIGCHLD */
	int listener;					   /* for renames, or -1 */
	int proc;					   /* for READY */
	int32_t landlock;				   /* likewise */
	const uint64_t *deadline_ms;			   /* which handle() may change */
	int (*handle)(struct msg *msg, struct error *err); /* what is not for the guest */
};

/* Runs gVisor to its end. It returns only on failure. */
MUST_CHECK int gvisor_host_serve(const struct gvisor_host *host, struct error *err);

/* gvisor_terminal.c, in the host: terminals whose slave carries the bytes of one of the guest's. */

/* Sends GUEST_TERMINAL for `slave`, which it does not take, and makes it raw. */
MUST_CHECK int host_terminal_offer(int guest, uint32_t job, uint32_t streams, int slave);

/* Passes on changes of size, for which there is no event. False if there is no terminal. */
bool host_terminal_poll(int guest);
void host_terminal_close(uint32_t job);

/* gvisor_guest.c */

/* Fails unless the kernel is gVisor. Then takes the agent's ids and rights. */
MUST_CHECK int guest_enter(const char *uid, const char *gid, struct error *err);
bool guest_is_running(void);

/* gvisor_tty.c, in the guest */

#define GUEST_SIGNAL_KEYS 3

struct guest_keys {
	cc_t real[GUEST_SIGNAL_KEYS];
};

/* write() for a terminal's input. `keys` starts out as zeros. */
ssize_t guest_tty_type(int master, int slave, struct guest_keys *keys, const char *bytes,
		       size_t len);

/* Unless /dev/tty works, makes it a link to this terminal; or to none, given -1. */
void guest_tty_link(int master);

/* gvisor_pump.c, in the guest: a thread for each terminal copies bytes to and from the host's. */

/* Takes `host`. A failure is reported by guest_terminal_take(). */
void guest_terminal_open(const struct guest_terminal *terminal, int host);

/* Fills in those of the job's streams that are its terminal. */
MUST_CHECK int guest_terminal_take(uint32_t job, int streams[static 3]);
void guest_terminal_resize(const struct guest_terminal *terminal);

/* A pump whose host has hung up raises SIGCHLD, after which this sends the job its SIGHUP. */
void guest_terminal_pass_hang_ups(void);

/* The job has ended: its pump copies what is left, and stops. */
void guest_terminal_end(uint32_t job);
void guest_terminal_wait_for_all(void);
