/*
 * What each run keeps so that it can be started again, and what --record adds: docs/replay.md.
 *
 * recipe.json has format (1), recorded, command, env, withheld (names), cwd, user, home, uid, gid
 * and mounts, each with access, path, and a source or digest. Where they apply, it has image (a
 * digest), root (a folder), from, replays (an id, or "bundle"), hidden (paths, by the digest of
 * their tree) and inherited (the old and new state of each path that --from brought along). In its
 * texts a backslash is spelled \x5c, so that \xNN stands for a byte.
 */
#pragma once

#include "launcher/core/plan.h"
#include "launcher/links/router_start.h"

struct changes;
struct result;
struct streams_options;

/* The steps of a launch, in order. Only recipe_write() does anything for an ordinary run. */
void recipe_restore_account(struct launch_plan *plan);
void recipe_restore_environment(struct launch_plan *plan);
/* `earlier` is NULL, or the changes of the run `from`. */
MUST_CHECK int recipe_write(const struct launch_plan *plan, struct changes *earlier,
			    const char *from, struct error *err);
const struct recording *recording_get(void); /* NULL unless the run records or replays */
void recording_prepare_streams(const struct launch_plan *plan, struct streams_options *options);
void recording_see_streams(struct result *result, bool terminal, bool joined);
void recording_advise(const struct launch_plan *plan);
void recording_free(void);

/* If "NAME=VALUE" holds a credential: adds NAME to the array, and returns what to keep instead. */
char *recipe_withhold(const char *variable, json_t *withheld);
