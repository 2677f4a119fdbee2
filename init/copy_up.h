/* Replacing the folders of an overlay's lower layer with their likes in the upper. */
#pragma once

#include <stdbool.h>

/* As the unused sixth argument of renameat2(), it keeps the call from being reported to init. */
#define REBUILD_MARK 0x72626c64U

/* Notes the time: a folder made after this is in the upper layer alone. */
void rebuild_prepare(void);

/* False for what is not a folder, and for most folders that can be renamed as they are. */
bool rebuild_may_be_needed(int dir, const char *path);

/*
 * Makes the folder fit to be renamed, and returns whether it replaced any. Names, contents, modes
 * and times are the same afterwards, even if it fails half-way. Threads take turns.
 */
bool rebuild_tree(int dir, const char *name);

/* Before init exits: lets the folder in hand be finished, and no other be begun. */
void rebuild_stop(void);
