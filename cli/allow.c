/* agentrun allow, publish and extend: decisions about a run that is under way. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/status/words.h"
#include "evidence/event.h"
#include "policy/keys/publish.h"
#include "policy/parse/quantity.h"
#include "protocol/ask.h"

static struct {
	bool save, once, refuse, json;
} settings;

/* Takes the request. With --json it prints the answer, and leaves none. */
static int ask(const char *run, json_t *request, json_t **answer, struct error *err)
{
	AUTO_JSON json_t *owned = request;
	AUTO_REMOTE struct agentrun_sandbox *sandbox = NULL;
	int r = remote_open(run, &sandbox, err) ?:
			sandbox_ask(sandbox, take_ptr(owned), -1, -1, answer, err);

	if (r == 0 && settings.json) {
		json_object_set_new(*answer, "run", json_string(sandbox->id));
		command_print_json_line(take_ptr(*answer));
	}
	return r;
}

/* "allow = host" opens only 80 and 443, so it may leave the agent's own question open. */
static void name_open_questions(const char *run, char **hosts)
{
	AUTO_JSON json_t *pending = NULL;
	const json_t *question;
	struct error ignored;
	size_t i;

	if (ask(run, json_pack("{ss}", "request", "pending"), &pending, &ignored) < 0)
		return;
	json_array_foreach(json_object_get(pending, "questions"), i, question)
		for (char **host = hosts; *host; host++)
			if (*(text_after_nocase(answer_text(question, "target"), *host) ?: "") ==
			    ':')
				say("the agent still asks for %s: give that port too",
				    answer_text(question, "target"));
}

static int allow(struct invocation *call, struct error *err)
{
	const enum answer given = settings.save	  ? ANSWER_PROJECT :
				  settings.once	  ? ANSWER_ONCE :
				  settings.refuse ? ANSWER_NO :
						    ANSWER_RUN;
	AUTO_JSON json_t *answer = NULL;
	const json_t *destination;
	size_t i;
	int r;

	if (settings.save + settings.once + settings.refuse > 1)
		return command_misuse(err, "choose one of --once, --save and --refuse");
	r = ask(call->operands[0],
		json_pack("{ss ss so}", "request", "allow", "answer", answer_forms[given].name,
			  "destinations", json_from_argv(call->operands + 1)),
		&answer, err);
	if (r < 0 || !answer)
		return r;
	json_array_foreach(json_object_get(answer, "destinations"), i, destination)
		command_print("%s: %s", json_string_value(destination), answer_forms[given].done);
	if (settings.save)
		command_print("saved in %s", answer_text(answer, "saved"));
	name_open_questions(call->operands[0], call->operands + 1);
	return 0;
}

/* [[ADDRESS:]HOSTPORT:]PORT, as a request. The policy's own reader takes it apart. */
static int read_ports(const char *text, json_t **request, struct error *err)
{
	const char *colon = strrchr(text, ':');
	AUTO_FREE char *rule =
		colon ? xasprintf("%.*s -> %s", (int)(colon - text), text, colon + 1) :
			xasprintf("0 -> %s", text);
	struct publications list = { 0 };
	char address[ADDR_TEXT_MAX];

	if (type_publish.parse(&(struct value){ .text = rule }, &list, err) < 0)
		return command_misuse(
			err, "\"%.80s\" is not [HOSTPORT:]PORT, such as 3000 or 8080:80", text);
	*request = json_pack("{ss si ss so*}", "request", "publish", "port", list.v->port,
			     "address", addr_format(&list.v->host.addr, address), "host_port",
			     colon ? json_integer(list.v->host.port) : NULL);
	type_publish.clear(&list);
	return 0;
}

static int publish(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	json_t *request = NULL;
	int r = read_ports(call->operands[1], &request, err) ?:
			ask(call->operands[0], request, &answer, err);

	if (r == 0 && answer)
		command_print("port %d is published on %s", answer_number(answer, "port"),
			      answer_text(answer, "address"));
	return r;
}

static int extend(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	char left[WORDS_MAX];
	uint64_t ms;
	int r = quantity_parse_duration(call->operands[1], &ms, err);

	r = r	  ?:
		    ask(call->operands[0],
			json_pack("{ss sI}", "request", "extend", "ms", (json_int_t)ms), &answer,
			err);
	if (r == 0 && answer)
		command_print("%s left", words_duration(event_number(answer, "left_ms"), left));
	return r;
}

static const struct command_option options[] = {
	{ "once", NULL, "only the connections that wait now, or else the next one", .only = "allow",
	  .flag = &settings.once },
	{ "save", NULL, "also in later runs of this workspace that have network.ask",
	  .only = "allow", .flag = &settings.save },
	{ "refuse", NULL, "answer no, and do not be asked again in this run", .only = "allow",
	  .flag = &settings.refuse },
	{ "json", NULL, "print the answer as JSON", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_allow = {
	"allow",
	"RUN DEST...",
	"Lets a live run reach DEST, which is written as for --allow, until it ends. The run must\n"
	"have network.ask or network.widen. Connections that wait for an answer go ahead.",
	allow,
	.operands = { 2, MANY },
	.takes = "a run and a destination, such as: last example.com",
	.options = options,
};

const struct command cmd_publish = {
	"publish",
	"RUN [HOSTPORT:]PORT",
	"Leads a port of the host's loopback to PORT in a live run, also to a server that listens\n"
	"only on localhost. The host's port has the same number if that is free; 0 takes any.\n"
	"ADDRESS:HOSTPORT:PORT listens on another address.",
	publish,
	.operands = { 2, 2 },
	.takes = "a run and a port, such as: last 3000",
	.options = options,
};

const struct command cmd_extend = {
	"extend",
	"RUN DURATION",
	"Adds time, such as 30m or 2h, to a live run's deadline.",
	extend,
	.operands = { 2, 2 },
	.takes = "a run and a duration, such as: last 30m",
	.options = options,
};
