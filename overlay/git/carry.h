/* The user's git settings that come into a sandbox. None names a server or a secret. */
#pragma once

#include "overlay/git/config.h"

/* Appends those that are set, as the text of a settings file. None of these names a program. */
void git_carry_settings(const struct git_settings *settings, struct buf *config);

/* What `git lfs install` writes. */
extern const char git_carry_lfs_filter[];
