#include "policy/parse/load.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/path.h"
#include "policy/parse/expand.h"
#include "policy/parse/named.h"
#include "policy/parse/reader.h"
#include "policy/parse/syntax.h"

#define FILE_MAX_MIB 16
#define DEPTH_MAX 16
#define FILES_MAX 256 /* a file that extends another twice doubles the work at each level */

struct loading {
	unsigned files;
	bool located; /* the error names its file and line; those that led there would bury it */
};

/* One walk over a text, which applies either the KEY_FIRST keys or the others. */
struct pass {
	const char *name;
	const struct source *source;
	bool first;
	struct part part;
};

static int apply_key(const struct pass *pass, const struct key *key, const struct reader_line *line,
		     struct error *err)
{
	const char *text = syntax_cut_comment(line->value, key->type->free_text);
	AUTO_FREE char *origin = xasprintf("%s:%u", pass->name, line->number);
	struct source source = *pass->source;
	int r;

	if (!syntax_is_utf8(text))
		return fail(err, EILSEQ, "this is not UTF-8; save the file as UTF-8");
	source.origin = origin;
	r = key_apply(key, pass->part.base, text, &source, err);
	if (r < 0 && !source.loading->located)
		error_prefix(err, "%s", key->name);
	return r;
}

static int take_line(const struct reader_line *line, void *arg, struct error *err)
{
	struct pass *pass = arg;
	const struct key *key = NULL;
	int r;

	if (line->section)
		return part_open(pass->source->policy, line->section, &pass->part, err);
	r = key_find(pass->part.section, line->key, &key, err);
	if (r < 0 || pass->first != !!(key->flags & KEY_FIRST))
		return r;
	return apply_key(pass, key, line, err);
}

int load_text(const char *name, const char *text, size_t len, const struct source *from,
	      struct error *err)
{
	struct loading outermost = { 0 };
	struct source source = *from;
	struct pass first = { name, &source, .first = true },
		    rest = { name, &source, .first = false };
	unsigned line;
	int r;

	source.loading = source.loading ?: &outermost;
	r = reader_parse(text, len, take_line, &first, &line, err);
	r = r ?: reader_parse(text, len, take_line, &rest, &line, err);
	if (r == 0 || source.loading->located)
		return r;
	if (line)
		error_prefix(err, "%s:%u", name, line);
	else
		error_prefix(err, "%s", name);
	source.loading->located = true;
	return r;
}

static bool is_being_read(const char *real, const struct source *from)
{
	for (; real && from; from = from->parent)
		if (from->file && strcmp(from->file, real) == 0)
			return true;
	return false;
}

static int check_nesting(const char *name, const char *real, const struct source *from,
			 struct error *err)
{
	unsigned depth = 0;

	for (const struct source *s = from->parent; s; s = s->parent)
		depth++;
	if (is_being_read(real, from))
		return fail(err, ELOOP, "%s extends itself", name);
	if (depth > DEPTH_MAX)
		return fail(err, ELOOP, "policies are nested more than %d deep", DEPTH_MAX);
	if (from->loading && ++from->loading->files >= FILES_MAX)
		return fail(err, E2BIG, "a policy may read %d files at most", FILES_MAX);
	return 0;
}

/* `real` stays NULL for a pipe, which has no folder that paths could start from. */
static int read_policy(const char *path, struct buf *text, char **real, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat st;
	int r;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_errno(err, "cannot open the policy %s", path);
	r = read_all(fd, FILE_MAX_MIB << 20, text);
	if (r == -EFBIG)
		return fail(err, EFBIG, "the policy %s is larger than %d MiB", path, FILE_MAX_MIB);
	if (r < 0)
		return fail_errno(err, "cannot read the policy %s", path);
	if (S_ISREG(st.st_mode))
		*real = realpath(path, NULL);
	return 0;
}

static int load_file(const char *path, const struct source *from, struct error *err)
{
	struct policy *p = from->policy;
	struct source source = { p, from->dir, .parent = from, .loading = from->loading };
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *real = NULL;
	AUTO_FREE char *dir = NULL;
	int r = read_policy(path, &text, &real, err) ?: check_nesting(path, real, from, err);

	if (r < 0)
		return r;
	if (real) {
		dir = path_folder(real);
		source.dir = dir;
		source.file = real;
		if (!strv_contains(&p->sources, real))
			strv_push(&p->sources, real);
	}
	return load_text(path, buf_str(&text), text.len, &source, err);
}

/* A file that is being read is passed over, so a user's "dev" can extend the shipped one. */
static int load_named(const char *name, const struct source *from, struct error *err)
{
	AUTO_STRV struct strv paths = { 0 };
	int r = named_find(from->policy, name, &paths, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < paths.n; i++) {
		AUTO_FREE char *real = realpath(paths.v[i], NULL);

		if (!is_being_read(real, from))
			return load_file(paths.v[i], from, err);
	}
	return fail(err, ELOOP, "%s extends itself", name);
}

static bool is_file(const char *arg)
{
	const char *dot = strrchr(arg, '.');

	return strchr(arg, '/') || (dot && strcasecmp(dot, ".ini") == 0);
}

int load_policy(const char *arg, const struct source *from, struct error *err)
{
	AUTO_FREE char *path = NULL;

	if (from->resolved)
		return fail(err, EINVAL, "a resolved policy extends no other");
	if (!is_file(arg))
		return load_named(arg, from, err);
	if (!from->origin) /* a command's argument, which the shell has expanded */
		return load_file(arg, from, err);
	return expand_path(from, arg, PATH_HOST, &path, err) ?: load_file(path, from, err);
}
