/* agentrun verify: checks runs against their signatures. */
#include "evidence/signature.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"

static struct {
	struct strv keys;
	bool public_key, json;
} settings;

static int print_keys(bool json, struct error *err)
{
	AUTO_STRV struct strv keys = { 0 };
	int r = trust_own_keys(&keys, true, err);

	if (r == 0 && json)
		command_print_json_line(json_pack("{so}", "keys", json_from_argv(keys.v)));
	for (size_t i = 0; r == 0 && !json && i < keys.n; i++)
		puts(keys.v[i]);
	return r;
}

static void print_verdict(const struct run *run, const struct verification *v, bool json)
{
	const char *verdict = integrity_name(v->integrity);
	AUTO_FREE char *why = text_escape(v->why.text, strlen(v->why.text));

	if (!json) {
		printf("%s %s: %s\n", run->id, verdict, why);
		return;
	}
	command_print_json_line(json_pack("{sb ss ss ss sI ss?}", "ok",
					  v->integrity == INTEGRITY_VERIFIED, "run", run->id,
					  "verdict", verdict, "message", why, "events",
					  (json_int_t)v->events, "key", *v->key ? v->key : NULL));
}

static int verify_one(const char *what, struct error *err)
{
	struct run run = RUN_INIT;
	struct verification v = { 0 };
	int r = run_locate(&run, what, err);

	r = r ?: verify_run(&run, &(struct verify_request){ .keys = &settings.keys }, &v, err);
	if (r == 0)
		print_verdict(&run, &v, settings.json);
	run_close(&run);
	return r ?: v.integrity != INTEGRITY_VERIFIED;
}

static int verify(struct invocation *call, struct error *err)
{
	int r, status = 0;

	if (settings.public_key && (call->n_operands || settings.keys.n))
		return command_misuse(err, "--public-key takes no run and no --key");
	if (settings.public_key)
		return print_keys(settings.json, err);
	r = settings.keys.n ? 0 : trust_own_keys(&settings.keys, false, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < MAX(call->n_operands, 1); i++) {
		r = command_status(verify_one(call->operands[i] ?: "last", err), err);
		status = MAX(status, r);
	}
	return status;
}

static int add_key(const struct command_option *option, const char *value, struct error *err)
{
	return trust_key(&settings.keys, value, err);
}

static const struct command_option options[] = {
	{ "key", "KEY|FILE", "trust this public key, not the state directory's; may repeat",
	  .set = add_key },
	{ "public-key", NULL, "only print the state directory's public keys, for --key elsewhere",
	  .flag = &settings.public_key },
	{ "json", NULL, "print one JSON object for each run", .flag = &settings.json },
	{ 0 },
};

const struct command cmd_verify = {
	"verify",
	"[RUN|DIRECTORY...]",
	"Checks that a run's record, result and policy are as they were signed. Exits with 0 if\n"
	"every run is verified, and 1 if one is edited, reordered, shortened, swapped, unsigned,\n"
	"untrusted, crashed or live. The default RUN is 'last'.",
	verify,
	.operands = { 0, MANY },
	.options = options,
};
