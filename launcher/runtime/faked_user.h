/* With one user, a change of user is faked. The first one is recorded, since it explains much. */
#pragma once

#include "launcher/core/supervisor.h"

/* `by` is a system call's name, or "exec". */
void faked_user_record(struct supervisor *s, const char *by, const char *user);
