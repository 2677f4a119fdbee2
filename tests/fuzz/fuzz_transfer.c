/* The stream that `cp` gets from a sandbox. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/strv.h"
#include "base/transfer.h"
#include "base/tree.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

static int describe(const struct tree_entry *entry, void *lines)
{
	AUTO_BUF struct buf content = { 0 };
	char target[PATH_MAX] = "";

	require(!(entry->st.st_mode & (S_ISUID | S_ISGID)));
	if (S_ISREG(entry->st.st_mode))
		require(read_file(entry->dir, entry->name, SIZE_MAX, &content) == 0);
	else if (!S_ISDIR(entry->st.st_mode))
		require(readlinkat(entry->dir, entry->name, target, sizeof(target) - 1) > 0);
	strv_take(lines, xasprintf("%s %o %zu %s%s\n", entry->path, entry->st.st_mode, content.len,
				   buf_str(&content), target));
	return 0;
}

static void list(const char *folder, struct buf *out)
{
	static const struct tree_visitor visitor = { .visit = describe };
	AUTO_STRV struct strv lines = { 0 };

	require(tree_walk(AT_FDCWD, folder, -1, &visitor, &lines, NULL) == 0);
	strv_sort_unique(&lines);
	for (size_t i = 0; i < lines.n; i++)
		buf_add_str(out, lines.v[i]);
}

static void require_same_when_copied(void)
{
	AUTO_CLOSE int stream = memory_file("copy", "", 0);
	AUTO_BUF struct buf original = { 0 }, copy = { 0 };

	require(transfer_pack(stream, "/out/top", NULL) == 0 && lseek(stream, 0, SEEK_SET) == 0);
	require(transfer_unpack(stream, "top", "/in", NULL) == 0);
	list("/out", &original);
	list("/in", &copy);
	require_same(&original, &copy);
}

void fuzz(const char *data, size_t len)
{
	AUTO_CLOSE int stream = memory_file("stream", data, len);
	struct error err = { "" };

	scratch_enter();
	if (transfer_unpack(stream, "top", "/out", &err) == 0)
		require_same_when_copied();
	else
		require(err.text[0]);
	scratch_leave();
}
