/* agentrun verify: checks runs against their signatures. */
#include "evidence/verify.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/policy.h"
#include "evidence/locate.h"
#include "evidence/result.h"

static const char usage[] =
	"usage: agentrun verify [RUN|DIRECTORY...] [--key KEY|FILE] [--json]\n"
	"       agentrun verify --public-key [--json]\n"
	"\n"
	"Checks that a run's record, result and policy are as they were signed. Exits with 0 if\n"
	"every run is verified, and 1 if one is edited, reordered, shortened, swapped, unsigned,\n"
	"untrusted, crashed or live. The default RUN is 'last'.\n"
	"\n"
	"      --key KEY|FILE   trust this public key, not the state directory's; may repeat\n"
	"      --public-key     print the state directory's public keys, for --key elsewhere\n"
	"      --json           print one JSON object for each run\n";

static int print_keys(bool json, struct error *err)
{
	AUTO_STRV struct strv keys = { 0 };
	int r = trust_own_keys(&keys, true, err);

	if (r == 0 && json)
		policy_print_json(json_pack("{so}", "keys", json_from_argv(keys.v)));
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
	policy_print_json(json_pack("{sb ss ss ss sI ss?}", "ok",
				    v->integrity == INTEGRITY_VERIFIED, "run", run->id, "verdict",
				    verdict, "message", why, "events", (json_int_t)v->events, "key",
				    *v->key ? v->key : NULL));
}

static int verify_one(const char *what, const struct strv *keys, bool json)
{
	struct run run = RUN_INIT;
	struct verification v = { 0 };
	struct error err;
	int r = run_locate(&run, what, &err);

	r = r ?: verify_run(&run, &(struct verify_request){ .keys = keys }, &v, &err);
	if (r == 0)
		print_verdict(&run, &v, json);
	else
		say("%s", err.text);
	run_close(&run);
	return r < 0 ? STATUS_FAILED : v.integrity != INTEGRITY_VERIFIED;
}

int cmd_verify(int argc, char **argv)
{
	static const struct option options[] = {
		{ "key", required_argument, NULL, 'k' },
		{ "public-key", no_argument, NULL, 'P' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	AUTO_STRV struct strv keys = { 0 };
	bool json = false, show_keys = false;
	struct error err;
	int r = 0, status = 0;

	for (int opt; r == 0 && (opt = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (opt == 'h') {
			(void)fputs(usage, stdout);
			return 0;
		}
		if (opt == '?' || opt == ':')
			return command_bad_option("verify", opt, argv);
		if (opt == 'k')
			r = trust_key(&keys, optarg, &err);
		json |= opt == 'j';
		show_keys |= opt == 'P';
	}
	if (r == 0 && show_keys && (optind < argc || keys.n))
		return command_misuse("verify", "--public-key takes no run and no --key");
	if (r == 0 && keys.n == 0)
		r = show_keys ? print_keys(json, &err) : trust_own_keys(&keys, false, &err);
	if (r < 0) {
		say("%s", err.text);
		return STATUS_FAILED;
	}
	if (optind == argc && !show_keys)
		return verify_one("last", &keys, json);
	for (int i = optind; i < argc; i++) {
		r = verify_one(argv[i], &keys, json);
		status = MAX(status, r);
	}
	return status;
}
