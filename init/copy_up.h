/* Copying a folder of an overlay's lower layer to the upper one, so that it can be renamed. */
#pragma once

#include <stdbool.h>

/* As the unused sixth argument of renameat2(), it keeps the call from being reported to init. */
#define RENAME_UNFILTERED 0x72626c64U

/* Notes the time: a folder made after this is in the upper layer alone. */
void copy_up_init(void);

/* False for what is not a folder, and for most folders that can be renamed as they are. */
bool copy_up_may_be_needed(int dir, const char *path);

/*
 * Copies up a folder and those in it, and returns whether it replaced any. Names, contents, modes
 * and times are the same afterwards, even if it fails half-way. One thread runs it at a time.
 */
bool copy_up_tree(int dir, const char *name);

/* Before init exits: waits for the current folder to be finished, and cancels the rest. */
void copy_up_stop(void);
