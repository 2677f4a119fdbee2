/* The supervisor's end of the channel to init. See protocol/init.h. */
#pragma once

#include "launcher/supervisor.h"
#include "protocol/init.h"

/* Takes `channel`. */
struct init_link *init_link_new(struct supervisor *s, int channel);

/* None of these waits. */
void init_link_send(struct init_link *link, enum init_message type, const void *payload, size_t len,
		    const int *fds, size_t n_fds);
void init_link_signal(struct init_link *link, uint32_t job, int signal, enum signal_scope scope);
void init_link_shut_down(struct init_link *link, int signal);

/* `list` is of JOB_ entries, and `streams` has a descriptor for each bit of start.streams. */
MUST_CHECK int init_link_start(struct init_link *link, struct init_start start,
			       const struct buf *list, const int *streams);

/* Has init open something. `done` owns `fd`, or gets -1; it is not called once init has exited. */
typedef void init_opened(int fd, void *arg);
void init_link_open(struct init_link *link, enum init_thing thing, init_opened *done, void *arg);

/* Once init has exited: acts on what it said last. */
void init_link_read_rest(struct init_link *link);

/* Takes NULL. */
void init_link_free(struct init_link *link);
