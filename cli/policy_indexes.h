/* Asks the user's own pip and npm where they fetch packages from. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

/* Each entry is "VARIABLE=VALUE", under the variable that gives the tool the same setting. */
struct indexes {
	struct strv urls;    /* a variable repeats for each URL of a list */
	struct strv ca;	     /* files of certificates */
	struct strv helpers; /* plain URLs of hosts that serve an index's files */
};

/* A tool that is not installed adds nothing; one that fails is an error. */
MUST_CHECK int indexes_find(struct indexes *out, struct error *err);
void indexes_free(struct indexes *indexes);

/*
 * Gives what the command prints, or -ENOENT if there is no such command. It runs in "/", since a
 * checkout may hold an .npmrc or a module that an agent left there.
 */
MUST_CHECK int indexes_ask(char *const argv[], struct buf *answer, struct error *err);
