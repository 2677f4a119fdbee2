/* Each command gets its own name as argv[0], and returns the exit status. */
#pragma once

#define LAUNCH(name, function, arguments, summary) int function(int argc, char **argv);
#define TOOL LAUNCH
#include "cli/commands.def"
#undef LAUNCH
#undef TOOL

/*
 * For getopt_long(), given a string that starts with ":" (after any "+"): says what was wrong when
 * it returned '?' or ':', points to the command's --help, and returns the exit status.
 */
int command_bad_option(const char *command, int opt, char **argv);

/* Says what is wrong with the arguments, points to --help, and returns the exit status. */
int command_misuse(const char *command, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Prints a line on standard output, with nothing in it that could act on a terminal. */
void command_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns `status`, unless standard output could not be written. */
int command_finish(int status);
