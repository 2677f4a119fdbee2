/* tap.c moves the bytes, and watch.c reads them as HTTP/1. */
#pragma once

#include "gateway/exchange/downstream.h"
#include "gateway/http1/http1.h"
#include "gateway/tap/tap.h"

struct tap {
	struct flow *flow;
	struct connection *agent;
	enum tap_mode {
		TAP_WATCHING,
		TAP_PASSING,   /* unread */
		TAP_ANSWERING, /* the gateway has answered, and nothing more goes upstream */
	} mode;
	struct buf held; /* from the agent, and not yet sent on */
	bool released;	 /* it may be */

	/* For tap.c. */
	struct link *link;
	struct name_check *name_check; /* as a relay has it; NULL inside TLS */
	struct event *wake_event, *silence, *deadline;
	bool connected, agent_shut, server_shut, winding_down;
	void (*is_http)(void *arg);
	void *arg;

	/* For watch.c. */
	struct exchange *x;
	struct http1_reader requests, responses;
	struct wire wire;
	bool exchanging, in_body, responding;
};

void tap_wake(void *t);

/* From here on nothing is read, and the run says so. */
void tap_stop_watching(struct tap *t);

void watch_start(struct tap *t);
void watch_free(struct tap *t, const char *why);

/* These return whether they did anything. The first moves what it has read to `held`. */
bool watch_request(struct tap *t);
bool watch_exchange(struct tap *t);

/* Takes as much of @in as belongs to the response that is awaited. */
void watch_response(struct tap *t, struct cursor *in);

/* The server has closed its side; with an @error, or NULL. */
void watch_server_end(struct tap *t, const char *error);
