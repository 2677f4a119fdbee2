/*
 * What a path of a live folder was when the run started. Usually the host's entry says so itself:
 * it has not changed since, and no folder above it can have been moved. Otherwise the survey may.
 */
#pragma once

#include "overlay/changes/changes.h"
#include "overlay/changes/listing.h"

enum origin_kind {
	ORIGIN_UNCHANGED, /* the host still has it, or still has nothing */
	ORIGIN_CHANGED,	  /* it is known, and the host has something else now */
	ORIGIN_UNKNOWN,	  /* the fields describe the host's present entry */
};

struct origin {
	enum origin_kind kind;
	mode_t mode; /* 0 if there was nothing */
	uint64_t ino, ctime_ns, mtime_ns, size;
	bool may_be_removed; /* of nothing: the host may have removed an entry unnoticed */
};

/* Starts as { .layers = ... }. */
struct origins {
	const struct layers *layers;
	const struct layer *layer;
	int base;
	/* The survey, which is read only if the host has changed something nearby. */
	bool loaded;
	struct listing listing;
	struct survey_record *records;
	size_t n;
	/* The folder of the last path. */
	char *folder;
	bool folder_in_place, folder_changed;
};

/* `base` is borrowed, and negative if the host has removed it. */
void origins_enter_layer(struct origins *origins, const struct layer *layer, int base);
void origins_free(struct origins *origins);

/* `now` is the host's entry at this path of the layer, or NULL. */
struct origin origins_find(struct origins *origins, const char *path, const struct stat *now);

/* The next path of this layer that the survey saw, or NULL. *at starts as 0. */
const char *origins_next_path(struct origins *origins, size_t *at);

/* Moves the old content from the survey to the run's originals, if the survey has it. */
void origins_restore(struct origins *origins, const char *path, const struct change *change);
