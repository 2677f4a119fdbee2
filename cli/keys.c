/* agentrun keys: the public halves of the long-lived keys, and their rotation. */
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "evidence/keys.h"
#include "evidence/signature.h"
#include "evidence/timestamp.h"

#define CLAIMS_MAX 32768

static enum { FORM_TABLE, FORM_JSON, FORM_JWKS, FORM_SPIFFE } form;

/* The first is made now if there is none, so that a destination can be set up before any run. */
static int load_keys(const struct state *state, const char *purpose, struct stored_key **keys,
		     size_t *count, struct error *err)
{
	struct stored_key current;
	int r = keys_current(state, purpose, &current, err);

	explicit_bzero(&current, sizeof(current));
	return r ?: keys_list(state, purpose, keys, count, err);
}

static int describe(const struct stored_key *key, const char *purpose, bool in_use, json_t **out,
		    struct error *err)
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

static int add_keys(json_t *list, const struct state *state, const char *purpose, struct error *err)
{
	struct stored_key *keys = NULL;
	size_t count = 0;
	int r = load_keys(state, purpose, &keys, &count, err);

	for (size_t i = 0; r == 0 && i < count; i++) {
		json_t *entry = NULL;

		r = describe(&keys[i], purpose, i == 0, &entry, err);
		json_array_append_new(list, entry);
	}
	keys_free(keys, count);
	return r;
}

static int print_keys(const struct state *state, struct error *err)
{
	AUTO_JSON json_t *all = json_pack("{s[]}", "keys");
	json_t *list = json_object_get(all, "keys"), *key;
	int r = add_keys(list, state, KEY_IDENTITY, err);
	size_t i;

	if (r == 0 && (form == FORM_TABLE || form == FORM_JSON))
		r = add_keys(list, state, KEY_RECORD, err);
	if (r < 0)
		return r;
	if (form != FORM_TABLE) {
		command_print_json(all);
		return 0;
	}
	printf("%-9s %-8s %-11s %s\n", "PURPOSE", "STATE", "CREATED", "ID");
	json_array_foreach(list, i, key)
		printf("%-9s %-8s %-11.10s %s\n", json_get_text(key, "purpose", ""),
		       json_is_true(json_object_get(key, "in_use")) ? "in use" : "retired",
		       json_get_text(key, "created", ""), json_get_text(key, "id", ""));
	return 0;
}

static int sign(struct invocation *call, struct error *err)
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
	r = keys_current(&call->state, KEY_IDENTITY, &key, err) ?:
		    identity_sign(&key, claims, &token, err);
	explicit_bzero(&key, sizeof(key));
	if (r == 0)
		puts(token);
	return r;
}

static int change_keys(struct invocation *call,
		       int (*change)(const struct state *, const char *, struct error *),
		       struct error *err)
{
	const char *purpose = call->operands[0] ?: KEY_IDENTITY;

	if (strcmp(purpose, KEY_IDENTITY) != 0 && strcmp(purpose, KEY_RECORD) != 0)
		return command_misuse(err, "'%s' is not identity or record", purpose);
	return change(&call->state, purpose, err) ?: print_keys(&call->state, err);
}

static int rotate(struct invocation *call, struct error *err)
{
	return change_keys(call, keys_rotate, err);
}

static int prune(struct invocation *call, struct error *err)
{
	return change_keys(call, keys_prune, err);
}

static int run(struct invocation *call, struct error *err)
{
	if (call->subcommand && call->subcommand->run == sign && form != FORM_TABLE)
		say("warning: keys sign prints a token, so --json, --jwks and --spiffe have no effect");
	return call->subcommand ? call->subcommand->run(call, err) : print_keys(&call->state, err);
}

/* The other two forms are JSON already, so --json does not replace them. */
static int set_form(const struct command_option *option, const char *value, struct error *err)
{
	bool jwks = strcmp(option->name, "jwks") == 0, json = strcmp(option->name, "json") == 0;

	if (!json && form == (jwks ? FORM_SPIFFE : FORM_JWKS))
		return command_misuse(err, "give one of --jwks and --spiffe");
	if (!json)
		form = jwks ? FORM_JWKS : FORM_SPIFFE;
	else if (form == FORM_TABLE)
		form = FORM_JSON;
	return 0;
}

static const struct command subcommands[] = {
	{ "rotate", "[PURPOSE]", "put a new key in use; the old one stays listed", rotate,
	  .operands = { 0, 1 } },
	{ "prune", "[PURPOSE]", "delete the retired keys", prune, .operands = { 0, 1 } },
	{ "sign", "", "make a token of the JSON claims on standard input", sign,
	  .operands = { 0, 0 } },
	{ 0 },
};

static const struct command_option options[] = {
	{ "json", NULL, "print the list as JSON", .set = set_form },
	{ "jwks", NULL, "print what a destination needs to verify tokens", .set = set_form },
	{ "spiffe", NULL, "print the same keys as --jwks, as a SPIFFE trust bundle",
	  .set = set_form },
	{ 0 },
};

const struct command cmd_keys = {
	"keys",
	"[COMMAND]",
	"With no COMMAND, lists the public keys. PURPOSE is identity (the default), which signs\n"
	"tokens, or record, which signs records.",
	run,
	.options = options,
	.subcommands = subcommands,
	.state = STATE_CREATED,
	.subcommand_optional = true,
};
