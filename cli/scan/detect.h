/* What gives an agent away: the program that a process runs, and whom it is connected to. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/strv.h"
#include "policy/decide/addr.h"

struct watched_host {
	char *name;
	struct endpoint at; /* port 0: any */
	bool listed;	    /* in the user's watchlist, rather than a model API */
};

/* Starts as { 0 }. */
struct detector {
	struct strv programs; /* patterns, from watchlists */
	struct strv names;    /* their hosts */
	struct watched_host *hosts;
	size_t n_hosts;
};

/* Adds a file of lines "program PATTERN" and "host NAME[:PORT]". */
MUST_CHECK int detector_read_watchlist(struct detector *detector, const char *path,
				       struct error *err);

/* Finds the addresses of the hosts. Without `look_up`, only of those that are written as one. */
void detector_resolve(struct detector *detector, bool look_up);

/* The known name or the pattern that a command line matches, or NULL. Never a part of that line. */
const char *detector_match_program(const struct detector *detector, const struct strv *argv);

const struct watched_host *detector_match_peer(const struct detector *detector,
					       const struct endpoint *peer);

void detector_free(struct detector *detector);
