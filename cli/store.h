/* What `snapshot` and `image` have in common: each is a table of actions on one store. */
#pragma once

#include "store/snapshot.h"

struct store_call {
	const char *state;
	char **operands;
	const char *ref; /* or NULL */
	bool json;
};

struct store_action {
	const char *name, *operands;
	int count;
	int (*run)(const struct store_call *call, struct error *err);
	bool takes_ref;
};

struct store_command {
	const char *name, *usage, *choices;
	const struct store_action *actions; /* ends with a NULL name */
};

/* Returns the exit status. */
int store_run(const struct store_command *command, int argc, char **argv);

void store_print_stored(const struct store_call *call, const char *name,
			const struct snapshot *snapshot);

/* `rows` are as from snapshot_list(). */
void store_print_list(const struct store_call *call, const json_t *rows);
