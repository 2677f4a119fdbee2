/*
 * Importing images. Checksums would keep a fuzzer out, so an input is a script, a line for each of:
 *
 *	0 PATH TEXT	an entry of a tar file, by its type: 0 file, 1 hard link, 2 symlink, 5
 *folder... L		the end of a layer, which becomes a blob B TEXT		a blob. In any TEXT,
 *$0 to $9 are the digests of the blobs so far, and @0 to @9 their hex digits
 *	F NAME TEXT	a file at the top of the layout
 *	R		the rest is a tar file as it is
 *
 * Entries that no L follows are imported as a plain root.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/image/import/import.h"
#include "store/image/import/unpack.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/tar.h"

struct script {
	struct buf tar;
	char digests[10][DIGEST_SIZE];
	size_t n_blobs;
	bool has_layout;
};

static void add_blob(struct script *s, const struct buf *content)
{
	char *digest = s->digests[s->n_blobs++ % ARRAY_LEN(s->digests)];
	struct sha256 context;
	AUTO_FREE char *path = NULL;

	sha256_init(&context);
	sha256_add(&context, buf_str(content), content->len);
	digest_finish(&context, digest);
	path = xasprintf("/in/blobs/sha256/%s", text_after(digest, DIGEST_PREFIX));
	require(make_folders("/in/blobs/sha256") == 0);
	(void)!write_new(AT_FDCWD, path, 0644, buf_str(content), content->len);
}

/* Each is also unpacked by itself, whether or not a manifest names it. */
static void end_layer(struct script *s)
{
	AUTO_CLOSE int top = -1, fd = memory_file("layer", buf_str(&s->tar), s->tar.len);
	struct error err;

	require(tree_remove(AT_FDCWD, "/out/layer", NULL) == 0 && make_folders("/out/layer") == 0);
	top = open("/out/layer", O_PATH | O_CLOEXEC);
	add_blob(s, &s->tar);
	(void)!unpack_into(top, fd, NULL, &err);
	buf_truncate(&s->tar, 0);
}

static void expand(const struct script *s, const char *text, struct buf *out)
{
	for (; text && *text; text++) {
		if (*text == '$' && ascii_is_digit(text[1]))
			buf_add_str(out, s->digests[*++text - '0']);
		else if (*text == '@' && ascii_is_digit(text[1]))
			buf_add_str(out,
				    text_after(s->digests[*++text - '0'], DIGEST_PREFIX) ?: "");
		else
			buf_add_char(out, *text);
	}
}

static void run_line(struct script *s, char *line)
{
	const char verb = *strsep(&line, " ");
	const char *name = verb == 'B' ? NULL : strsep(&line, " ");
	AUTO_BUF struct buf text = { 0 };

	expand(s, line, &text);
	if (verb == 'L') {
		end_layer(s);
	} else if (verb == 'B') {
		add_blob(s, &text);
	} else if (verb == 'F' && name && !strchr(name, '/')) {
		AUTO_FREE char *path = xasprintf("/in/%s", name);

		s->has_layout |= write_new(AT_FDCWD, path, 0644, buf_str(&text), text.len) == 0;
	} else if (verb && name) {
		tar_add(&s->tar, verb, name, buf_str(&text));
	}
}

static int require_tame(const struct tree_entry *entry, void *arg)
{
	const mode_t mode = entry->st.st_mode;

	require(!(mode & (S_ISUID | S_ISGID)) && !S_ISCHR(mode) && !S_ISBLK(mode));
	return 0;
}

/* An import that succeeds can be opened, and has the digest that reading its files gives. */
static int import_as(const char *name, const char *source, char digest[static DIGEST_SIZE])
{
	AUTO_SNAPSHOT struct snapshot made = SNAPSHOT_INIT, opened = SNAPSHOT_INIT;
	AUTO_OWNERS struct owners owners = { 0 };
	struct tree_digest read;
	struct error err;
	int r = image_import(&made, "/out", name, source, NULL, &err);

	require((image_open(&opened, NULL, "/out", name, &err) == 0) == (r == 0));
	if (r < 0)
		return r;
	require(owners_load(&owners, &opened, &err) == 0);
	if (tree_digest(opened.pin, SNAPSHOT_TREE, &read, &err) == 0)
		require_same_text(read.hex, text_after(made.digest, DIGEST_PREFIX));
	memcpy(digest, made.digest, DIGEST_SIZE);
	return 0;
}

/* The second time, the layers come from the store. */
static void try_import(const char *source)
{
	char first[DIGEST_SIZE], second[DIGEST_SIZE];

	if (import_as("image:a", source, first) == 0 && import_as("image:b", source, second) == 0)
		require_same_text(first, second);
}

void fuzz(const char *data, size_t len)
{
	static const struct tree_visitor visitor = { .visit = require_tame };
	struct cursor in = cursor_of(data, len);
	struct script s = { 0 };

	progress_mute();
	scratch_enter();
	while (in.left > 0 && *in.at != 'R') {
		AUTO_FREE char *line = fuzz_line(&in);

		run_line(&s, line);
	}
	if (cursor_skip(&in, 1))
		buf_add(&s.tar, in.at, in.left);
	if (s.has_layout) {
		try_import("/in");
	} else if (s.tar.len > 0) {
		scratch_write("/in/root.tar", s.tar.data, s.tar.len);
		try_import("/in/root.tar");
	}
	require(tree_walk(AT_FDCWD, "/out", -1, &visitor, NULL, NULL) == 0);
	scratch_leave();
	buf_free(&s.tar);
}
