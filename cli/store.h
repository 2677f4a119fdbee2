/* What `snapshot` and `image` have in common. */
#pragma once

#include "cli/command.h"
#include "store/snapshot.h"

/* --json and --quiet */
extern const struct command_option store_options[];

bool store_prints_json(void);

void store_print_stored(const char *name, const struct snapshot *snapshot);

/* `rows` are as from snapshot_list(). */
void store_print_removed(const char *name);
void store_print_list(const json_t *rows);
