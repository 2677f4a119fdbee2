/* What a process that holds the host's network gives up before it reads a hostile byte. */
#pragma once

#include "base/error.h"

/*
 * Leaves the process with an empty read-only root, no capabilities, no way to be traced or dumped,
 * SIGKILL when its parent dies, and the filter in @filter_fd, which is closed.
 *
 * The caller is single-threaded, with full capabilities in user and mount namespaces of its own,
 * and has already read every file it needs (resolv.conf, hosts). A parent that died before this
 * call sends no signal: the caller learns of that from its channel. After a failure, exit.
 */
MUST_CHECK int lockdown_enter(int filter_fd, struct error *err);

/* The same, with these files in the root's /etc. The list ends with an empty row. */
struct lockdown_file {
	const char *name, *text;
};
MUST_CHECK int lockdown_enter_with(int filter_fd, const struct lockdown_file *files,
				   struct error *err);
