#include "cli/output.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "protocol/run.h"

void command_print(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO_FREE char *text = xvasprintf(format, args);
	va_end(args);

	AUTO_FREE char *safe = text_escape(text, strlen(text));
	puts(safe);
}

void command_print_json(const json_t *value)
{
	(void)json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	putchar('\n');
}

void command_print_json_line(json_t *value)
{
	(void)json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	putchar('\n');
	json_decref(value);
}

int command_status(int r, const struct error *err)
{
	if (r >= 0)
		return r;
	(void)fflush(stdout);
	say("%s", err->text);
	return STATUS_FAILED;
}

int command_finish(int status)
{
	if ((fflush(stdout) == 0 && !ferror(stdout)) || status == STATUS_FAILED)
		return status;
	say("cannot write to standard output: %s", strerror(errno));
	return STATUS_FAILED;
}
