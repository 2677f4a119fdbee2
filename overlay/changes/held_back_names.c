#include "overlay/changes/held_back_names.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/install.h"
#include "base/io.h"
#include "base/text.h"

#define LIST INSTALL_SHARE "changes/held-back.list"
#define LIST_MAX (1 << 20)

struct held_name {
	const char *pattern;	     /* in lower case */
	const char *why;	     /* NULL for an exemption */
	size_t first_len;	     /* of the pattern's first name */
	char last_starts, last_ends; /* the first and last byte of its last name */
};

enum match { MATCH_NONE, MATCH_START, MATCH_WHOLE };

static char *to_lower(char *text)
{
	for (char *c = text; *c; c++)
		*c = (char)ascii_lower(*c);
	return text;
}

static char *trim(char *line)
{
	size_t len = strlen(line);

	while (len && strchr(" \t\r", line[len - 1]))
		line[--len] = '\0';
	return line + strspn(line, " \t");
}

int held_names_load(struct held_names *names, struct error *err)
{
	AUTO_CLOSE int fd = install_open(LIST, O_RDONLY, err);
	AUTO_BUF struct buf text = { 0 };
	const char *why = "it is in " LIST;

	if (fd < 0)
		return fd;
	if (read_all(fd, LIST_MAX, &text) < 0)
		return fail_errno(err, "cannot read " LIST);
	*names = (struct held_names){ .text = buf_take(&text) };
	for (char *rest = names->text, *line; (line = strsep(&rest, "\n"));) {
		line = trim(line);
		if (*line == '[') {
			why = line + 1;
			line[strcspn(line, "]")] = '\0';
		} else if (*line && *line != '#') {
			const char *pattern = to_lower(line + (*line == '!'));

			ARRAY_PUSH(names->v, names->n,
				   (struct held_name){ pattern, *line == '!' ? NULL : why,
						       strcspn(pattern, "/"), *basename(pattern),
						       line[strlen(line) - 1] });
		}
	}
	return 0;
}

void held_names_free(struct held_names *names)
{
	free(names->v);
	free(names->text);
	*names = (struct held_names){ 0 };
}

static bool may_match(char wanted, char found)
{
	return wanted == found || wanted == '*';
}

bool held_names_may_end_in(const struct held_names *names, const char *name)
{
	const char first = (char)ascii_lower(*name),
		   last = (char)ascii_lower(name[strlen(name) - 1]);

	for (const struct held_name *n = names->v; n < names->v + names->n; n++)
		if (n->why && may_match(n->last_starts, first) && may_match(n->last_ends, last))
			return true;
	return false;
}

/* Compares a pattern with the start of `path`, whose first name has `len` bytes. */
static enum match match(const struct held_name *name, const char *path, size_t len,
			const char **rest)
{
	const char *pattern = name->pattern;
	size_t pattern_len = name->first_len;

	/* Most names are turned away here, which matters to a run with many changes. */
	if (!len || !pattern_len || !may_match(*pattern, *path) ||
	    !may_match(pattern[pattern_len - 1], path[len - 1]))
		return MATCH_NONE;
	while (text_glob_n(pattern, pattern_len, path, len)) {
		*rest = path + len;
		if (!pattern[pattern_len])
			return MATCH_WHOLE;
		if (!path[len])
			return MATCH_START;
		pattern += pattern_len + 1;
		path += len + 1;
		pattern_len = strcspn(pattern, "/");
		len = strcspn(path, "/");
	}
	return MATCH_NONE;
}

static const char *search(const struct held_names *names, const char *path, bool may_lead_on,
			  bool *exempt_folder)
{
	AUTO_FREE char *lower = to_lower(xstrdup(path));

	for (const char *at = lower; *at; at += *at == '/') {
		const size_t len = strcspn(at, "/");
		const char *why = NULL, *afresh = NULL, *rest = at;

		for (const struct held_name *n = names->v; n < names->v + names->n; n++) {
			enum match found = match(n, at, len, &rest);

			if (found == MATCH_NONE)
				continue;
			if (n->why)
				why = found == MATCH_WHOLE || may_lead_on ? n->why : why;
			else if (*rest)
				afresh = rest;
			else
				*exempt_folder = true;
		}
		if (why && !afresh)
			return why;
		at = afresh ?: at + len;
	}
	return NULL;
}

const char *held_names_reason(const struct held_names *names, const char *path, bool may_lead_on)
{
	bool exempt_folder;

	return search(names, path, may_lead_on, &exempt_folder);
}

bool held_names_exempt_folder(const struct held_names *names, const char *path)
{
	bool exempt_folder = false;

	(void)search(names, path, false, &exempt_folder);
	return exempt_folder;
}

void held_names_complete(const struct held_names *names, const char *path, struct strv *paths)
{
	const bool held = held_names_reason(names, path, false);

	if (held)
		strv_push(paths, path);
	for (size_t i = 0; !held && i < names->n; i++) {
		const char *rest = text_after(names->v[i].pattern, path);

		if (names->v[i].why && rest && *rest == '/')
			strv_push(paths, names->v[i].pattern);
	}
}
