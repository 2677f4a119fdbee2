#include "cli/store.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "evidence/runs.h"

void store_print_stored(const struct store_call *call, const char *name,
			const struct snapshot *snapshot)
{
	AUTO_JSON json_t *facts = json_pack("{ss ss}", "name", name, "digest", snapshot->digest);

	if (call->json)
		command_print_json(facts);
	else
		puts(snapshot->digest);
}

static void print_row(const json_t *row)
{
	printf("%-20s %-19.19s %9lld %9.1f  %s%s\n", json_get_text(row, "name", ""),
	       json_get_text(row, "digest", ""), json_integer_value(json_object_get(row, "files")),
	       json_number_value(json_object_get(row, "bytes")) / (1 << 20),
	       json_get_text(row, "created", "?"),
	       json_is_true(json_object_get(row, "in_use")) ? "  in use" : "");
}

void store_print_list(const struct store_call *call, const json_t *rows)
{
	if (call->json) {
		command_print_json(rows);
		return;
	}
	printf("%-20s %-19s %9s %9s  %s\n", "NAME", "DIGEST", "FILES", "MiB", "CREATED");
	for (size_t i = 0; i < json_array_size(rows); i++)
		print_row(json_array_get(rows, i));
}

static int perform(const struct store_action *action, struct store_call *call)
{
	struct state state = STATE_INIT;
	struct error err;
	int r = state_open(&state, true, &err);

	call->state = state.path;
	r = r ?: action->run(call, &err);
	state_close(&state);
	return command_conclude(r, &err);
}

int store_run(const struct store_command *command, int argc, char **argv)
{
	static const struct option options[] = {
		{ "ref", required_argument, NULL, 'r' },
		{ "json", no_argument, NULL, 'j' },
		{ "quiet", no_argument, NULL, 'q' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct store_call call = { 0 };

	for (int opt; (opt = getopt_long(argc, argv, ":hq", options, NULL)) != -1;) {
		if (opt == 'h')
			return command_finish(fputs(command->usage, stdout) < 0);
		if (opt == '?' || opt == ':')
			return command_bad_option(command->name, opt, argv);
		if (opt == 'q')
			progress_mute();
		if (opt == 'r')
			call.ref = optarg;
		call.json |= opt == 'j';
	}
	for (const struct store_action *a = command->actions; optind < argc && a->name; a++) {
		if (strcmp(argv[optind], a->name) != 0)
			continue;
		if (argc - optind - 1 != a->count)
			return command_misuse(command->name, "%s takes %s", a->name, a->operands);
		if (call.ref && !a->takes_ref)
			return command_misuse(command->name, "%s takes no --ref", a->name);
		call.operands = argv + optind + 1;
		return perform(a, &call);
	}
	return command_misuse(command->name, "say %s", command->choices);
}
