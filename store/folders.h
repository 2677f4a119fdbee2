/* The store's folders and locks, which snapshot.c describes. Only for files of store/. */
#pragma once

#include "base/strv.h"
#include "store/digest.h"

/* These two return a folder, locked as `how` says to flock(). */
MUST_CHECK int store_lock(const char *state, int how, struct error *err);
MUST_CHECK int store_open_locked(int dir, const char *path, int how);

/* Finds the tree that a name or a digest stands for. */
bool store_follow(int store, const char *what, char hex[static SHA256_HEX + 1]);
bool store_is_in_use(int store, const char *hex);

/* Appends the names in a folder, sorted; none if it cannot be read. */
void store_list(int dir, const char *folder, struct strv *names);
