/* The word to the guard is RUN/live/trusted.INODE, a symlink whose text is the path. */
#include "overlay/live/trust.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "overlay/live/aside.h"
#include "overlay/live/inventory.h"

static char *word_name(ino_t ino)
{
	return xasprintf("trusted.%ju", (uintmax_t)ino);
}

bool live_trust_take(int live, const char *path, ino_t ino)
{
	AUTO_FREE char *name = word_name(ino);
	char text[2 * PATH_MAX] = "";

	return readlinkat(live, name, text, sizeof(text) - 1) > 0 && strcmp(text, path) == 0 &&
	       unlinkat(live, name, 0) == 0;
}

/* The agent may have planted one of its own since the user read theirs, so we never choose. */
static const struct live_note *find_note(const struct live_notes *notes, const char *path,
					 struct error *err)
{
	const struct live_note *found = NULL;
	struct stat st;

	for (const struct live_note *n = notes->v; n && n < notes->v + notes->n; n++) {
		if (n->kind != NOTE_SET_ASIDE || lstat(n->kept, &st) < 0 ||
		    (strcmp(n->path, path) != 0 && strcmp(n->kept, path) != 0))
			continue;
		if (found) {
			(void)fail(err, ENOTUNIQ,
				   "%.200s was set aside more than once; agentrun diff lists where "
				   "each is kept, so name the one that you trust, such as %.400s",
				   path, found->kept);
			return NULL;
		}
		found = n;
	}
	if (!found)
		(void)fail(err, ENOENT,
			   "nothing is set aside at '%.400s'; agentrun diff lists what is", path);
	return found;
}

static int open_parent(const struct layers *layers, const char *path)
{
	const struct layer *layer = layers->v;

	if (layers->n > 1 && *(path_below(path, layers->v[1].prefix) ?: ""))
		path = path_below(path, (++layer)->prefix);

	AUTO_FREE char *folder = xstrndup(path, (size_t)(basename(path) - path));
	AUTO_CLOSE int top = layer_open_base(layer);

	return kernel_open(top, folder, O_PATH | O_DIRECTORY,
			   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

static int move_in(int live, int from, const char *name, int to, const char *path)
{
	AUTO_FREE char *word = NULL;
	struct stat st;
	int r;

	if (fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	word = word_name(st.st_ino);
	(void)unlinkat(live, word, 0);
	if (symlinkat(path, live, word) == 0 &&
	    renameat2(from, name, to, basename(path), RENAME_NOREPLACE) == 0)
		return 0;
	r = -errno;
	(void)unlinkat(live, word, 0);
	return r;
}

static int bring_back(int live, const struct live_note *note, int to, struct error *err)
{
	const char *name = basename(note->kept);
	AUTO_FREE char *folder = xstrndup(note->kept, (size_t)(name - note->kept));
	AUTO_FREE char *draft = xasprintf(".agentrun-draft-%d", getpid());
	AUTO_CLOSE int from = kernel_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0);
	int r = to < 0 ? to : move_in(live, from, name, to, note->path);

	if (r == -EXDEV && faccessat(to, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		r = -EEXIST;
	if (r == -EXDEV) {
		if ((r = aside_move(from, name, to, draft, err)) < 0)
			return r;
		if ((r = move_in(live, to, draft, to, note->path)) < 0)
			(void)!aside_move(to, draft, from, basename(note->kept), err);
	}
	return r < 0 ? fail(err, -r, "cannot bring back %.300s: %s; it stays in %.400s", note->path,
			    strerror(-r), note->kept) :
		       0;
}

int live_trust(const struct layers *layers, const char *run_dir, const char *path,
	       struct error *err)
{
	AUTO_FREE char *live_path = path_join(run_dir, LIVE_FOLDER);
	AUTO_CLOSE int live = kernel_open(AT_FDCWD, live_path, O_PATH | O_DIRECTORY, 0), to = -1;
	AUTO_LIVE_NOTES struct live_notes notes = { 0 };
	const struct live_note *note;

	live_notes_load(&notes, run_dir);
	note = find_note(&notes, path, err);
	if (!note)
		return -ENOENT;
	to = open_parent(layers, note->path);
	return bring_back(live, note, to, err);
}
