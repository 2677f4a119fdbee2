/* The library runs the agentrun program for whatever needs a policy or the state directory. */
#pragma once

struct program;

/* Takes NULL. */
void program_free(struct program *program);
