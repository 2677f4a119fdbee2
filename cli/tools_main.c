/* agentrun-tools: the commands that neither launch a sandbox nor read a private key. */
#include "cli/command.h"

static const struct command *const commands[] = {
#define LAUNCH(name, arguments, summary)
#define KEYS(name, arguments, summary)
#define TOOL(name, arguments, summary) &cmd_##name,
#include "cli/commands.def"
	NULL,
};

int main(int argc, char **argv)
{
	return command_helper_main(commands, argc, argv);
}
