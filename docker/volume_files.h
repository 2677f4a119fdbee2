/*
 * The folders of volumes. They lie outside the state directory, which no sandbox may see, and last
 * as long as the server. A container may leave files of any of its users there. All of these wait.
 */
#pragma once

#include "docker/engine.h"

/* A new, empty folder. Its path is to be freed. */
MUST_CHECK int volume_files_make(mode_t mode, char **path, struct error *err);

/* If the folder is empty, copies in what the image has at `target`, with its owners. */
MUST_CHECK int volume_files_seed(const char *path, const char *image, const char *target,
				 struct error *err);

/* A failure is a warning. */
void volume_files_empty(const char *path);
void volume_files_remove(const char *path);
void volume_files_remove_all(void);

/* The bytes in the files of any folder that containers write to, or -1. */
int64_t volume_files_size(const char *path);

/* The folder that holds them all, or NULL while there is none. */
const char *volume_files_top(void);
