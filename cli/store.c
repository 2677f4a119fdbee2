#include "cli/store.h"

#include <stdio.h>

#include "base/json.h"
#include "base/progress.h"
#include "cli/output.h"

static bool print_json;

bool store_prints_json(void)
{
	return print_json;
}

void store_print_stored(const char *name, const struct snapshot *snapshot)
{
	AUTO_JSON json_t *facts = json_pack("{ss ss}", "name", name, "digest", snapshot->digest);

	if (print_json)
		command_print_json(facts);
	else
		puts(snapshot->digest);
}

void store_print_removed(const char *name)
{
	if (print_json)
		command_print_json_line(json_pack("{so}", "removed", json_from_text(name)));
}

static void print_row(const json_t *row)
{
	printf("%-20s %-19.19s %9lld %9.1f  %s%s\n", json_get_text(row, "name", ""),
	       json_get_text(row, "digest", ""), json_integer_value(json_object_get(row, "files")),
	       json_number_value(json_object_get(row, "bytes")) / (1 << 20),
	       json_get_text(row, "created", "?"),
	       json_is_true(json_object_get(row, "in_use")) ? "  in use" :
	       json_object_get(row, "shared")		    ? "  shared" :
							      "");
}

void store_print_list(const json_t *rows)
{
	if (print_json) {
		command_print_json(rows);
		return;
	}
	printf("%-20s %-19s %9s %9s  %s\n", "NAME", "DIGEST", "FILES", "MiB", "CREATED");
	for (size_t i = 0; i < json_array_size(rows); i++)
		print_row(json_array_get(rows, i));
}

static int set_quiet(const struct command_option *option, const char *value, struct error *err)
{
	progress_mute();
	return 0;
}

const struct command_option store_options[] = {
	{ "json", NULL, "print JSON", .flag = &print_json },
	{ "quiet", NULL, "print no progress", 'q', .set = set_quiet },
	{ 0 },
};
