/*
 * An agent that saves permissions among the project's settings cannot write there, since the same
 * agent on the host would obey them. If it has an option that moves those settings, it is given a
 * folder in its HOME, with symlinks to the project's.
 */
#pragma once

#include "cli/pair/session.h"

MUST_CHECK int project_settings_move(struct session *s, struct error *err);

/* Makes the agent's file in each folder of settings from here up, since those are read-only inside.
 */
void project_settings_complete(const struct session *s);

/* The paths by which the agent may know the project: that folder, its own, and the main work tree.
 */
void project_settings_list_places(const struct session *s, struct strv *places);
