#include "gateway/git/graphql.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DEPTH_MAX 128
#define MUTATIONS_MAX 1024

/* A token's kind is one of these, or its own punctuation mark; "." stands for "...". */
enum { END = 0, NAME = 'n', VALUE = 'v' };

static const char malformed[] = "it is not a GraphQL document";

/* After a fault, the token stays END. */
struct parser {
	struct graphql_document *document;
	const char *rest, *text, *fault;
	size_t len;
	char kind;
};

static void refuse(struct parser *p, const char *why)
{
	p->fault = p->fault ?: why;
	p->kind = END;
}

/* Servers disagree on what ends a line, so a comment holds only what cannot. */
static const char *skip_ignored(struct parser *p, const char *at)
{
	while (*(at += strspn(at, " \t\r\n,")) == '#') {
		while ((*at >= ' ' && *at <= '~') || *at == '\t')
			at++;
		if (*at && *at != '\n' && !text_after(at, "\r\n"))
			refuse(p, "a comment may hold only printable ASCII");
	}
	return at;
}

/* They also disagree on the escapes of a block string. */
static size_t string_length(struct parser *p, const char *start)
{
	const char *at = start + 1;

	if (text_after(start, "\"\"\""))
		refuse(p, "a block string cannot be checked; pass the text as a variable");
	for (; *at != '"'; at++) {
		if (*at == '\\' && at[1] && strchr("\"\\/bfnrtu", at[1]))
			at++;
		else if (*at == '\\' || ((unsigned char)*at < ' ' && *at != '\t'))
			break;
	}
	if (*at != '"' || at[1] == '"')
		refuse(p, malformed);
	return (size_t)(at - start) + (*at == '"');
}

static void advance(struct parser *p)
{
	const char *at = p->text = skip_ignored(p, p->rest);

	p->kind = *at;
	p->len = *at != '\0';
	if (ascii_is_alpha(*at) || *at == '_') {
		p->kind = NAME;
		p->len = strspn(at, NAME_CHARS);
	} else if (ascii_is_digit(*at) || *at == '-') {
		p->kind = VALUE;
		p->len = strspn(at, "0123456789+-.eE");
	} else if (*at == '"') {
		p->kind = VALUE;
		p->len = string_length(p, at);
	} else if (text_after(at, "...")) {
		p->len = 3;
	} else if (!strchr("!$():=@[]{}", *at)) {
		refuse(p, malformed);
	}
	p->rest = at + p->len;
	if (p->fault)
		p->kind = END;
}

static bool take(struct parser *p, char kind)
{
	if (p->kind != kind)
		return false;
	advance(p);
	return true;
}

static bool take_word(struct parser *p, const char *word)
{
	return p->len == strlen(word) && text_after(p->text, word) && take(p, NAME);
}

static char *take_name(struct parser *p)
{
	char *name = p->kind == NAME ? xstrndup(p->text, p->len) : NULL;

	take(p, NAME);
	return name;
}

/* From an opening bracket to behind its partner. Outside of arguments, a colon makes an alias. */
static void skip_group(struct parser *p, bool is_top)
{
	static const char opening[] = "({[", closing[] = ")}]";
	size_t depth = 0, in_arguments = 0;
	char awaited[DEPTH_MAX];

	do {
		const char *bracket = p->kind ? strchr(opening, p->kind) : NULL;

		if (bracket && depth == DEPTH_MAX)
			refuse(p, "it is nested too deeply");
		else if (bracket)
			awaited[depth++] = closing[bracket - opening];
		else if (p->kind == END || depth == 0 ||
			 (strchr(closing, p->kind) && awaited[--depth] != p->kind))
			refuse(p, malformed);
		in_arguments += p->kind == '(';
		in_arguments -= p->kind == ')';
		if (p->kind == ':' && !in_arguments && (depth > 1 || !is_top))
			p->document->has_inner_alias = true;
		advance(p);
	} while (depth > 0 && !p->fault);
}

static char *take_arguments(struct parser *p)
{
	struct parser ahead = *p;
	AUTO_FREE char *input = NULL;

	if (take(&ahead, '(') && take_word(&ahead, "input") && take(&ahead, ':') &&
	    take(&ahead, '$'))
		input = take_name(&ahead);
	skip_group(p, false);
	return ahead.kind == ')' ? take_ptr(input) : NULL;
}

static void take_mutation(struct parser *p)
{
	struct graphql_document *document = p->document;
	struct graphql_mutation mutation = { take_name(p), NULL };

	if (mutation.field && take(p, ':')) {
		free(mutation.field);
		mutation.field = take_name(p);
	}
	if (!mutation.field) {
		refuse(p, "a mutation must list its fields, with no fragment or directive");
		return;
	}
	if (p->kind == '(')
		mutation.input = take_arguments(p);
	if (p->kind == '{')
		skip_group(p, false);
	ARRAY_PUSH(document->v, document->n, mutation);
	if (document->n > MUTATIONS_MAX)
		refuse(p, "it has too many mutations");
}

/* What may follow a definition's keyword: its name, variables and directives. */
static void skip_header(struct parser *p, bool is_fragment)
{
	take(p, NAME);
	if (is_fragment && !(take_word(p, "on") && take(p, NAME)))
		refuse(p, malformed);
	do
		if (p->kind == '(')
			skip_group(p, false);
	while (take(p, '@') && take(p, NAME));
	if (p->kind != '{')
		refuse(p, malformed);
}

static void take_definition(struct parser *p)
{
	if (p->kind == '{' || take_word(p, "query")) {
		p->document->has_query = true;
		skip_header(p, false);
		skip_group(p, true);
	} else if (take_word(p, "fragment")) {
		skip_header(p, true);
		skip_group(p, false);
	} else if (take_word(p, "mutation")) {
		skip_header(p, false);
		take(p, '{');
		do
			take_mutation(p);
		while (!p->fault && !take(p, '}'));
	} else {
		refuse(p, "it may hold only queries, mutations and fragments");
	}
}

const char *graphql_parse(struct graphql_document *document, const char *text)
{
	struct parser p = { .document = document, .rest = text };

	advance(&p);
	while (p.kind != END)
		take_definition(&p);
	return p.fault ?: document->has_query || document->n ? NULL : "it has no operation";
}

void graphql_free(struct graphql_document *document)
{
	for (size_t i = 0; i < document->n; i++) {
		free(document->v[i].field);
		free(document->v[i].input);
	}
	free(document->v);
	*document = (struct graphql_document){ 0 };
}
