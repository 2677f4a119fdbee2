/* Memfds and deleted files that a sandbox holds open. They take room, and no folder shows them. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

struct unlinked_files {
	/* Called once for each file, with a borrowed descriptor and the host pid of one holder. */
	void (*visit)(int fd, const struct stat *st, pid_t holder, void *arg);
	void *arg;
	bool incomplete; /* set if the kernel refused to show some live task's descriptors */
};

/* Looks at every task below `init`, also one that is not dumpable or has its own descriptors. */
void unlinked_files_find(pid_t init, struct unlinked_files *search);
