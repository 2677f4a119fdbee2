/* agentrun: finds the command. Arguments that name none are those of `run`. */
#include <stdio.h>
#include <string.h>

#include "base/install.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/replay/handover.h"
#include "protocol/run.h"

static const struct row {
	const char *name, *arguments, *summary; /* a heading has an empty name */
	const struct command *command;		/* NULL if another program has it */
	const char *program;
} commands[] = {
#define GROUP(title) { "", .summary = (title) },
#define LAUNCH(name, ...) { #name, __VA_ARGS__, .command = &cmd_##name },
#define TOOL(name, ...) { #name, __VA_ARGS__, .program = INSTALL_LIBEXEC "agentrun-tools" },
#define KEYS(name, ...) { #name, __VA_ARGS__, .program = INSTALL_LIBEXEC "agentrun-keys" },
#include "cli/commands.def"
	{ 0 },
};

static void print_help(FILE *out)
{
	fputs("usage: agentrun [OPTIONS] -- COMMAND...\n"
	      "       agentrun SUBCOMMAND ...\n\n"
	      "Runs a command in a sandbox, under one policy, and records what happened.\n",
	      out);
	for (const struct row *c = commands; c->name; c++)
		if (*c->name)
			fprintf(out, "  %s %-*s  %s\n", c->name, 30 - (int)strlen(c->name),
				c->arguments, c->summary);
		else
			fprintf(out, "\n%s:\n", c->summary);
	fputs("\nEach takes --help; agentrun run --help lists the OPTIONS.\n", out);
}

/* The other programs describe the rest of their own commands. */
static int describe(void)
{
	for (const struct row *c = commands; c->name; c++) {
		if (!*c->name)
			continue;
		command_print_json_line(
			json_pack("{ss ss}", "name", c->name, "summary", c->summary));
		if (c->command)
			command_print_json_line(command_describe(c->command));
	}
	return command_finish(0);
}

static int exec_helper(const char *helper, char **argv)
{
	AUTO_FREE char *path = NULL;
	struct error err;

	if (install_path(helper, &path, &err) == 0) {
		execv(path, argv);
		(void)fail_errno(&err, "cannot execute %s", path);
	}
	say("%s", err.text);
	return STATUS_FAILED;
}

int main(int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : NULL;

	if (!word) {
		print_help(stderr);
		return STATUS_FAILED;
	}
	if (strcmp(word, "help") == 0 && argc == 3) {
		word = argv[1] = argv[2];
		argv[2] = (char *)"--help";
	}
	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
		print_help(stdout);
		return command_finish(0);
	}
	if (strcmp(word, "--version") == 0) {
		puts("agentrun " AGENTRUN_VERSION);
		return command_finish(0);
	}
	if (strcmp(word, "--describe") == 0)
		return describe();
	if (strcmp(word, HANDOVER_OPTION) == 0 && argc == 3)
		return handover_receive(argv[2]);
	if (strcmp(word, "--complete") == 0)
		return exec_helper(INSTALL_LIBEXEC "agentrun-complete", argv);
	for (const struct row *c = commands; c->name; c++)
		if (*word && strcmp(c->name, word) == 0)
			return c->command ? command_run(c->command, argc - 1, argv + 1) :
					    exec_helper(c->program, argv);
	if (word[0] == '-')
		return command_run(&cmd_run, argc, argv);
	say("\"%s\" is not a subcommand; to run it in a sandbox: agentrun -- %s", word, word);
	return STATUS_FAILED;
}
