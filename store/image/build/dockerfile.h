/* Splits a Dockerfile into instructions, by the rules of Docker's BuildKit. It expands nothing. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define DOCKERFILE_MAX (4U << 20) /* bytes */
#define DOCKERFILE_INSTRUCTIONS_MAX 4096
#define DOCKERFILE_WORDS_MAX 4096 /* in one instruction */

enum keyword {
	KEYWORD_ADD,
	KEYWORD_ARG,
	KEYWORD_CMD,
	KEYWORD_COPY,
	KEYWORD_ENTRYPOINT,
	KEYWORD_ENV,
	KEYWORD_EXPOSE,
	KEYWORD_FROM,
	KEYWORD_HEALTHCHECK,
	KEYWORD_LABEL,
	KEYWORD_MAINTAINER,
	KEYWORD_ONBUILD,
	KEYWORD_RUN,
	KEYWORD_SHELL,
	KEYWORD_STOPSIGNAL,
	KEYWORD_USER,
	KEYWORD_VOLUME,
	KEYWORD_WORKDIR,
	KEYWORDS,
};

struct heredoc {
	char *marker; /* the word that announces it, such as <<-"EOF" */
	char *name;
	char *text;  /* as it is written, with the tabs that <<- strips */
	bool chomp;  /* it was <<- */
	bool expand; /* the name has no quotes */
};

struct instruction {
	enum keyword keyword;
	unsigned int line;
	char *text;	   /* all of it on one line, without its heredocs */
	struct strv flags; /* each NAME=VALUE, without the dashes; a bare one is NAME=true */
	/*
	 * For ENV and LABEL, names and values in turn. A command in shell form is one word. For
	 * HEALTHCHECK, CMD or NONE comes first. For ONBUILD, one word: the trigger's whole text.
	 */
	struct strv words;
	bool json; /* the words came as a JSON array */
	struct heredoc *heredocs;
	size_t n_heredocs;
};

struct dockerfile {
	struct instruction *v;
	size_t n;
	char escape;
	unsigned int line; /* where a failure was found; 0 for the file as a whole */
};

/* All strings of the result are valid UTF-8. It must be freed after a failure too. */
MUST_CHECK int dockerfile_parse(struct dockerfile *file, const char *text, size_t len,
				struct error *err);
void dockerfile_free(struct dockerfile *file);
#define AUTO_DOCKERFILE __attribute__((cleanup(dockerfile_free)))

/* The value of the first flag with this name, or NULL. */
const char *instruction_flag(const struct instruction *instruction, const char *name);

/* The text of a heredoc without the tabs that <<- strips; to be freed. */
MUST_CHECK char *heredoc_content(const struct heredoc *heredoc);

/* arguments.c: fills in the keyword, flags and words from instruction->text. */
MUST_CHECK int instruction_split(struct instruction *instruction, char escape, struct error *err);
void instruction_free(struct instruction *instruction);

#define DOCKERFILE_SPACE " \t\n\v\f\r"

bool dockerfile_is_utf8(const char *text);
