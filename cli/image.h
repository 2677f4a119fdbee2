/* What the subcommands of `image` share. */
#pragma once

#include "cli/command.h"

/* Returns in a child. If a signal ends that, this process frees what it had half made. */
MUST_CHECK int image_continue_in_child(const char *state, struct error *err);

/* image_build.c */
extern const struct command_option image_build_options[], image_commit_options[];
int image_build_command(struct invocation *call, struct error *err);
int image_commit_command(struct invocation *call, struct error *err);
int image_prune_command(struct invocation *call, struct error *err);
