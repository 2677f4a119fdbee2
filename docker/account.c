#include "docker/account.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "docker/builds.h"
#include "docker/fields.h"
#include "evidence/summary.h"

#define SUMMARY_FORMAT 1
#define ABORTS_SHOWN 5

static struct summary *summary;
static json_t *rows;
static int file = -1;
static char last_denied[RUN_ID_LEN + 1];

/* The name of the next event is borrowed from *event. NULL at the end. */
static const char *read_event(struct container *c, json_t **event)
{
	AUTO_FREE char *line = NULL;

	if (agentrun_next_event(c->sandbox, &line, NULL) <= 0)
		return NULL;
	json_decref(*event);
	*event = json_loads(line, 0, NULL);
	summary = summary ?: summary_new();
	summary_add(summary, *event);
	return json_get_text(*event, "event", "");
}

bool account_read(struct container *c)
{
	AUTO_JSON json_t *event = NULL;
	bool oom_killed = false;

	for (const char *name; (name = read_event(c, &event));)
		oom_killed |= strcmp(name, "oom_kill") == 0;
	return oom_killed;
}

json_t *account_read_start(struct container *c)
{
	AUTO_JSON json_t *event = NULL;

	for (const char *name; (name = read_event(c, &event));)
		if (strcmp(name, "start") == 0)
			return take_ptr(event);
	return NULL;
}

void account_close(struct container *c)
{
	static const char *const kept[] = { "outcome", "reason", "message", "denials",
					    "egress_hash" };
	AUTO_RESULT struct agentrun_result result = { 0 };
	AUTO_JSON json_t *first = NULL, *facts = NULL;
	json_t *row;

	(void)read_event(c, &first); /* opens the record, which --rm is about to remove */
	if (UNLOCKED(agentrun_stop(c->sandbox, 0, NULL) ?:
			     agentrun_wait(c->sandbox, -1, &result, NULL)) == 0)
		facts = json_loads(result.json, 0, NULL);
	if (!facts || field_number(facts, "denials") > 0) {
		(void)account_read(c);
		(void)snprintf(last_denied, sizeof(last_denied), "%s", agentrun_id(c->sandbox));
	}
	row = json_pack("{ss ss ss ss so}", "id", c->id, "name", c->name, "image",
			field_text(c->config, "Image"), "run", agentrun_id(c->sandbox), "exit_code",
			c->exits ? json_integer(c->exit_code) : json_null());
	for (size_t i = 0; i < ARRAY_LEN(kept); i++)
		json_object_set(row, kept[i], json_object_get(facts, kept[i]) ?: json_null());
	rows = rows ?: json_array();
	json_array_append_new(rows, row);
}

static void print(const char *hash, uint64_t denials)
{
	const size_t n = json_array_size(rows);
	size_t i, aborts = 0;
	const json_t *row;

	say("%zu container%s ran, with %llu denial%s", n, n == 1 ? "" : "s",
	    (unsigned long long)denials, denials == 1 ? "" : "s");
	json_array_foreach(rows, i, row)
		if (strcmp(field_text(row, "outcome"), "stopped") != 0 && aborts++ < ABORTS_SHOWN)
			say("%s (run %s) was ended: %s", field_text(row, "name"),
			    field_text(row, "run"), field_text(row, "message"));
	if (aborts > ABORTS_SHOWN)
		say("and %zu more were ended", aborts - ABORTS_SHOWN);
	if (summary)
		summary_print_denials(summary, last_denied, stderr);
	say("the policy's egress hash is %s", hash);
	if (n > 0 && !strv_contains(&engine.run_flags, "--rm"))
		say("for a page about them: agentrun report --group %s -o report.html",
		    engine.group);
}

int account_open(const json_t *path, struct error *err)
{
	AUTO_FREE char *name = path ? json_to_exact(path) : NULL;

	if (name && (file = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) < 0)
		return fail_errno(err, "--result: cannot write %s", name);
	return 0;
}

int account_conclude(int status, struct error *err)
{
	const uint64_t denials = summary ? summary_denials(summary) : 0;
	AUTO_JSON json_t *all = NULL;
	char hash[POLICY_HASH_MAX];

	policy_egress_hash(engine.policy, hash);
	if (!engine.quiet)
		print(hash, denials);
	all = json_pack("{si ss si ss sI so}", "format", SUMMARY_FORMAT, "group", engine.group,
			"exit_code", status, "egress_hash", hash, "denials", (json_int_t)denials,
			"containers", json_incref(rows) ?: json_array());
	json_object_update_new(all, builds_describe());
	if (file >= 0 && json_dumpfd(all, file, JSON_INDENT(2) | JSON_ENSURE_ASCII) < 0)
		return fail_errno(err, "--result: cannot write the summary");
	return 0;
}
