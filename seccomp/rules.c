#include "seccomp/rules.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/lines.h"
#include "base/text.h"

enum { MAX_FILE_BYTES = 256 * 1024, MAX_FILES = 32 };

static const char blanks[] = " \t";

struct parser {
	struct rules rules;
	const char *shipped_dir;
	const char *path; /* of the file being read */
	int files;	  /* read so far */
	bool located;	  /* the error already names its file and line */
};

static int parse_file(struct parser *parser, const char *path, struct error *err);

struct call *rules_find_call(const struct rules *rules, const char *name)
{
	for (size_t i = 0; i < rules->n_calls; i++)
		if (strcmp(rules->calls[i].name, name) == 0)
			return &rules->calls[i];
	return NULL;
}

void rules_free(struct rules *rules)
{
	for (size_t i = 0; i < rules->n_calls; i++) {
		free(rules->calls[i].name);
		matches_free(&rules->calls[i].matches);
	}
	free(rules->calls);
	*rules = (struct rules){ 0 };
}

/* Cuts the first word off *line; "" when there is none. Commas count as blanks. */
static char *next_word(char **line)
{
	char *word = *line + strspn(*line, " \t,");

	*line = word + strcspn(word, " \t,");
	if (**line)
		*(*line)++ = '\0';
	return word;
}

/* The last rule wins, so what it matches is cut out of all before it. */
static int add_rule(struct rules *rules, const char *name, const struct matches *when,
		    uint32_t action, struct error *err)
{
	struct call *call = rules_find_call(rules, name);

	if (!names_is_syscall(name))
		return fail(err, EINVAL, "unknown system call \"%.40s\"", name);
	if (!call) {
		struct call fresh = { .name = xstrdup(name) };

		ARRAY_PUSH(rules->calls, rules->n_calls, fresh);
		call = &rules->calls[rules->n_calls - 1];
	}
	for (size_t i = 0; i < when->n; i++) {
		struct match match = when->v[i];

		match.action = action;
		if (match_is_everything(&match)) {
			call->covered = true;
			call->last_action = action;
		}
		matches_subtract(&call->matches, &match);
		matches_add(&call->matches, &match);
		if (call->matches.n > CONDITION_MAX_PIECES)
			return fail(err, E2BIG, "the rules for %s are too complex for a filter",
				    name);
	}
	return 0;
}

/* Cuts "if CONDITION" off the line and returns the condition, or NULL. */
static char *cut_condition(char *line)
{
	while (*line) {
		size_t length = strcspn(line, blanks);

		if (length == 2 && strncmp(line, "if", length) == 0) {
			*line = '\0';
			return line + length;
		}
		line += length + strspn(line + length, blanks);
	}
	return NULL;
}

static int parse_rule(struct parser *parser, char *line, uint32_t action, struct error *err)
{
	const char *condition = cut_condition(line);
	const char *name = next_word(&line);
	struct matches when = { 0 };
	int r = 0;

	if (!*name)
		return fail(err, EINVAL, "the rule names no system call");
	if (condition)
		r = condition_parse(condition, &when, err);
	else
		matches_add(&when, &(struct match){ 0 });
	for (; r == 0 && *name; name = next_word(&line))
		r = add_rule(&parser->rules, name, &when, action, err);
	matches_free(&when);
	return r;
}

static int parse_allow(struct parser *parser, char *line, struct error *err)
{
	return parse_rule(parser, line, SECCOMP_RET_ALLOW, err);
}

static int parse_kill(struct parser *parser, char *line, struct error *err)
{
	return parse_rule(parser, line, SECCOMP_RET_KILL_PROCESS, err);
}

static int parse_deny(struct parser *parser, char *line, struct error *err)
{
	const char *name = next_word(&line);
	uint32_t number = (uint32_t)names_errno(name);

	if (!number)
		return fail(err, EINVAL, "\"%.40s\" is not an errno; write deny EPERM CALL...",
			    name);
	return parse_rule(parser, line, SECCOMP_RET_ERRNO | number, err);
}

