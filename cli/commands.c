#include "cli/commands.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "evidence/result.h"

int command_misuse(const char *command, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	say("%s; see agentrun %s --help", text, command);
	return STATUS_FAILED;
}

int command_bad_option(const char *command, int opt, char **argv)
{
	const char *word = argv[optind - 1];

	if (opt == ':')
		return command_misuse(command, "%s needs a value", word);
	if (optopt && !text_after(word, "--"))
		return command_misuse(command, "unknown option -%c", optopt);
	return command_misuse(command, "unknown option %s", word);
}

void command_print(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO_FREE char *text = xvasprintf(format, args);
	va_end(args);

	AUTO_FREE char *safe = text_escape(text, strlen(text));
	puts(safe);
}

int command_finish(int status)
{
	if ((fflush(stdout) == 0 && !ferror(stdout)) || status == STATUS_FAILED)
		return status;
	say("cannot write to standard output: %s", strerror(errno));
	return STATUS_FAILED;
}
