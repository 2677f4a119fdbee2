/* A command's table as text for people, and as JSON for the man page and completion. */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "cli/command.h"

/* Two commands may share a table, in which some rows are for one of them alone. */
static bool is_shown(const struct command *c, const struct command_option *o)
{
	return !o->only || c->subcommands || command_is_among(c->name, o->only);
}

static char *format_option(const struct command_option *o)
{
	const char letter[] = { '-', o->letter, ',', '\0' };

	return xasprintf("%3s --%s%s%s", o->letter ? letter : "", o->name,
			 o->argument && *o->argument != '[' ? " " : "", o->argument ?: "");
}

/* The help of an option for a single subcommand starts with that one's name. */
static char *format_help(const struct command *c, const struct command_option *o)
{
	bool named = c->subcommands && o->only && !strchr(o->only, ' ');

	return named ? xasprintf("%s: %s", o->only, o->help) : xstrdup(o->help);
}

static void print_options(const struct command *c)
{
	AUTO_FREE struct command_option *options = command_list_options(c);
	const char *gap = "\n";
	int width = 0;

	for (const struct command_option *o = options; o->name; o++) {
		AUTO_FREE char *term = format_option(o);

		width = MAX(width, (int)strlen(term));
	}
	for (const struct command_option *o = options; o->name; o++) {
		AUTO_FREE char *term = format_option(o), *help = format_help(c, o);

		if (!is_shown(c, o))
			continue;
		printf("%s  %-*s  %s\n", gap, width, term, help);
		gap = "";
	}
}

void command_print_help(const struct command *c)
{
	AUTO_FREE char *forms = xstrdup(c->usage);

	for (char *rest = forms, *form; (form = strsep(&rest, "\n"));)
		printf("%6s agentrun %s%s%s%s\n", form == forms ? "usage:" : "", c->name,
		       c->options ? " [OPTIONS]" : "", *form ? " " : "", form);
	putchar('\n');
	for (const struct command *sub = c->subcommands; sub && sub->name; sub++)
		printf("  %-7s %-19s  %s\n%s", sub->name, sub->usage, sub->description,
		       sub[1].name ? "" : "\n");
	puts(c->description);
	print_options(c);
	if (c->notes)
		printf("\n%s\n", c->notes);
}

json_t *command_describe(const struct command *c)
{
	AUTO_FREE struct command_option *all = command_list_options(c);
	json_t *options = json_array(), *subcommands = json_array();

	for (const struct command_option *o = all; o->name; o++)
		if (is_shown(c, o))
			json_array_append_new(
				options, json_pack("{ss ss# ss ss ss}", "name", o->name, "letter",
						   &o->letter, o->letter != 0, "argument",
						   o->argument ?: "", "help", o->help, "only",
						   c->subcommands && o->only ? o->only : ""));
	for (const struct command *sub = c->subcommands; sub && sub->name; sub++)
		json_array_append_new(subcommands, command_describe(sub));
	return json_pack("{ss ss ss ss so so}", "name", c->name, "usage", c->usage, "description",
			 c->description, "notes", c->notes ?: "", "options", options, "subcommands",
			 subcommands);
}
