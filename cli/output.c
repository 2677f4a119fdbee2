#include "cli/output.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "evidence/result.h"

int command_conclude(int r, const struct error *err)
{
	if (r >= 0)
		return command_finish(0);
	(void)fflush(stdout);
	say("%s", err->text);
	return STATUS_FAILED;
}

void command_print_json(const json_t *value)
{
	(void)json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	(void)putchar('\n');
}
