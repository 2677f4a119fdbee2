/* agentrun status */
#include "cli/command.h"
#include "cli/output.h"
#include "cli/status/layout.h"
#include "cli/status/live.h"

#define ROWS_SHOWN 20

static struct {
	bool json, once;
} settings;

static bool has_terminal(void)
{
	return isatty(STDOUT_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static void print(const struct overview *o)
{
	AUTO_STRV struct strv lines = { 0 };

	layout_heading(o, &lines);
	layout_questions(o, ROWS_SHOWN, &lines);
	layout_lists(o, ROWS_SHOWN, &lines);
	for (size_t i = 0; i < lines.n; i++)
		command_print("%s", lines.v[i]);
}

static int status(struct invocation *call, struct error *err)
{
	struct run run = RUN_INIT;
	struct overview o = { .run = &run };
	int r = run_find(&run, &call->state, call->operands[0] ?: "last", err) ?:
			overview_update(&o, err);

	if (r == 0 && o.live && !settings.json && !settings.once && has_terminal())
		r = live_watch(&o, err);
	if (r == 0 && settings.json)
		command_print_json_line(json_incref(o.facts));
	else if (r == 0)
		print(&o);
	overview_free(&o);
	run_close(&run);
	return r;
}

static const struct command_option options[] = {
	{ "once", NULL, "print it once, as when the output is no terminal",
	  .flag = &settings.once },
	{ "json", NULL, "print it once, as one object", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_status = {
	"status",
	"[RUN]",
	"Shows a run's time, requests, denials, tokens and changed files, and what it asks for. On\n"
	"a terminal the view is live, and takes your answers. RUN is 'last' by default.",
	status,
	.operands = { 0, 1 },
	.takes = "one run",
	.options = options,
	.state = STATE_EXISTING,
};
