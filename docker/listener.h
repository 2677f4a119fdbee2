/* The server's private folder, and its socket. */
#pragma once

#include "base/error.h"

/* Sets engine.folder, and first removes those that killed servers have left. */
MUST_CHECK int folder_make(struct error *err);
void folder_remove(void);

/* Returns a socket that listens on engine.socket. */
MUST_CHECK int listener_open(struct error *err);

/* Gives a waiting connection a thread, if it is the caller's own. */
void listener_accept(int listener);

void listener_close(int *listener);
