/* agentrun-keys: the commands that read private keys. It links no parser of archives or git. */
#include "cli/command.h"

static const struct command *const commands[] = {
#define LAUNCH(name, arguments, summary)
#define TOOL(name, arguments, summary)
#define KEYS(name, arguments, summary) &cmd_##name,
#include "cli/commands.def"
	NULL,
};

int main(int argc, char **argv)
{
	return command_helper_main(commands, argc, argv);
}
