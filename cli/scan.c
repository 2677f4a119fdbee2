/* agentrun scan */
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/scan/detect.h"
#include "cli/scan/processes.h"

static struct {
	struct detector detector;
	bool json, no_lookup;
} settings;

struct scan {
	struct process_table process_table;
	bool resolved;
	size_t found, shadows;
};

static void add_evidence(json_t *evidence, const char *kind, const char *match, const char *peer)
{
	json_array_append_new(evidence, json_pack("{ss so ss*}", "kind", kind, "match",
						  json_from_text(match), "peer", peer));
}

/* True if one is to a host on a watchlist. No name is looked up while nobody is connected. */
static bool see_connections(struct scan *scan, pid_t pid, json_t *evidence)
{
	size_t n;
	AUTO_FREE struct endpoint *peers = process_table_read_peers(&scan->process_table, pid, &n);
	AUTO_STRV struct strv seen = { 0 };
	char text[ADDR_TEXT_MAX];
	bool listed = false;

	if (n > 0 && !scan->resolved)
		detector_resolve(&settings.detector, !settings.no_lookup);
	scan->resolved |= n > 0;
	for (size_t i = 0; i < n; i++) {
		const struct watched_host *host =
			detector_match_peer(&settings.detector, &peers[i]);

		if (!host || strv_contains(&seen, host->name))
			continue;
		strv_push(&seen, host->name);
		add_evidence(evidence, host->listed ? "watched-host" : "model-api", host->name,
			     endpoint_format(&peers[i], text));
		listed |= host->listed;
	}
	return listed;
}

static void print_finding(const struct scan *scan, json_t *finding)
{
	AUTO_BUF struct buf line = { 0 };
	const json_t *item;
	size_t i;

	if (settings.json) {
		command_print_json_line(json_incref(finding));
		return;
	}
	if (scan->found == 0)
		printf("%-8s %-10s  %-12s  %-16s EVIDENCE\n", "PID", "CLASS", "RUN", "PROGRAM");
	json_array_foreach(json_object_get(finding, "evidence"), i, item)
		buf_printf(&line, "%s%s %s", i ? ", " : "", json_get_text(item, "kind", ""),
			   json_get_text(item, "match", ""));
	command_print("%-8lld %-10s  %-12s  %-16s %s",
		      json_integer_value(json_object_get(finding, "pid")),
		      json_get_text(finding, "class", ""), json_get_text(finding, "run", "-"),
		      json_get_text(finding, "program", ""), line.data);
}

/* A program may have put its whole command line into the first word. */
static json_t *program_of(const struct strv *argv)
{
	const char *word = argv->n ? argv->v[0] : "", *end = word + strcspn(word, " ");
	const char *slash = memrchr(word, '/', (size_t)(end - word));

	word = slash ? slash + 1 : word;
	return json_from_bytes(word, (size_t)(end - word));
}

static void examine(struct scan *scan, const struct host_process *host_process)
{
	const char *run = process_table_run_of(&scan->process_table, host_process), *program;
	AUTO_JSON json_t *evidence = json_array(), *finding = NULL;
	AUTO_STRV struct strv argv = { 0 };
	bool shadow;

	if (host_process->uid != getuid() && !run)
		return;
	process_table_read_command(host_process->pid, &argv);
	program = detector_match_program(&settings.detector, &argv);
	if (program)
		add_evidence(evidence, "program", program, NULL);
	shadow = (see_connections(scan, host_process->pid, evidence) || program) &&
		 !host_process->contained;
	if (json_array_size(evidence) == 0)
		return;
	if (host_process->contained && !run)
		add_evidence(evidence, "namespace", "not of a run of yours", NULL);
	finding = json_pack("{si ss ss* so sO}", "pid", host_process->pid, "class",
			    run	   ? "sanctioned" :
			    shadow ? "shadow" :
				     "unknown",
			    "run", run, "program", program_of(&argv), "evidence", evidence);
	print_finding(scan, finding);
	scan->found++;
	scan->shadows += shadow;
}

static int run_scan(struct invocation *call, struct error *err)
{
	struct scan scan = { 0 };

	process_table_take(&scan.process_table);
	if (scan.process_table.n == 0)
		return fail(err, EIO, "cannot list the processes in /proc");
	for (size_t i = 0; i < scan.process_table.n; i++)
		examine(&scan, &scan.process_table.v[i]);
	if (scan.found == 0 && !settings.json)
		puts("no agents found");
	detector_free(&settings.detector);
	process_table_free(&scan.process_table);
	return scan.shadows > 0;
}

static int add_watchlist(const struct command_option *option, const char *value, struct error *err)
{
	return detector_read_watchlist(&settings.detector, value, err);
}

static const struct command_option options[] = {
	{ "watchlist", "FILE", "lines of \"program PATTERN\" and \"host NAME[:PORT]\"; may repeat",
	  .set = add_watchlist },
	{ "no-lookup", NULL, "resolve no names, and so miss connections to them",
	  .flag = &settings.no_lookup },
	{ "json", NULL, "print one object a line", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_scan = {
	"scan",
	"",
	"Looks through your own processes for agents. One in a live run of yours is sanctioned;\n"
	"a known or listed one outside any sandbox is shadow; other suspects are unknown.",
	run_scan,
	.options = options,
	.notes = "Exit status: 0; 1 if there is a shadow agent; 125 if agentrun failed.",
};
