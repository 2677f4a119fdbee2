/* The installed list of names that other tools act on. The file itself explains its format. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

struct held_names {
	struct held_name *v;
	size_t n;
	char *text; /* what the patterns and reasons point into */
};

MUST_CHECK int held_names_load(struct held_names *names, struct error *err);
void held_names_free(struct held_names *names);

/*
 * Why a path is held back, or NULL. With `may_lead_on`, as for a symlink, it is enough that it
 * could be a folder on the way to a listed name.
 */
const char *held_names_reason(const struct held_names *names, const char *path, bool may_lead_on);

/* A quick test, for an entry whose folder is not held back: false if it cannot be either. */
bool held_names_may_end_in(const struct held_names *names, const char *name);

/* Whether the path is, or is on the way to, a folder that the list exempts. */
bool held_names_exempt_folder(const struct held_names *names, const char *path);

/* Appends the path if it is held back, or else each listed path that it is the start of. */
void held_names_complete(const struct held_names *names, const char *path, struct strv *paths);
