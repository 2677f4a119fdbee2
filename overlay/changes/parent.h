/* The folder that holds a path. Sorted paths share it, so it stays open from one to the next. */
#pragma once

#include "base/tree_entry.h"

struct parent {
	struct node folder; /* writable, if it is ours, until it is closed */
	const char *name;   /* the last component of the path */
	int top;
	char *path;
	bool unlocked;
};
#define PARENT_INIT                                                                                \
	{                                                                                          \
		.folder = ENTRY_INIT                                                               \
	}

/* Moves to the folder of `path`. Returns 1 if that is another than before, and 0 if the same. */
MUST_CHECK int parent_enter(struct parent *parent, int top, const char *path);
void parent_close(struct parent *parent);
#define AUTO_PARENT __attribute__((cleanup(parent_close)))
