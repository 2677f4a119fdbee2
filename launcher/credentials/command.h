/* A program on the host whose output is a secret, run without holding up the event loop. */
#pragma once

#include <event2/event.h>

#define COMMAND_OUTPUT_MAX 65536
#define COMMAND_TIMEOUT_S 30

struct command;

/* One of the two is NULL. Both are wiped or freed afterwards, as is the command. */
typedef void command_done(const char *output, const char *error, void *arg);

/*
 * Runs `argv` with `env` (NULL: ours) and `input` to read, without a terminal. It starts in "/",
 * since git, the dynamic loader and others take orders from the working directory, which an agent
 * may write. What it writes to standard error is dropped, since that may quote the secret. `done`
 * is called once, never before this returns.
 */
struct command *command_start(struct event_base *base, char *const *argv, char *const *env,
			      const char *input, command_done *done, void *arg);

/* Kills its process group, without calling back. Takes NULL. */
void command_cancel(struct command *command);
