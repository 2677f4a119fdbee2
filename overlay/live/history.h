/* Learns from the workspace's repository what is the user's (known.h), with agentrun-history. */
#pragma once

#include <jansson.h>

#include "overlay/git/locate.h"
#include "overlay/live/known.h"

struct live_history {
	struct git_place place; /* all NULL if the workspace is no repository */
	const char *workspace;
	struct known known;
	json_t *refs;		   /* at the start */
	int base, unproved;	   /* the project's files, or negative */
	struct strv asked, to_ask; /* commits */
	int fetch_head;		   /* the host's own, or negative */
	bool made_fetch_head, trusts_fetch_head;
	pid_t lister; /* or 0 */
	int lister_done, listing;
};

/* Before the agent starts. `project` is its folder in the state directory. */
void live_history_open(struct live_history *history, const char *workspace, const char *project);

/* Makes FETCH_HEAD if there is none. The second removes that again, if it is still empty. */
void live_history_open_fetch_head(struct live_history *history);
void live_history_close(struct live_history *history);

/* Takes in what the lister has found, and starts it for what is new. Returns whether it is busy. */
bool live_history_update(struct live_history *history);
void live_history_wait(struct live_history *history);

/* The host has written to FETCH_HEAD. */
void live_history_see_fetch(struct live_history *history);

/* A new table from each ref to its id or "", or NULL for no repository. No agent may be at work. */
json_t *live_history_read_refs(struct live_history *history);

/*
 * At the end: lists what the commits that are new in `refs` hold, and returns whether that is all.
 * The caller then gives the ids of what is not the user's, one to a line, for later runs to know.
 */
bool live_history_list_new(struct live_history *history, const json_t *refs, struct known *found);
void live_history_settle(struct live_history *history, const struct buf *unproved, bool whole);
