/* RUN/files/manifest.json lists a run's layers, and so the snapshots that must be kept for it. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/idmap.h"

#define MANIFEST_FORMAT 1
#define MANIFEST_NAME "manifest.json"

/* `dir` is RUN/files. */
MUST_CHECK int run_manifest_load(int dir, json_t **manifest, struct error *err);

/* RUN/files/users.json has the id map, for as long as a layer may hold files of many users. */
#define RUN_USERS_NAME "users.json"

MUST_CHECK int run_users_save(int dir, const struct idmap *map, struct error *err);

/* Without that file, map->many is false. */
MUST_CHECK int run_users_load(int dir, struct idmap *map, struct error *err);
