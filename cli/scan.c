/* agentrun scan */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/scan/detect.h"
#include "cli/scan/processes.h"
#include "evidence/result.h"

static const char help[] =
	"usage: agentrun scan [--watchlist FILE] [--no-lookup] [--json]\n\n"
	"Looks through your own processes for agents. One in a live run of yours is sanctioned;\n"
	"a known or listed one outside any sandbox is shadow; other suspects are unknown.\n\n"
	"      --watchlist FILE   lines of \"program PATTERN\" and \"host NAME[:PORT]\"; may repeat\n"
	"      --no-lookup        resolve no names, and so miss connections to them\n"
	"      --json             print one object a line\n\n"
	"Exit status: 0; 1 if there is a shadow agent; 125 if agentrun failed.\n";

struct scan {
	struct detector detector;
	struct process_table process_table;
	bool json, look_up, resolved;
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
		detector_resolve(&scan->detector, scan->look_up);
	scan->resolved |= n > 0;
	for (size_t i = 0; i < n; i++) {
		const struct watched_host *host = detector_match_peer(&scan->detector, &peers[i]);

		if (!host || strv_contains(&seen, host->name))
			continue;
		strv_push(&seen, host->name);
		add_evidence(evidence, host->listed ? "watched-host" : "model-api", host->name,
			     endpoint_format(&peers[i], text));
		listed |= host->listed;
	}
	return listed;
}

static void print_finding(const struct scan *scan, const json_t *finding)
{
	AUTO_BUF struct buf line = { 0 };
	const json_t *item;
	size_t i;

	if (scan->json) {
		(void)json_dumpf(finding, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		putchar('\n');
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
	program = detector_match_program(&scan->detector, &argv);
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

static int run_scan(struct scan *scan, int argc, char **argv)
{
	static const struct option options[] = {
		{ "watchlist", required_argument, NULL, 'w' },
		{ "no-lookup", no_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct error err;

	for (int opt; (opt = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (opt == 'h')
			return fputs(help, stdout) < 0;
		if (opt == '?' || opt == ':')
			return command_bad_option("scan", opt, argv);
		scan->json |= opt == 'j';
		scan->look_up &= opt != 'n';
		if (opt == 'w' && detector_read_watchlist(&scan->detector, optarg, &err) < 0) {
			say("%s", err.text);
			return STATUS_FAILED;
		}
	}
	if (optind < argc)
		return command_misuse("scan", "it takes no argument such as '%s'", argv[optind]);
	process_table_take(&scan->process_table);
	if (scan->process_table.n == 0) {
		say("cannot list the processes in /proc");
		return STATUS_FAILED;
	}
	for (size_t i = 0; i < scan->process_table.n; i++)
		examine(scan, &scan->process_table.v[i]);
	if (scan->found == 0 && !scan->json)
		puts("no agents found");
	return scan->shadows > 0;
}

int cmd_scan(int argc, char **argv)
{
	struct scan scan = { .look_up = true };
	int status = run_scan(&scan, argc, argv);

	detector_free(&scan.detector);
	process_table_free(&scan.process_table);
	return status;
}
