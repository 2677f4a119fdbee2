/* The installed tree, found from the running program so that it can be moved. */
#pragma once

#include "base/error.h"

#define INSTALL_LIBEXEC "libexec/agentrun/"
#define INSTALL_SHARE "share/agentrun/"

/* The absolute path, to be freed, of something like INSTALL_SHARE "policies/dev.ini". */
MUST_CHECK int install_path(const char *relative, char **out, struct error *err);

/* Opens it, close-on-exec, and returns the descriptor. */
MUST_CHECK int install_open(const char *relative, int flags, struct error *err);
