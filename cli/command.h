/*
 * A command is a table, from which its parsing, its --help, the man page and completion are all
 * made. Its file defines `cmd_NAME`, and commands.def says which program has it.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "evidence/runs.h"

/* A table of these ends with an empty row. Every command also takes -h and --help. */
struct command_option {
	const char *name;
	const char *argument; /* as in "DIR"; "[=a|b]" if it is optional; NULL if there is none */
	const char *help;
	char letter;
	const char *only; /* the commands or subcommands that take it, with spaces; NULL: all */

	/* A row has one of these four. */
	bool *flag;
	const char **text;
	int (*set)(const struct command_option *option, const char *value, struct error *err);
	const struct command_option *include; /* another table, in place of this row */

	const char *key; /* for a setter that serves several rows */
};

struct invocation {
	const struct command *subcommand; /* or NULL */
	char **operands;		  /* those after the subcommand; ends with NULL */
	size_t n_operands;
	char **command;	    /* the words of COMMAND; ends with NULL */
	struct state state; /* open if the command's `state` asks for it */
};

#define MANY SIZE_MAX

struct command {
	const char *name;
	const char *usage;	 /* the operands; a line for each form */
	const char *description; /* one short line for a subcommand */
	/* Returns the exit status, or a negative errno with `err` filled. */
	int (*run)(struct invocation *call, struct error *err);
	struct {
		size_t min, max;
	} operands;
	const char *takes; /* says what they are, after "NAME takes" in an error; NULL: the usage */

	/* The rest is not for subcommands. */
	const struct command_option *options;
	const char *notes; /* printed after the options */
	enum {
		COMMAND_NONE,
		COMMAND_AFTER_DASHES,
		COMMAND_AFTER_OPERANDS, /* or after "--", which may then be left out */
	} takes_command;
	enum { STATE_UNUSED, STATE_EXISTING, STATE_CREATED } state;
	/* Ends with an empty row. If the command has a `run` too, that calls the subcommand's. */
	const struct command *subcommands;
	bool subcommand_optional;
	void (*on_error)(const struct error *err); /* before it is printed */
};

#define LAUNCH(name, arguments, summary) extern const struct command cmd_##name;
#define TOOL LAUNCH
#define KEYS LAUNCH
#include "cli/commands.def"
#undef LAUNCH
#undef TOOL
#undef KEYS

/* Parses the words after argv[0], runs the command, and returns the exit status. */
int command_run(const struct command *command, int argc, char **argv);

/* The main() of a program that agentrun executes for these commands, which end with NULL. */
int command_helper_main(const struct command *const *commands, int argc, char **argv);

/* Like fail(), for a mistake in the arguments: the message ends by pointing to --help. */
int command_misuse(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* The options with their includes expanded, up to an empty row; to be freed. */
struct command_option *command_list_options(const struct command *command);

/* Whether `name` is among the words of an option's `only`. */
bool command_is_among(const char *name, const char *names);

/* help.c */
void command_print_help(const struct command *command);

/* A new object with the command's table, which --describe prints for scripts/manual/. */
json_t *command_describe(const struct command *command);

/* For the setter of an option that takes a process id. */
MUST_CHECK int command_parse_pid(const struct command_option *option, const char *value, pid_t *pid,
				 struct error *err);
