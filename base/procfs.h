/* The files of "key value" lines in /proc and in the cgroup tree. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "base/cleanup.h"

/* The whole file, to be freed; NULL if it cannot be read, as when its process has gone. */
MUST_CHECK char *procfs_read(int dir, const char *path);

/* What follows `key` at the start of a line, or NULL. Takes a NULL `text`. */
const char *procfs_find(const char *text, const char *key);

/* The number there, or 0. */
uint64_t procfs_number(const char *text, const char *key);

/* Opens a folder of numbered entries, or gives NULL. */
MUST_CHECK DIR *procfs_list_open(int dir, const char *path);

/* The next entry that is a number. At the end, closes the list and gives NULL. Takes NULL. */
const char *procfs_list_next(DIR *list);
