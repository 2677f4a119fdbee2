/*
 * Git checks a path when it is staged, but not when it reads an index. So `git restore .` writes
 * an entry such as "../.bashrc" or ".git/config" wherever that leads.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define INDEX_SIGNATURE "DIRC"

/*
 * Whether each entry of an index file is known to stay in the work tree. `id_size` is that of the
 * repository's object ids, in bytes. The folders of a sparse index cannot be checked.
 */
bool index_paths_are_safe(const void *bytes, size_t len, size_t id_size);
