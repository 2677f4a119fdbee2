/* agentrun keys: the public halves of the long-lived keys, and their rotation. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "evidence/identity.h"
#include "evidence/result.h"
#include "evidence/signature.h"
#include "evidence/timestamp.h"

#define CLAIMS_MAX 32768

static const char usage[] =
	"usage: agentrun keys [--json]           list the public keys\n"
	"       agentrun keys --jwks | --spiffe  print what a destination needs to verify tokens\n"
	"       agentrun keys rotate [PURPOSE]   put a new key in use; the old one stays listed\n"
	"       agentrun keys prune [PURPOSE]    delete the retired keys\n"
	"       agentrun keys sign               make a token of the JSON claims on standard input\n\n"
	"PURPOSE is identity (the default), which signs tokens, or record, which signs records.\n"
	"--spiffe prints the same keys as --jwks, as a SPIFFE trust bundle.\n";

enum form { FORM_TABLE = 't', FORM_JSON = 'j', FORM_JWKS = 'w', FORM_SPIFFE = 's' };

/* The first is made now if there is none, so that a destination can be set up before any run. */
static int load_keys(const struct state *state, const char *purpose, struct stored_key **keys,
		     size_t *count, struct error *err)
{
	struct stored_key current;
	int r = keys_current(state, purpose, &current, err);

	explicit_bzero(&current, sizeof(current));
	return r ?: keys_list(state, purpose, keys, count, err);
}

static int describe(const struct stored_key *key, const char *purpose, bool in_use, enum form form,
		    json_t **out, struct error *err)
{
	char id[PUBLIC_KEY_SIZE], created[TIMESTAMP_SIZE];
	AUTO_JSON json_t *jwk = NULL;
	int r = 0;

	if (strcmp(purpose, KEY_IDENTITY) == 0)
		r = identity_public_key(key, &jwk, err);
	else
		public_key_of(key, id);
	if (r < 0)
		return r;
	if (form == FORM_JWKS || form == FORM_SPIFFE) {
		json_object_set_new(jwk, "use",
				    json_string(form == FORM_JWKS ? "sig" : "jwt-svid"));
		*out = json_incref(jwk);
		return 0;
	}
	*out = json_pack("{ss ss ss sb}", "purpose", purpose, "id",
			 jwk ? json_get_text(jwk, "kid", "") : id, "created",
			 timestamp_format((struct timespec){ .tv_sec = key->created }, created),
			 "in_use", in_use);
	return 0;
}

static int add_keys(json_t *list, const struct state *state, const char *purpose, enum form form,
		    struct error *err)
{
	struct stored_key *keys = NULL;
	size_t count = 0;
	int r = load_keys(state, purpose, &keys, &count, err);

	for (size_t i = 0; r == 0 && i < count; i++) {
		json_t *entry = NULL;

		r = describe(&keys[i], purpose, i == 0, form, &entry, err);
		json_array_append_new(list, entry);
	}
	keys_free(keys, count);
	return r;
}

static int print_keys(const struct state *state, enum form form, struct error *err)
{
	AUTO_JSON json_t *all = json_pack("{s[]}", "keys");
	json_t *list = json_object_get(all, "keys"), *key;
	int r = add_keys(list, state, KEY_IDENTITY, form, err);
	size_t i;

	if (r == 0 && (form == FORM_TABLE || form == FORM_JSON))
		r = add_keys(list, state, KEY_RECORD, form, err);
	if (r < 0)
		return r;
	if (form != FORM_TABLE) {
		json_dumpf(all, stdout, JSON_INDENT(2));
		putchar('\n');
		return 0;
	}
	printf("%-9s %-8s %-11s %s\n", "PURPOSE", "STATE", "CREATED", "ID");
	json_array_foreach(list, i, key)
		printf("%-9s %-8s %-11.10s %s\n", json_get_text(key, "purpose", ""),
		       json_is_true(json_object_get(key, "in_use")) ? "in use" : "retired",
		       json_get_text(key, "created", ""), json_get_text(key, "id", ""));
	return 0;
}

static int sign(const struct state *state, const char *purpose, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *claims = NULL;
	AUTO_FREE char *token = NULL;
	struct stored_key key;
	int r;

	if (read_all(STDIN_FILENO, CLAIMS_MAX, &text) < 0)
		return fail_errno(err, "cannot read the claims");
	claims = json_loadb(buf_str(&text), text.len, JSON_REJECT_DUPLICATES, NULL);
	if (!json_is_object(claims))
		return fail(err, EINVAL, "standard input must hold the claims, as one JSON object");
	r = keys_current(state, purpose, &key, err) ?: identity_sign(&key, claims, &token, err);
	explicit_bzero(&key, sizeof(key));
	if (r == 0)
		puts(token);
	return r;
}

static const struct action {
	const char *name;
	int (*act)(const struct state *state, const char *purpose, struct error *err);
	bool changes_keys; /* and so takes a purpose, and lists them afterwards */
} actions[] = {
	{ "rotate", keys_rotate, true },
	{ "prune", keys_prune, true },
	{ "sign", sign, false },
	{ 0 },
};

static int run(const struct action *action, const char *purpose, enum form form)
{
	struct state state = STATE_INIT;
	struct error err;
	int r = state_open(&state, true, &err);

	if (r == 0 && action)
		r = action->act(&state, purpose, &err);
	if (r == 0 && (!action || action->changes_keys))
		r = print_keys(&state, form, &err);
	state_close(&state);
	if (r < 0)
		say("%s", err.text);
	return r < 0 ? STATUS_FAILED : 0;
}

int cmd_keys(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, FORM_JSON },
		{ "jwks", no_argument, NULL, FORM_JWKS },
		{ "spiffe", no_argument, NULL, FORM_SPIFFE },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const struct action *action = actions;
	const char *purpose = KEY_IDENTITY;
	enum form form = FORM_TABLE;

	for (int opt; (opt = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (opt == 'h') {
			(void)fputs(usage, stdout);
			return 0;
		}
		if (opt == '?')
			return command_bad_option("keys", opt, argv);
		if (opt != FORM_JSON || form == FORM_TABLE)
			form = (enum form)opt;
	}
	if (optind == argc)
		return run(NULL, purpose, form);
	while (action->name && strcmp(action->name, argv[optind]) != 0)
		action++;
	if (!action->name)
		return command_misuse("keys", "'%s' is not rotate, prune or sign", argv[optind]);
	if (++optind < argc && action->changes_keys)
		purpose = argv[optind++];
	if (strcmp(purpose, KEY_IDENTITY) != 0 && strcmp(purpose, KEY_RECORD) != 0)
		return command_misuse("keys", "'%s' is not identity or record", purpose);
	if (optind < argc)
		return command_misuse("keys", "'%s' is one argument too many", argv[optind]);
	return run(action, purpose, form);
}
