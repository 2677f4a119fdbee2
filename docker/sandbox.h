/* A container's sandbox, for the thread that has marked the container busy. All of these wait. */
#pragma once

#include "docker/container.h"

/* Unless it has a live one. */
MUST_CHECK int sandbox_launch(struct container *c, struct error *err);

/*
 * Makes the working directory, and finds what would keep the command from starting. If that is the
 * command itself, *status gets the shell's status for it.
 */
MUST_CHECK int sandbox_prepare(struct container *c, const char *user, int *status,
			       struct error *err);

/* Kills every process. If it cannot, it ends the sandbox. */
void sandbox_kill_all(struct container *c);

/* For one that has ended: fails with the reason. */
int sandbox_explain_ending(struct container *c, struct error *err);
