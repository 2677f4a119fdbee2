/* The flags and words of one instruction. */
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"
#include "store/image/build/dockerfile.h"

#define SPACE DOCKERFILE_SPACE
#define ANY DOCKERFILE_WORDS_MAX

static const char *skip_space(const char *text)
{
	return text + strspn(text, SPACE);
}

static int split_whole(struct instruction *it, const char *rest, char escape, struct error *err)
{
	if (*rest)
		strv_push(&it->words, rest);
	return 0;
}

static int split_plain(struct instruction *it, const char *rest, char escape, struct error *err)
{
	for (size_t len; *rest; rest = skip_space(rest + len)) {
		len = strcspn(rest, SPACE);
		strv_take(&it->words, xstrndup(rest, len));
	}
	return 0;
}

/* Quotes and escapes hold a word together, and stay in it until it is expanded. */
static int split_quoted(struct instruction *it, const char *rest, char escape, struct error *err)
{
	for (const char *c; *rest; rest = skip_space(c)) {
		char quote = 0;

		for (c = rest; *c && (quote || !strchr(SPACE, *c)); c++) {
			if (*c == escape && quote != '\'' && c[1])
				c++;
			else if (*c == quote)
				quote = 0;
			else if (!quote && (*c == '"' || *c == '\''))
				quote = *c;
		}
		strv_take(&it->words, xstrndup(rest, (size_t)(c - rest)));
	}
	return 0;
}

static int split_pairs(struct instruction *it, const char *rest, char escape, struct error *err)
{
	AUTO_STRV struct strv pairs = { 0 };
	const size_t first = strcspn(rest, SPACE);

	(void)split_quoted(it, rest, escape, err);
	pairs = it->words;
	it->words = (struct strv){ 0 };
	if (pairs.n && !strchr(pairs.v[0], '=')) { /* the older form: ENV NAME all the rest */
		strv_take(&it->words, xstrndup(rest, first));
		return split_whole(it, skip_space(rest + first), escape, err);
	}
	for (size_t i = 0; i < pairs.n; i++) {
		const char *equals = strchr(pairs.v[i], '=');

		if (!equals || equals == pairs.v[i])
			return fail(
				err, EINVAL,
				"'%.80s' is not NAME=VALUE; put quotes around a value with spaces",
				pairs.v[i]);
		strv_take(&it->words, xstrndup(pairs.v[i], (size_t)(equals - pairs.v[i])));
		strv_push(&it->words, equals + 1);
	}
	return 0;
}

/* What is not valid JSON is no error: `RUN [ -f x ]` is a shell command. */
static int try_json(struct instruction *it, const char *rest, struct error *err)
{
	AUTO_JSON json_t *array = *rest == '[' ? json_loads(rest, 0, NULL) : NULL;

	for (size_t i = 0; i < json_array_size(array); i++) {
		const char *word = json_string_value(json_array_get(array, i));

		if (!word)
			return fail(err, EINVAL, "a JSON array here may hold only strings");
		strv_push(&it->words, word);
	}
	it->json = array != NULL;
	return 0;
}

static int split_command(struct instruction *it, const char *rest, char escape, struct error *err)
{
	return try_json(it, rest, err) ?: it->json ? 0 : split_whole(it, rest, escape, err);
}

static int split_list(struct instruction *it, const char *rest, char escape, struct error *err)
{
	return try_json(it, rest, err) ?: it->json ? 0 : split_plain(it, rest, escape, err);
}

static int split_health(struct instruction *it, const char *rest, char escape, struct error *err)
{
	const size_t len = strcspn(rest, SPACE);

	strv_take(&it->words, xstrndup(rest, len));
	return split_command(it, skip_space(rest + len), escape, err);
}

static const struct syntax {
	const char *name;
	int (*split)(struct instruction *it, const char *rest, char escape, struct error *err);
	size_t min, max; /* words */
	const char *usage;
	const char *flags; /* "NAME=" needs a value, and "NAME+" may also repeat */
} syntaxes[KEYWORDS] = {
	[KEYWORD_ADD] = { "ADD", split_list, 2, ANY, "SOURCE... DESTINATION",
			  "chown= chmod= link exclude+ checksum= keep-git-dir unpack" },
	[KEYWORD_ARG] = { "ARG", split_quoted, 1, ANY, "NAME[=DEFAULT]...", "" },
	[KEYWORD_CMD] = { "CMD", split_command, 0, ANY, "COMMAND", "" },
	[KEYWORD_COPY] = { "COPY", split_list, 2, ANY, "SOURCE... DESTINATION",
			   "from= chown= chmod= link exclude+ parents" },
	[KEYWORD_ENTRYPOINT] = { "ENTRYPOINT", split_command, 0, ANY, "COMMAND", "" },
	[KEYWORD_ENV] = { "ENV", split_pairs, 2, ANY, "NAME=VALUE...", "" },
	[KEYWORD_EXPOSE] = { "EXPOSE", split_plain, 1, ANY, "PORT[/PROTOCOL]...", "" },
	[KEYWORD_FROM] = { "FROM", split_plain, 1, 3, "IMAGE [AS NAME]", "platform=" },
	[KEYWORD_HEALTHCHECK] = { "HEALTHCHECK", split_health, 1, ANY, "CMD COMMAND, or NONE",
				  "interval= timeout= start-period= start-interval= retries=" },
	[KEYWORD_LABEL] = { "LABEL", split_pairs, 2, ANY, "NAME=VALUE...", "" },
	[KEYWORD_MAINTAINER] = { "MAINTAINER", split_whole, 1, 1, "NAME", "" },
	[KEYWORD_ONBUILD] = { "ONBUILD", split_whole, 1, 1, "INSTRUCTION", "" },
	[KEYWORD_RUN] = { "RUN", split_command, 1, ANY, "COMMAND",
			  "mount+ network= security= device+" },
	[KEYWORD_SHELL] = { "SHELL", split_command, 1, ANY, "[\"PROGRAM\", \"ARGUMENT\"...]", "" },
	[KEYWORD_STOPSIGNAL] = { "STOPSIGNAL", split_whole, 1, 1, "SIGNAL", "" },
	[KEYWORD_USER] = { "USER", split_whole, 1, 1, "USER[:GROUP]", "" },
	[KEYWORD_VOLUME] = { "VOLUME", split_list, 1, ANY, "PATH...", "" },
	[KEYWORD_WORKDIR] = { "WORKDIR", split_whole, 1, 1, "PATH", "" },
};

