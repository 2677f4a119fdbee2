/* agentrun-tools: the commands that launch nothing. agentrun executes it. */
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "evidence/result.h"

static const struct tool {
	const char *name;
	int (*function)(int argc, char **argv);
} tools[] = {
#define LAUNCH(name, function, arguments, summary)
#define TOOL(name, function, arguments, summary) { name, function },
#include "cli/commands.def"
	{ 0 },
};

int main(int argc, char **argv)
{
	for (const struct tool *tool = tools; argc > 1 && tool->name; tool++)
		if (strcmp(tool->name, argv[1]) == 0)
			return command_finish(tool->function(argc - 1, argv + 1));
	say("agentrun-tools is started by agentrun, not by hand");
	return STATUS_FAILED;
}
