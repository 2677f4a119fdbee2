/* The settings files of other programs, as JSON values. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

enum document_format {
	DOCUMENT_JSON, /* comments and final commas are taken too */
	DOCUMENT_TOML,
	DOCUMENT_YAML,
	DOCUMENT_INI, /* KEY=VALUE, in sections or not; an indented line continues a value */
};

/* By the end of the name; JSON if that says nothing. */
enum document_format document_format_of(const char *path);

/* The file's text, as UTF-8 with LF line endings. A missing file is an empty one. */
MUST_CHECK int document_read_text(const char *path, struct buf *text, struct error *err);

/* Gives an object. A message starts with the number of the line. */
MUST_CHECK int document_parse(const char *text, enum document_format format, json_t **out,
			      struct error *err);

/* Lays the file's keys over those of `into`, at every depth. A missing file adds nothing. */
MUST_CHECK int document_merge(json_t *into, const char *path, enum document_format format,
			      struct error *err);

void document_write(struct buf *out, json_t *document, enum document_format format);

/* The value at a path such as "tokens/access_token", borrowed; or NULL. */
json_t *document_get(json_t *document, const char *path);

/* Removes all but the paths that match one of the patterns, which end with NULL. */
void document_keep(json_t *document, const char *const *patterns);
