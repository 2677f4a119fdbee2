/*
 * libgit2 makes the hunks, so that git need not be installed or run on the agent's files. The
 * headings are ours, since it knows no modes for plain buffers.
 */
#include "overlay/changes/patch.h"

#include <git2.h>
#include <string.h>

#include "base/alloc.h"
#include "overlay/live/compare.h"

struct side {
	unsigned int mode; /* git's; 0 where there is no file */
	struct buf content;
};

static void side_free(struct side *side)
{
	buf_free(&side->content);
}
#define AUTO_SIDE __attribute__((cleanup(side_free)))

static unsigned int git_mode(mode_t mode)
{
	if (S_ISREG(mode))
		return mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
	return S_ISLNK(mode) ? GIT_FILEMODE_LINK : 0;
}

/* As in C, if it has anything but plain characters. */
static char *quote(const char *prefix, const char *path)
{
	struct buf text = { 0 };
	bool plain = true;

	for (const unsigned char *c = (const unsigned char *)path; *c; c++) {
		bool escaped = *c < ' ' || *c > '~' || *c == '"' || *c == '\\';

		plain &= !escaped && *c != ' ';
		if (escaped)
			buf_printf(&text, "\\%03o", *c);
		else
			buf_add_char(&text, (char)*c);
	}
	AUTO_FREE char *body = buf_take(&text);

	return plain ? xasprintf("%s%s", prefix, body) : xasprintf("\"%s%s\"", prefix, body);
}

static void add_blob_id(struct buf *out, const struct side *side)
{
	git_oid id = { 0 };

	if (side->mode)
		(void)git_odb_hash(&id, buf_str(&side->content), side->content.len,
				   GIT_OBJECT_BLOB);
	buf_add_str(out, git_oid_tostr_s(&id));
}

static int make_hunks(const struct side *old, const struct side *new, git_buf *text)
{
	git_diff_options options;
	git_patch *patch = NULL;
	int r = git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);

	options.flags = GIT_DIFF_SHOW_BINARY;
	r = r	  ?:
		    git_patch_from_buffers(&patch, buf_str(&old->content), old->content.len, "x",
					   buf_str(&new->content), new->content.len, "x", &options);
	r = r ?: git_patch_to_buf(text, patch);
	git_patch_free(patch);
	return r < 0 ? -EIO : 0;
}

static void add_modes(struct buf *out, const struct side *old, const struct side *new)
{
	if (!old->mode)
		buf_printf(out, "new file mode %o\n", new->mode);
	else if (!new->mode)
		buf_printf(out, "deleted file mode %o\n", old->mode);
	else if (old->mode != new->mode)
		buf_printf(out, "old mode %o\nnew mode %o\n", old->mode, new->mode);
}

static int add_file(struct buf *out, const char *path, const struct side *old,
		    const struct side *new)
{
	AUTO_FREE char *a = quote("a/", path), *b = quote("b/", path);
	__attribute__((cleanup(git_buf_dispose))) git_buf text = { 0 };
	int r = make_hunks(old, new, &text);
	const char *hunks = text.size ? strstr(text.ptr, "\n@@ ") : NULL;
	const char *body = hunks || !text.size ? hunks : strstr(text.ptr, "\nGIT binary patch\n");

	if (r < 0 || (!body && old->mode == new->mode))
		return r;
	buf_printf(out, "diff --git %s %s\n", a, b);
	add_modes(out, old, new);
	if (!body && old->mode && new->mode)
		return 0;
	buf_add_str(out, "index ");
	add_blob_id(out, old);
	buf_add_str(out, "..");
	add_blob_id(out, new);
	if (old->mode == new->mode)
		buf_printf(out, " %o", old->mode);
	buf_add_char(out, '\n');
	if (hunks)
		buf_printf(out, "--- %s\n+++ %s\n", old->mode ? a : "/dev/null",
			   new->mode ? b : "/dev/null");
	if (body)
		buf_add(out, body + 1, text.size - (size_t)(body + 1 - text.ptr));
	return 0;
}

static int read_old(struct host_git *git, const struct change *change, struct side *side)
{
	AUTO_ENTRY struct node old = ENTRY_INIT;

	if (git->changes->live)
		return live_change_read(git->changes, change, false, PATCH_FILE_MAX,
					&side->content);
	return host_git_find_old(git, change, &old) ?:
		       entry_read(&old, PATCH_FILE_MAX, &side->content);
}

static int read_new(const struct changes *changes, const struct change *change, struct side *side)
{
	AUTO_ENTRY struct node new = ENTRY_INIT;

	if (changes->live)
		return live_change_read(changes, change, true, PATCH_FILE_MAX, &side->content);
	return change_find_new(changes, change, &new) ?:
		       entry_read(&new, PATCH_FILE_MAX, &side->content);
}

static int add_change(struct host_git *git, const struct change *change, struct buf *out)
{
	AUTO_SIDE struct side old = { .mode = git_mode(change->old_mode) };
	AUTO_SIDE struct side new = { .mode = git_mode(change->new_mode) };
	const struct side none = { 0 };
	int r = old.mode ? read_old(git, change, &old) : 0;

	if (r == 0 && new.mode)
		r = read_new(git->changes, change, &new);
	if (r < 0)
		return r;
	if (old.mode && new.mode && S_ISLNK(old.mode) != S_ISLNK(new.mode))
		return add_file(out, change->path, &old, &none) ?:
			       add_file(out, change->path, &none, &new);
	return add_file(out, change->path, &old, &new);
}

int patch_add(struct host_git *git, const struct change *change, struct buf *out, struct error *err)
{
	int r;

	if (change_in_git(change) || !(git_mode(change->old_mode) | git_mode(change->new_mode)))
		return 0;
	host_git_start_library(git);
	r = add_change(git, change, out);
	if (r == -EFBIG)
		return fail(err, EFBIG, "the patch lacks %.400s, which is over %d MiB%s",
			    change->path, PATCH_FILE_MAX >> 20,
			    git->changes->live ? "" : "; use apply");
	if (r == -ESTALE)
		return fail(err, ESTALE,
			    "the patch lacks %.400s: it has changed since the run started, and "
			    "what it held then is unknown; agentrun apply --merge keeps both",
			    change->path);
	if (r < 0)
		return fail(err, -r, "the patch lacks %.400s: %s", change->path, strerror(-r));
	return 0;
}
