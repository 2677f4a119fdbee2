#include "protocol/ask.h"

#include <string.h>

const struct answer_form answer_forms[ANSWERS] = {
	[ANSWER_ONCE] = { "once", '1', "allow it once", "allowed once" },
	[ANSWER_RUN] = { "run", '2', "allow it for this run", "allowed for this run" },
	[ANSWER_PROJECT] = { "project", '3', "allow it for this project",
			     "allowed for this project" },
	[ANSWER_NO] = { "no", 'n', "refuse it", "refused for this run" },
};

bool answer_by_name(const char *name, enum answer *out)
{
	for (*out = 0; *out < ANSWERS; ++*out)
		if (strcmp(answer_forms[*out].name, name) == 0)
			return true;
	return false;
}

bool answer_by_key(int key, enum answer *out)
{
	for (*out = 0; *out < ANSWERS; ++*out)
		if (answer_forms[*out].key == key)
			return true;
	return false;
}
