/* agentrun quarantine and agentrun release */
#include <getopt.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "evidence/result.h"

static const char help[] =
	"usage: agentrun quarantine RUN... [--reason TEXT] [--json]\n"
	"       agentrun release RUN... [--json]\n\n"
	"Quarantine stops every process of a run, cuts its connections and halts its timers. Its\n"
	"memory and files stay as they are. Release lets it go on; agentrun stop ends it.\n\n"
	"      --reason TEXT   goes into the record\n"
	"      --json          print one object for each run\n";

static int ask(const char *what, json_t *request, bool json, struct error *err)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	AUTO_JSON json_t *answer = NULL;
	int r = remote_open(what, &sandbox, err);

	r = r ?: sandbox_ask(sandbox, json_incref(request), -1, -1, &answer, err);
	if (r == 0 && json) {
		json_object_set_new(answer, "run", json_string(sandbox->id));
		(void)json_dumpf(answer, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		putchar('\n');
	}
	return r;
}

/* Each command has its request's name. */
int cmd_quarantine(int argc, char **argv)
{
	static const struct option options[] = {
		{ "reason", required_argument, NULL, 'r' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	AUTO_JSON json_t *request = json_pack("{ss}", "request", argv[0]);
	struct error err;
	bool json = false;
	int status = 0;

	for (int opt; (opt = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (opt == 'h')
			return fputs(help, stdout) < 0;
		if (opt == 'j')
			json = true;
		else if (opt == 'r')
			json_object_set_new(request, "message", json_from_text(optarg));
		else
			return command_bad_option(argv[0], opt, argv);
	}
	if (optind == argc)
		return command_misuse(argv[0], "it needs a run");
	for (int i = optind; i < argc; i++) {
		if (ask(argv[i], request, json, &err) < 0) {
			say("%s", err.text);
			status = STATUS_FAILED;
		}
	}
	return status;
}

int cmd_release(int argc, char **argv)
{
	return cmd_quarantine(argc, argv);
}
