/* Finds out, by trying, what this machine lacks for a sandbox, and says what to do about it. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "launcher/doctor/finding.h"

#define DOCTOR_CHECKS_MAX 16

/* Makes every check, and returns how many. Forks, and waits for its own children only. */
size_t doctor_examine(struct finding findings[DOCTOR_CHECKS_MAX]);

/* Prints each line of the fix, which holds no text but our own. */
void doctor_print_fix(const struct finding *finding, int indent, FILE *out);

/*
 * For a launch that failed in set-up, once its error has been printed: says on stderr what is
 * wrong with the machine and how to fix it. Silent when nothing is.
 */
void doctor_explain(void);
