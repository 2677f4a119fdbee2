/*
 *	condition = test { "and" test }
 *	test      = argument [ "&" value ] ( ( "==" | "!=" ) value { "," value } | "<" value )
 *	argument  = "arg0" ... "arg5" [ ":64" ]
 *	value     = term { "|" term }
 *
 * The kernel drops the upper half of an int argument after the filter has seen it. So a test looks
 * at the lower 32 bits unless it asks for all 64, and junk above them cannot dodge a denial.
 */
#include "seccomp/rules.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

static const char word_chars[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

struct test {
	int arg;
	uint64_t mask;
};

static void skip_blanks(const char **text)
{
	*text += strspn(*text, " \t");
}

static bool take(const char **text, const char *token)
{
	skip_blanks(text);
	if (strncmp(*text, token, strlen(token)) != 0)
		return false;
	*text += strlen(token);
	return true;
}

static int expected(const char *what, const char *text, struct error *err)
{
	if (!*text)
		return fail(err, EINVAL, "expected %s at the end of the line", what);
	return fail(err, EINVAL, "expected %s at \"%.40s\"", what, text);
}

static int parse_term(const char **text, uint64_t *value, struct error *err)
{
	AUTO_FREE char *word = NULL;
	char *end;

	skip_blanks(text);
	word = xasprintf("%.*s", (int)strspn(*text, word_chars), *text);
	if (!*word)
		return expected("a number or a constant", *text, err);
	*text += strlen(word);
	if (names_constant(word, value))
		return 0;
	errno = 0;
	*value = strtoull(word, &end, 0);
	if (*end || errno)
		return fail(err, EINVAL, "\"%.40s\" is not a known constant or a number", word);
	return 0;
}

/* A value with bits that the test never sees is a mistake: a denial written so would never fire. */
static int parse_value(const char **text, uint64_t mask, uint64_t *value, struct error *err)
{
	*value = 0;
	do {
		uint64_t term = 0;
		int r = parse_term(text, &term, err);

		if (r < 0)
			return r;
		*value |= term;
	} while (take(text, "|"));
	if (*value & ~mask)
		return fail(err, EINVAL, "%#llx has bits outside the mask %#llx%s",
			    (unsigned long long)*value, (unsigned long long)mask,
			    mask == UINT32_MAX ? "; write argN:64 for a 64-bit argument" : "");
	return 0;
}

static int parse_argument(const char **text, struct test *test, struct error *err)
{
	const char *start;

	skip_blanks(text);
	start = *text;
	if (!take(text, "arg") || **text < '0' || **text >= '0' + MATCH_ARGS)
		return expected("arg0 to arg5", start, err);
	test->arg = *(*text)++ - '0';
	test->mask = take(text, ":64") ? UINT64_MAX : UINT32_MAX;
	return take(text, "&") ? parse_value(text, test->mask, &test->mask, err) : 0;
}

static struct match equals(int arg, uint64_t mask, uint64_t value)
{
	struct match match = { 0 };

	match.mask[arg] = mask;
	match.value[arg] = value;
	return match;
}

static int check_size(const struct matches *set, struct error *err)
{
	if (set->n > CONDITION_MAX_PIECES)
		return fail(err, E2BIG, "the condition is too complex for a filter");
	return 0;
}

/* A smaller number agrees with the bound down to some bit, where it has 0 and the bound has 1. */
static int keep_below(const char **text, const struct test *test, const struct matches *set,
		      struct matches *kept, struct error *err)
{
	uint64_t bound;
	int r = parse_value(text, test->mask, &bound, err);

	for (uint64_t bit = 1; r == 0 && bit; bit <<= 1) {
		uint64_t mask = test->mask & ~(bit - 1);
		struct match smaller = equals(test->arg, mask, bound & mask & ~bit);

		if (bound & bit)
			matches_intersect(set, &smaller, kept);
		r = check_size(kept, err);
	}
	return r;
}

static int keep_listed(const char **text, const struct test *test, bool equal,
		       const struct matches *set, struct matches *kept, struct error *err)
{
	int r;

	if (!equal)
		matches_intersect(set, &(struct match){ 0 }, kept);
	do {
		struct match listed = equals(test->arg, test->mask, 0);

		r = parse_value(text, test->mask, &listed.value[test->arg], err);
		if (r < 0)
			return r;
		if (equal)
			matches_intersect(set, &listed, kept);
		else
			matches_subtract(kept, &listed);
		r = check_size(kept, err);
	} while (r == 0 && take(text, ","));
	return r;
}

/* Narrows the set by one test. */
static int parse_test(const char **text, struct matches *set, struct error *err)
{
	struct matches kept = { 0 };
	struct test test = { 0 };
	int r = parse_argument(text, &test, err);

	if (r < 0)
		return r;
	if (take(text, "=="))
		r = keep_listed(text, &test, true, set, &kept, err);
	else if (take(text, "!="))
		r = keep_listed(text, &test, false, set, &kept, err);
	else if (take(text, "<"))
		r = keep_below(text, &test, set, &kept, err);
	else
		r = expected("==, != or <", *text, err);
	matches_free(set);
	*set = kept;
	return r;
}

int condition_parse(const char *text, struct matches *out, struct error *err)
{
	struct matches set = { 0 };
	int r;

	matches_add(&set, &(struct match){ 0 });
	do
		r = parse_test(&text, &set, err);
	while (r == 0 && take(&text, "and"));
	if (r == 0 && *text)
		r = expected("\"and\" or the end of the line", text, err);
	if (r == 0 && set.n == 0)
		r = fail(err, EINVAL, "the condition can never hold");
	if (r < 0)
		matches_free(&set);
	else
		*out = set;
	return r;
}
