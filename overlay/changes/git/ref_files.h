/*
 * Git's refs and reflogs as files. libgit2 cannot read the run's, which are scattered over two
 * layers, and after a kill it leaves locks that nothing can tell from those of a running git.
 *
 * A ref's value is text: an object's id, or "ref: " and a name. A table maps names to values.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

#define REF_ID_HEX 40
#define REF_FILE_MAX (256 << 20)

bool ref_name_is_valid(const char *name);

/* The value in the text of a loose ref, to be freed; NULL if it has none. */
char *ref_parse(const char *text);

/* The name that a symbolic ref leads to, or NULL. */
const char *ref_target(const char *value);

/* Either may be NULL. */
bool ref_equal(const char *a, const char *b);

const char *ref_get(const json_t *table, const char *name);
void ref_set(json_t *table, const char *name, const char *value); /* NULL removes it */

/* The id that a value leads to, or NULL. */
const char *ref_resolve(const json_t *table, const char *value);

/* A new table. */
json_t *ref_parse_packed(const char *text);

/* The rest is for a git folder of the host's. A missing file reads as empty. */
MUST_CHECK int ref_read_file(int dir, const char *path, struct buf *text);
MUST_CHECK int ref_read_all(int dir, json_t *table, struct error *err);

/*
 * Sets a ref, or deletes it for a NULL `value`, and adds the lines of `log` to its reflog. `name`
 * may be "HEAD" or "worktrees/NAME/HEAD". -ESTALE unless it still has the value `old`.
 */
MUST_CHECK int ref_update(int dir, const char *name, const char *old, const char *value,
			  const struct buf *log, struct error *err);

/* The path of a ref's reflog, to be freed. */
char *reflog_path(const char *name);

/* Appends the well-formed lines. Each starts with the old id, a space and the new id. */
void reflog_parse(const char *text, struct strv *lines);

static inline const char *reflog_new_id(const char *line)
{
	return line + REF_ID_HEX + 1;
}
