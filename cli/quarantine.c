/* agentrun quarantine and agentrun release */
#include "base/json.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/remote.h"

static struct {
	const char *reason;
	bool json;
} settings;

static int ask(const char *what, const char *request, struct error *err)
{
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	AUTO_JSON json_t *answer = NULL;
	int r = remote_open(what, &sandbox, err);

	if (r < 0)
		return r;
	r = sandbox_ask(sandbox,
			json_pack("{ss so*}", "request", request, "message",
				  settings.reason ? json_from_text(settings.reason) : NULL),
			-1, -1, &answer, err);
	if (r == 0 && settings.json) {
		json_object_set_new(answer, "run", json_string(sandbox->id));
		command_print_json_line(take_ptr(answer));
	}
	return r;
}

static int ask_each(char **runs, const char *request, struct error *err)
{
	int status = 0;

	for (; *runs; runs++)
		status |= command_status(ask(*runs, request, err), err);
	return status;
}

static int quarantine(struct invocation *call, struct error *err)
{
	return ask_each(call->operands, "quarantine", err);
}

static int release(struct invocation *call, struct error *err)
{
	return ask_each(call->operands, "release", err);
}

static const struct command_option options[] = {
	{ "reason", "TEXT", "goes into the record", .text = &settings.reason },
	{ "json", NULL, "print one object for each run", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_quarantine = {
	"quarantine",
	"RUN...",
	"Stops every process of a run, cuts its connections and halts its timers. Its memory and\n"
	"files stay as they are. agentrun release lets it go on; agentrun stop ends it.",
	quarantine,
	.operands = { 1, MANY },
	.takes = "one run or more",
	.options = options,
};

const struct command cmd_release = {
	"release",
	"RUN...",
	"Lets a run in quarantine go on.",
	release,
	.operands = { 1, MANY },
	.takes = "one run or more",
	.options = options,
};
