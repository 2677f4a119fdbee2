/* Temporary folders that a server holds locked, so that the next can tell if it was killed. */
#pragma once

#include "base/error.h"

/* Makes PREFIX and six more characters. Its path is to be freed. */
MUST_CHECK int folder_make_locked(const char *prefix, char **path, struct error *err);

/* Calls `remove` for each of the caller's folders with that prefix whose maker is gone. */
void folder_sweep(const char *prefix, void (*remove)(const char *path));
