/* The values of `tool`, `resource`, `prompt` and `method`. */
#include <string.h>

#include "base/alloc.h"
#include "policy/decide/mcp.h"
#include "policy/keys/key.h"
#include "policy/parse/syntax.h"

#define BLANKS " \t"

static void rule_free(struct mcp_rule *rule)
{
	for (size_t i = 0; i < rule->n_conditions; i++) {
		free(rule->conditions[i].argument);
		free(rule->conditions[i].pattern);
	}
	free(rule->conditions);
	free(rule->pattern);
	free(rule->text);
}

/* Takes the next word, which double quotes let hold blanks. */
static int next_word(const char **text, const char *stop, char **out, struct error *err)
{
	const char *start = *text + strspn(*text, BLANKS), *end = start;

	if (*start == '"' || *start == '\'') {
		end = strchr(start + 1, *start);
		if (!end)
			return fail(err, EINVAL, "a quote is not closed");
		*out = xstrndup(start + 1, (size_t)(end++ - start - 1));
	} else {
		end += strcspn(start, stop);
		*out = xstrndup(start, (size_t)(end - start));
	}
	*text = end + strspn(end, BLANKS);
	return 0;
}

/* Without quotes, "a=1, b=2", "a==1" and the like are more likely mistakes than patterns. */
static bool needs_quotes(const char *pattern)
{
	return !*pattern || *pattern == '=' || strpbrk(pattern, BLANKS ",;") ||
	       syntax_is_quoted(pattern);
}

static int parse_condition(const char **text, struct mcp_rule *rule, struct error *err)
{
	AUTO_FREE char *argument = NULL, *pattern = NULL;
	int r = next_word(text, BLANKS "=", &argument, err);
	bool quoted;

	if (r < 0)
		return r;
	if (!*argument || strpbrk(argument, BLANKS "=!<>~\"'") || *(*text)++ != '=' || !**text)
		return fail(err, EINVAL,
			    "after the tool's name come conditions, such as path=/docs/**; "
			    "give each tool a line of its own");
	quoted = strchr("\"'", (*text)[strspn(*text, BLANKS)]);
	r = next_word(text, BLANKS, &pattern, err);
	if (r < 0)
		return r;
	if (!quoted && needs_quotes(pattern))
		return fail(err, EINVAL,
			    "write conditions as a=1 b=2; if \"%.80s\" is the pattern, put it in "
			    "straight quotes",
			    pattern);
	if (strchr(pattern, '"') && strchr(pattern, '\''))
		return fail(err, EINVAL, "a pattern cannot hold both kinds of quote");
	ARRAY_PUSH(rule->conditions, rule->n_conditions,
		   (struct mcp_condition){ take_ptr(argument), take_ptr(pattern) });
	return 0;
}

static int compare_conditions(const void *left, const void *right)
{
	const struct mcp_condition *a = left, *b = right;

	return strcmp(a->argument, b->argument) ?: strcmp(a->pattern, b->pattern);
}

static char *spell(const char *key, struct mcp_rule *rule)
{
	struct buf text = { 0 };

	if (rule->n_conditions)
		qsort(rule->conditions, rule->n_conditions, sizeof(*rule->conditions),
		      compare_conditions);
	buf_printf(&text, "%s = %s", key, rule->pattern);
	for (size_t i = 0; i < rule->n_conditions; i++) {
		const char *pattern = rule->conditions[i].pattern;
		const char *quote = !needs_quotes(pattern) && !strpbrk(pattern, "\"'") ? "" :
				    strchr(pattern, '"')			       ? "'" :
											 "\"";

		buf_printf(&text, " %s=%s%s%s", rule->conditions[i].argument, quote, pattern,
			   quote);
	}
	return buf_take(&text);
}

static int parse_rule(const struct value *v, void *field, struct error *err)
{
	struct mcp_rules *rules = field;
	struct mcp_rule rule = { 0 };
	const char *text = v->text;
	int r = next_word(&text, BLANKS, &rule.pattern, err);

	if (r == 0 && (!*rule.pattern || strpbrk(rule.pattern, BLANKS ",\"'")))
		r = fail(err, EINVAL, "\"%.80s\" is not a name; give each a line of its own",
			 rule.pattern);
	if (r == 0 && v->key->type == &type_mcp_tools && strchr(rule.pattern, '='))
		r = fail(err, EINVAL, "the tool's name comes before its conditions");
	if (r == 0 && *text && v->key->type != &type_mcp_tools)
		r = fail(err, EINVAL, "only a tool takes conditions; put commas between names");
	if (r == 0 && v->key->type != &type_mcp_tools)
		r = syntax_check_word(rule.pattern, err);
	while (r == 0 && *text)
		r = parse_condition(&text, &rule, err);
	if (r < 0) {
		rule_free(&rule);
		return r;
	}
	rule.text = spell(v->key->name, &rule);
	ARRAY_PUSH(rules->v, rules->n, rule);
	return 0;
}

static void canonical_rules(const struct key *key, const void *field, struct strv *out)
{
	const struct mcp_rules *rules = field;

	for (size_t i = 0; i < rules->n; i++)
		strv_push(out, key_value_in(key, rules->v[i].text));
}

static void format_rules(const struct key *key, const void *field, struct strv *out)
{
	AUTO_STRV struct strv texts = { 0 };

	canonical_rules(key, field, &texts);
	type_format_strv(key, &texts, out);
}

static void clear_rules(void *field)
{
	struct mcp_rules *rules = field;

	for (size_t i = 0; i < rules->n; i++)
		rule_free(&rules->v[i]);
	free(rules->v);
	*rules = (struct mcp_rules){ 0 };
}

const struct key_type type_mcp_tools = {
	.adds = true,
	.free_text = true,
	.parse = parse_rule,
	.format = format_rules,
	.canonical = canonical_rules,
	.clear = clear_rules,
};

const struct key_type type_mcp_patterns = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_rule,
	.format = format_rules,
	.canonical = canonical_rules,
	.clear = clear_rules,
};
