/*
 * What a job can do in place of a command, with the job's rights and no program in the sandbox.
 */
#pragma once

#include "init/process.h"

/* Returns 0 or a negative errno. */
int operation_run(const struct process *process, struct error *err);

/* entries.c: the stream of protocol/entries.h, on standard output or input. */
int entries_stat(char **argv, struct error *err);
int entries_archive(char **argv, struct error *err);
int entries_extract(char **argv, struct error *err);

/* Makes the folder and those above it, with mode 0755, where they are missing. Sets errno. */
int entries_make_folders(const char *path);
