/* Finds out, by trying, what this machine lacks for a sandbox, and says what to do about it. */
#pragma once

#include <stddef.h>
#include <stdio.h>

enum health {
	HEALTH_OK,
	HEALTH_NOTE,	/* runs work, with something missing that the user should know of */
	HEALTH_FAIL,	/* runs cannot start */
	HEALTH_SKIPPED, /* an earlier failure kept it from being tried */
};

struct finding {
	const char *check; /* a stable name, such as "userns" */
	enum health health;
	char detail[512];
	char fix[1024]; /* empty if there is nothing to do; may hold several lines */
};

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
