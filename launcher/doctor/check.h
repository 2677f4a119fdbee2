/* What the doctor's checks share. Each check fills in its finding, which starts out as OK. */
#pragma once

#include "base/error.h"
#include "launcher/doctor/finding.h"

/* `fix` may be NULL. */
void finding_set(struct finding *finding, enum health health, const char *fix, const char *format,
		 ...) PRINTF_LIKE(4, 5);

/* The first line of a small file, to be freed; empty if it cannot be read. */
char *doctor_read_line(const char *path);

/*
 * Runs `body` in throwaway namespaces, made as a launch makes them, and returns what it returned,
 * or why it could not be run. The mounts there are private; `flags` names further namespaces.
 * A `folder`, if there is one, is given to the sandbox's user and is the working directory.
 */
MUST_CHECK int doctor_probe(int flags, const char *folder, int (*body)(struct error *err),
			    struct error *err);

/* Makes a folder in the state directory. The path is to be freed. */
MUST_CHECK int doctor_make_scratch(char **path, struct error *err);

/* Removes that folder, and leaves `path` naming the state directory. */
void doctor_remove_scratch(char *path);

void check_userns(struct finding *finding);
void check_users(struct finding *finding);
void check_proc(struct finding *finding);
void check_overlay(struct finding *finding);
void check_state(struct finding *finding);
void check_state_overlay(struct finding *finding);
void check_launch(struct finding *finding);
void check_gvisor(struct finding *finding);
