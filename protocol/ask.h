/* The answers to network.ask, as the control socket, the record and a keyboard spell them. */
#pragma once

#include <stdbool.h>

enum answer { ANSWER_ONCE, ANSWER_RUN, ANSWER_PROJECT, ANSWER_NO, ANSWERS };

struct answer_form {
	const char *name;
	char key;
	const char *choice, *done; /* for people: before it is given, and after */
};

extern const struct answer_form answer_forms[ANSWERS];

bool answer_by_name(const char *name, enum answer *out);
bool answer_by_key(int key, enum answer *out);
