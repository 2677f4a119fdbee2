/* The supervisor's end of a run's control socket. docs/library.md describes the protocol. */
#pragma once

#include <sys/queue.h>

#include "base/msg.h"
#include "launcher/core/supervisor.h"

/* One connection. */
struct client {
	struct supervisor *s;
	/*
	 * While a request waits for its answer, its handler sets both: `abandon` is called if the
	 * client leaves first, and no other request is taken. control_answer() clears them.
	 */
	void (*abandon)(void *pending);
	void *pending;
	bool watching;

	/* Private. */
	int fd;
	struct event *readable;
	LIST_ENTRY(client) link;
};

struct request {
	struct client *client;
	struct supervisor *s;
	const json_t *fields;
	struct msg *msg; /* for its descriptors */
};

enum {
	WHEN_ENDING = 1 << 0,  /* without this, a client of an ending run just gets the result */
	WHEN_WAITING = 1 << 1, /* for the answer to an earlier request */
};

/* A row of a part's `requests`. The handler's failure is sent as the refusal. */
struct request_kind {
	const char *name;
	unsigned when;
	size_t fds_min, fds_max;
	int (*handle)(const struct request *request, struct error *err);
};

/* An optional whole number, up to `max`. Leaves *out alone if it is missing. */
MUST_CHECK int request_number(const struct request *request, const char *key, uint64_t max,
			      uint64_t *out, struct error *err);

/* Each takes the reference. Neither waits, nor frees the client. */
void control_answer(struct client *client, json_t *answer);
void control_send(struct client *client, json_t *message, const int *fds, size_t n_fds);

void control_refuse(struct client *client, int code, const char *text);

/* Once the result is written: tells every client. They see the end of file when we exit. */
void control_finish(const struct run *run, const struct result *result);