const char *instruction_flag(const struct instruction *instruction, const char *name)
{
	return strv_getenv(&instruction->flags, name);
}

static int add_flag(struct instruction *it, const char *word, struct error *err)
{
	const struct syntax *syntax = &syntaxes[it->keyword];
	AUTO_FREE char *name = xstrndup(word, strcspn(word, "="));
	const bool bare = !word[strlen(name)];
	const char *after = NULL;

	for (const char *c = syntax->flags; *c && !after; c = skip_space(c + strcspn(c, " ")))
		if (strcspn(c, "=+ ") == strlen(name))
			after = text_after(c, name);
	if (!after)
		return fail(err, EINVAL, "%s has no flag --%.80s", syntax->name, name);
	if (bare && (*after == '=' || *after == '+'))
		return fail(err, EINVAL, "write --%s=VALUE, with no space", name);
	if (*after != '+' && instruction_flag(it, name))
		return fail(err, EINVAL, "--%s is given twice", name);
	if (it->flags.n == ANY)
		return fail(err, E2BIG, "more than %d flags", ANY);
	strv_take(&it->flags, xasprintf("%s%s", word, bare ? "=true" : ""));
	return 0;
}

/* Moves *rest past the flags. Their quotes and escapes are removed here. */
static int read_flags(struct instruction *it, const char **rest, char escape, struct error *err)
{
	int r = 0;

	for (const char *c; r == 0 && (c = text_after(*rest, "--"));) {
		AUTO_BUF struct buf word = { 0 };
		char quote = 0;

		for (; *c && (quote || !strchr(SPACE, *c)); c++) {
			if (*c == quote || (!quote && (*c == '"' || *c == '\'')))
				quote = (char)(quote ? 0 : *c);
			else if (*c != escape)
				buf_add_char(&word, *c);
			else if (c[1])
				buf_add_char(&word, *++c);
		}
		*rest = skip_space(c);
		if (!word.len)
			break;
		r = add_flag(it, word.data, err);
	}
	return r;
}

static bool is_well_formed(const struct instruction *it)
{
	char *const *words = it->words.v;
	const size_t n = it->words.n;

	if (n < syntaxes[it->keyword].min || n > syntaxes[it->keyword].max)
		return false;
	if (it->keyword == KEYWORD_FROM)
		return n == 1 || (n == 3 && strcasecmp(words[1], "AS") == 0);
	if (it->keyword == KEYWORD_HEALTHCHECK)
		return strcasecmp(words[0], n == 1 ? "NONE" : "CMD") == 0;
	return it->keyword != KEYWORD_SHELL || it->json;
}

int instruction_split(struct instruction *it, char escape, struct error *err)
{
	AUTO_FREE char *name = xstrndup(it->text, strcspn(it->text, SPACE));
	const char *rest = skip_space(it->text + strlen(name));
	const struct syntax *syntax = syntaxes;
	int r;

	while (strcasecmp(syntax->name, name) != 0)
		if (++syntax == syntaxes + KEYWORDS)
			return fail(err, EINVAL,
				    "unknown instruction '%.80s'; if it continues the line above, "
				    "end that line with %c",
				    name, escape);
	it->keyword = (enum keyword)(syntax - syntaxes);
	r = read_flags(it, &rest, escape, err) ?: syntax->split(it, rest, escape, err);
	if (r == 0 && it->words.n > ANY)
		return fail(err, E2BIG, "more than %d words", ANY);
	if (r == 0 && !is_well_formed(it))
		return fail(err, EINVAL, "write it as %s %s", syntax->name, syntax->usage);
	return r;
}

void instruction_free(struct instruction *instruction)
{
	for (size_t i = 0; i < instruction->n_heredocs; i++) {
		free(instruction->heredocs[i].marker);
		free(instruction->heredocs[i].name);
		free(instruction->heredocs[i].text);
	}
	free(instruction->heredocs);
	free(instruction->text);
	strv_free(&instruction->flags);
	strv_free(&instruction->words);
}
