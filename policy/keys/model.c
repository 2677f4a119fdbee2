/* The types of the keys that only a model service has. */
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "policy/decide/model.h"
#include "policy/keys/key.h"
#include "policy/parse/syntax.h"

#define ADMIT_NAME_MAX 63

const char *const model_violations[] = { "reject", "strip", NULL };

static int parse_name(const struct value *v, void *field, struct error *err)
{
	if (strpbrk(v->text, " \t"))
		return fail(err, EINVAL, "\"%.80s\" has a space; put commas between models",
			    v->text);
	return syntax_check_word(v->text, err) ?: type_parse_unique(v, field, err);
}

static int parse_hosted(const struct value *v, void *field, struct error *err)
{
	if (strcasecmp(v->text, HOSTED_MEDIA) == 0)
		return type_parse_unique(&(struct value){ .text = HOSTED_MEDIA }, field, err);
	if (strcasecmp(v->text, HOSTED_WEB) == 0)
		return type_parse_unique(&(struct value){ .text = HOSTED_WEB }, field, err);
	return fail(err, EINVAL, "\"%.80s\" is not " HOSTED_MEDIA " or " HOSTED_WEB, v->text);
}

static bool has_only(const char *text, const char *marks)
{
	for (const char *c = text; *c; c++)
		if (!ascii_is_alnum(*c) && !strchr(marks, *c))
			return false;
	return *text;
}

bool model_is_admit_name(const char *name)
{
	return strlen(name) <= ADMIT_NAME_MAX && has_only(name, "_-");
}

static int parse_admit(const struct value *v, void *field, struct error *err)
{
	const char *mark = strpbrk(v->text, ".:");

	if (!has_only(v->text, "_-.:") || mark == v->text ||
	    !model_is_admit_name(mark ? mark + 1 : v->text))
		return fail(err, EINVAL,
			    "expected KEY, PLACE.KEY or PLACE:TYPE, as a refusal spells it");
	return type_parse_unique(v, field, err);
}

#define WORDS(parser)                                                                              \
	{                                                                                          \
		.split = SPLIT_WORDS, .adds = true, .parse = (parser), .format = type_format_strv, \
		.clear = type_clear_strv                                                           \
	}

const struct key_type type_model_names = WORDS(parse_name);
const struct key_type type_model_hosted = WORDS(parse_hosted);
const struct key_type type_model_admit = WORDS(parse_admit);

/* A service starts zeroed, so zero stands for "none". */
static int parse_tokens(const struct value *v, void *field, struct error *err)
{
	uint64_t count = 0;
	int r = type_count.parse(v, &count, err);

	if (r == 0 && count == 0)
		return fail(err, EINVAL, "zero would allow no call; for no budget, write none");
	*(uint64_t *)field = count == LIMIT_NONE ? 0 : count;
	return r;
}

static void format_tokens(const struct key *key, const void *field, struct strv *out)
{
	if (*(const uint64_t *)field)
		type_count.format(key, field, out);
}

const struct key_type type_model_tokens = { .parse = parse_tokens, .format = format_tokens };
