/* agentrun attest */
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/policy_options.h"
#include "launcher/launch.h"
#include "policy/decide/boundary.h"

static bool print_json;

static void add_words(struct buf *line, const json_t *words)
{
	const json_t *word;
	size_t i;

	json_array_foreach(words, i, word)
		buf_printf(line, "%s%s", i ? ", " : "", json_string_value(word));
}

static void show_text(struct buf *line, const json_t *item)
{
	buf_add_str(line, json_string_value(item));
}

static void show_reason(struct buf *line, const json_t *item)
{
	buf_printf(line, "%s: %s", json_get_text(item, "class", ""),
		   json_get_text(item, "text", ""));
}

static void show_service(struct buf *line, const json_t *item)
{
	const json_t *operations = json_object_get(item, "operations");

	buf_printf(line, "%s (%s%s) at ", json_get_text(item, "name", ""),
		   json_get_text(item, "kind", ""),
		   json_is_true(json_object_get(item, "credential")) ? ", with a credential" : "");
	add_words(line, json_object_get(item, "hosts"));
	buf_add_str(line, json_array_size(operations) ? "; " : "");
	add_words(line, operations);
}

static void show_mount(struct buf *line, const json_t *item)
{
	buf_printf(line, "%s (%s)", json_get_text(item, "path", ""),
		   json_get_text(item, "access", ""));
}

static const struct row {
	const char *key;
	void (*show)(struct buf *line, const json_t *item);
} rows[] = {
	{ "class", show_text },
	{ "reasons", show_reason },
	{ "live_authority", show_text },
	{ "inference", show_text },
	{ "kernel", show_text },
	{ "destinations", show_text },
	{ "services", show_service },
	{ "published", show_text },
	{ "data", show_mount },
	{ "host_sockets", show_text },
	{ "credentials", show_text },
	{ "egress_hash", show_text },
	{ "run", show_text },
};

static void print_line(const char *label, const struct row *row, const json_t *item)
{
	AUTO_BUF struct buf line = { 0 };
	AUTO_FREE char *shown = NULL;

	if (item)
		row->show(&line, item);
	shown = text_escape(buf_str(&line), line.len);
	printf("%-15s %s\n", label, item ? shown : "none");
}

static void print_attestation(json_t *all)
{
	const json_t *state;
	const char *name, *label = "canaries";

	for (const struct row *row = rows; row < rows + ARRAY_LEN(rows); row++) {
		const json_t *value = json_object_get(all, row->key);

		print_line(row->key, row, json_is_array(value) ? json_array_get(value, 0) : value);
		for (size_t i = 1; i < json_array_size(value); i++)
			print_line("", row, json_array_get(value, i));
	}
	json_object_foreach(json_object_get(all, "canaries"), name, state) {
		printf("%-15s %s: %s\n", label, name, json_string_value(state));
		label = "";
	}
}

static enum boundary_class class_at(const json_t *attestation, const char *key)
{
	enum boundary_class class = CLASS_OFFLINE;

	while (class > CLASS_OPEN &&
	       strcmp(boundary_classes[class], json_get_text(attestation, key, "")) != 0)
		class --;
	return class;
}

static void say_why_not(const json_t *attestation)
{
	const struct boundary b = { class_at(attestation, "class"),
				    json_object_get(attestation, "reasons") };
	struct error err = { "a canary did not hold" };

	(void)!boundary_require(&b, class_at(attestation, "expect"), &err);
	say("not attested: %s", err.text);
}

static int attest(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *attestation = NULL;
	const struct launch_options launching = { .policy = policy_flags_given,
						  .command = call->command,
						  .quiet = true,
						  .attestation = &attestation };
	int status = launch(&launching);

	if (status > 1 || !attestation)
		return status;
	if (print_json) {
		command_print_json_line(take_ptr(attestation));
		return status;
	}
	print_attestation(attestation);
	if (status != 0 && fflush(stdout) == 0)
		say_why_not(attestation);
	return status;
}

static const struct command_option options[] = {
	{ .include = policy_options },
	{ "json", NULL, "print one JSON object", .flag = &print_json },
	{ 0 },
};

const struct command cmd_attest = {
	"attest",
	"",
	"Builds the sandbox that agentrun run would, probes it from inside, and prints its\n"
	"boundary class, the reasons for it, and what is within reach.",
	attest,
	.operands = { 0, 0 },
	.takes = "no command, and a policy goes after -p",
	.options = options,
	.notes =
		"Exit status: 0; 1 if the class is looser than policy.expect or a canary did not hold;\n"
		"125 if agentrun failed.",
};
