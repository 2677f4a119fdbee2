/*
 * What is kept for a project, in STATE/projects/, where no sandbox can see it. A project is a
 * workspace, known by its real path.
 */
#pragma once

#include "evidence/runs.h"

#define PROJECT_ANSWERS "allow.ini" /* a policy, of the destinations that the user has saved */

/*
 * The path of the workspace's folder, to be freed. With `create`, makes the folder (mode 0700)
 * when it is missing; without, it may not exist.
 */
MUST_CHECK int project_folder(const struct state *state, const char *workspace, bool create,
			      char **out, struct error *err);
