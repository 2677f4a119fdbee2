/* RUN/files/manifest.json lists a run's layers, and so the snapshots that must be kept for it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define MANIFEST_FORMAT 1
#define MANIFEST_NAME "manifest.json"

/* `dir` is RUN/files. */
MUST_CHECK int run_manifest_load(int dir, json_t **manifest, struct error *err);
