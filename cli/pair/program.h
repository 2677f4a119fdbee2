/* Finds a program wherever the user installed it, and what a sandbox must see to run it. */
#pragma once

#include "cli/pair/session.h"

/* The path in one of PATH's absolute folders that does not lead into `avoid` (which may be NULL).
 */
char *program_on_path(const char *name, const char *avoid);

/* Takes such folders and the relative ones off our own PATH, for a program that runs on the host.
 */
void program_narrow_path(const char *avoid);

/* On PATH, behind a version manager's shim, or in the agent's own places. */
MUST_CHECK int program_find_agent(const struct agent *agent, const char *avoid, char **path,
				  struct error *err);

/* The text of `NAME = "text"` in a script beside the program, to be freed; NULL if none has it. */
char *program_read_constant(const char *path, const char *name);

/* Mounts its package and its interpreter. Returns the path to run inside, to be freed. */
char *program_bring_in(struct session *s, const char *path);
