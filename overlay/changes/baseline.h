/*
 * What a copy held before the agent started. By it, the agent's changes can be told from those
 * that the host has made since, and without reading any file.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "overlay/changes/listing.h"

#define BASELINE_SUFFIX ".baseline"

/* A folder with a longer path may hold paths that pass PATH_MAX, so its contents are not listed. */
#define FOLDER_PATH_MAX (PATH_MAX - NAME_MAX - 2)

struct baseline_entry {
	const char *path;
	uint64_t mode, ino, ctime_ns;
	bool seen; /* for the caller */
};

struct baseline {
	struct listing listing;
	struct baseline_entry *v;
	size_t n;
};

/* For the copy `layer` in the folder `dir`. */
MUST_CHECK int baseline_save(int dir, const char *layer, struct error *err);
MUST_CHECK int baseline_load(struct baseline *baseline, int dir, const char *layer,
			     struct error *err);
void baseline_free(struct baseline *baseline);

struct baseline_entry *baseline_find(const struct baseline *baseline, const char *path);

/* The agent can set a file's mtime back, but not its ctime. A folder is judged by its mode. */
bool baseline_matches(const struct baseline_entry *entry, const struct stat *st);
