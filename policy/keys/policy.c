#include <string.h>

#include "base/alloc.h"
#include "base/lines.h"
#include "base/text.h"
#include "policy/keys/key.h"
#include "policy/parse/load.h"

#define FIELD(name) offsetof(struct policy, name)

/* Cuts " if env:VARIABLE" off `text`, and returns VARIABLE; or NULL. */
static const char *cut_condition(char *text)
{
	for (char *word = text; (word = strstr(word, "if")); word++) {
		const char *rest = blanks_skip(word + strlen("if"));
		const char *variable = text_after(rest, "env:");

		if (variable && blank_precedes(text, word) && blank_precedes(text, rest)) {
			*word = '\0';
			(void)blanks_trim(text);
			return variable;
		}
	}
	return NULL;
}

/* "NAME if env:VARIABLE" applies only when the caller's variable is set and not empty. */
static int parse_extends(const struct value *v, void *field, struct error *err)
{
	AUTO_FREE char *name = xstrdup(v->text);
	const char *variable = cut_condition(name);

	/* No variable has such a name, so the policy would never apply. */
	if (variable && (!*variable || blank_len(variable) || strpbrk(variable, " \t=$!&|{}\"'")))
		return fail(err, EINVAL,
			    "\"%.80s\" is not the name of a variable; write NAME if env:VARIABLE",
			    variable);
	if (variable && !*(getenv(variable) ?: ""))
		return 0;
	return load_policy(name, v->source, err);
}

/* It has no field: the other policy's keys are applied on the spot. */
static const struct key_type type_extends = {
	.verbatim = "",
	.split = SPLIT_PATHS,
	.adds = true,
	.parse = parse_extends,
};

static int parse_trust_domain(const struct value *v, void *field, struct error *err)
{
	size_t len = strspn(v->text, "abcdefghijklmnopqrstuvwxyz0123456789.-_");

	if (v->text[len] || len > UINT8_MAX)
		return fail(err, EINVAL,
			    "expected a name in lower case, such as agents.example.com");
	return type_text.parse(v, field, err);
}

static const struct key_type type_trust_domain = {
	.parse = parse_trust_domain,
	.format = type_format_text,
	.clear = type_clear_text,
};

static const struct key_type type_patterns = {
	.verbatim = "",
	.split = SPLIT_PATHS,
	.adds = true,
	.parse = type_parse_unique,
	.format = type_format_strv,
	.clear = type_clear_strv,
};

static const char *const inference_places[] = { "auto", "external", NULL };

static const struct key keys[] = {
	{ "extends", &type_extends, 0, KEY_FIRST, NULL },
	{ "name", &type_text, FIELD(name), KEY_MAY_BE_EMPTY, NULL },
	{ "owner", &type_text, FIELD(owner), KEY_MAY_BE_EMPTY, NULL },
	{ "trust_domain", &type_trust_domain, FIELD(trust_domain), KEY_MAY_BE_EMPTY, NULL },
	{ "expect", &type_choice, FIELD(attest.expect), 0, boundary_classes },
	{ "inference", &type_choice, FIELD(attest.inference), 0, inference_places },
	{ "harmless", &type_patterns, FIELD(attest.harmless), 0, NULL },
	{ 0 },
};

const struct section section_policy = {
	.name = "policy",
	.keys = keys,
};
