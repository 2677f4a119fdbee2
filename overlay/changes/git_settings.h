/* The files and commands that the host's git settings refer to. Apply holds back the settings. */
#pragma once

#include "base/strv.h"

struct git_settings {
	struct strv paths;    /* of hooks, from the work tree */
	struct strv includes; /* from the git folder */
	struct strv words;    /* of commands that git runs in the work tree */
};

/* Those of the repository in `folder`, the user's and the system's. A damaged file adds nothing. */
void git_settings_read(struct git_settings *settings, const char *folder);
void git_settings_free(struct git_settings *settings);
