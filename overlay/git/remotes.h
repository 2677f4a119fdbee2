/* Where a repository pushes to. */
#pragma once

#include "base/strv.h"

/* Adds the URLs of the remotes around `folder`: remote.pushDefault's, origin's, and then the rest.
 */
void git_list_remotes(const char *folder, struct strv *urls);