static int parse_default(struct parser *parser, char *line, struct error *err)
{
	const char *name = next_word(&line);
	uint32_t number = (uint32_t)names_errno(name);

	if (*next_word(&line) || (!number && strcmp(name, "kill") != 0))
		return fail(err, EINVAL,
			    "a profile is an allow-list: default takes one errno, or kill");
	parser->rules.fallback = number ? SECCOMP_RET_ERRNO | number : SECCOMP_RET_KILL_PROCESS;
	return 0;
}

static int parse_include(struct parser *parser, char *line, struct error *err)
{
	const char *name = blanks_skip(line);
	const char *slash = strrchr(parser->path, '/');
	int dir_length = slash && *name != '/' ? (int)(slash + 1 - parser->path) : 0;
	AUTO_FREE char *path = NULL;

	if (!*name)
		return fail(err, EINVAL, "include takes a shipped profile's name, or a path");
	if (parser->files >= MAX_FILES)
		return fail(err, ELOOP, "more than %d files; does one include itself?", MAX_FILES);
	if (strchr(name, '/'))
		path = xasprintf("%.*s%s", dir_length, parser->path, name);
	else
		path = xasprintf("%s/%s.profile", parser->shipped_dir, name);
	if (!strchr(name, '/') && access(path, F_OK) < 0)
		return fail(err, ENOENT,
			    "no shipped profile is named \"%.40s\"; for a file, write ./%.40s",
			    name, name);
	return parse_file(parser, path, err);
}

static const struct {
	const char *word;
	int (*parse)(struct parser *parser, char *rest, struct error *err);
} statements[] = {
	{ "allow", parse_allow },     { "deny", parse_deny },	    { "kill", parse_kill },
	{ "default", parse_default }, { "include", parse_include },
};

static int parse_line(struct parser *parser, char *line, struct error *err)
{
	const char *word, *path;

	line[strcspn(line, "#")] = '\0';
	line = blanks_trim(line);
	/* A no-break space parts two words, unless it is in a path. */
	path = text_after(line, "include");
	if (path && blank_len(path))
		return parse_include(parser, (char *)path, err);
	blanks_make_plain(line);
	word = next_word(&line);
	if (!*word)
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(statements); i++)
		if (strcmp(word, statements[i].word) == 0)
			return statements[i].parse(parser, line, err);
	return fail(err, EINVAL, "expected allow, deny, kill, default or include at \"%.40s\"",
		    word);
}

static int parse_file(struct parser *parser, const char *path, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_LINES struct lines lines = { 0 };
	int r = read_file(AT_FDCWD, path, MAX_FILE_BYTES, &text);
	char *line;

	if (r == -EFBIG)
		return fail(err, EFBIG, "%s is over %d KiB", path, MAX_FILE_BYTES / 1024);
	if (r < 0)
		return fail_errno(err, "cannot read the seccomp profile %s", path);
	if (lines_open(&lines, buf_str(&text), text.len, "#", err) < 0)
		return fail(err, EINVAL,
			    "%s is not text; give the profile in UTF-8, not a compiled filter",
			    path);
	parser->files++;
	while (r == 0 && (r = lines_next(&lines, &line, err)) > 0) {
		parser->path = path;
		r = parse_line(parser, line, err);
	}
	if (r < 0 && !parser->located) {
		parser->located = true;
		lines_locate(&lines, path, err);
	}
	return r;
}

int rules_load(const char *path, const char *shipped_dir, struct rules *out, struct error *err)
{
	struct parser parser = {
		.rules.fallback = SECCOMP_RET_ERRNO | ENOSYS,
		.shipped_dir = shipped_dir,
	};
	int r = parse_file(&parser, path, err);

	if (r == 0 && parser.rules.n_calls == 0)
		r = fail(err, EINVAL, "%s allows nothing; start it with \"include default\"", path);
	if (r < 0)
		rules_free(&parser.rules);
	else
		*out = parser.rules;
	return r;
}
