/*
 * The word to the guard is RUN/live/trusted.INODE, a symlink whose text is the path. For git's
 * settings it is RUN/live/settings, which has them in git's syntax.
 */
#include "overlay/live/trust.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "overlay/live/aside.h"
#include "overlay/live/guard.h"
#include "overlay/live/inventory.h"
#include "overlay/live/rules.h"

#define WORD "trusted."
#define SETTINGS "settings"
#define SETTINGS_MAX (4 << 20)
#define SHOWN_BYTES_MAX 8000
#define WAITS_MAX 300
#define WAIT_US 10000

static char *word_name(ino_t ino)
{
	return xasprintf(WORD "%ju", (uintmax_t)ino);
}

bool live_trust_take(int live, const char *path, ino_t ino)
{
	AUTO_FREE char *name = word_name(ino);
	char text[2 * PATH_MAX] = "";

	return readlinkat(live, name, text, sizeof(text) - 1) > 0 && strcmp(text, path) == 0 &&
	       unlinkat(live, name, 0) == 0;
}

void live_trust_read_settings(int live, struct buf *text)
{
	(void)!read_file(live, SETTINGS, SETTINGS_MAX, text);
}

static int open_live(const char *run_dir)
{
	AUTO_FREE char *path = path_join(run_dir, LIVE_FOLDER);

	return kernel_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
}

static bool has_word(int live)
{
	AUTO_STRV struct strv names = { 0 };

	(void)!tree_list(live, &names);
	for (size_t i = 0; i < names.n; i++)
		if (text_after(names.v[i], WORD))
			return true;
	return false;
}

/* The guard holds a lock on the folder. */
void live_trust_wait(const char *run_dir)
{
	AUTO_CLOSE int live = open_live(run_dir);

	for (int i = 0; i < WAITS_MAX && has_word(live) && flock(live, LOCK_SH | LOCK_NB) < 0; i++)
		(void)usleep(WAIT_US);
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

	AUTO_FREE char *folder = path_folder(path);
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

static int open_place(const struct live_note *note)
{
	AUTO_FREE char *folder = path_folder(note->kept);

	return kernel_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0);
}

static int bring_back(int live, const struct live_note *note, int to, struct error *err)
{
	const char *name = basename(note->kept);
	AUTO_FREE char *draft = xasprintf(".agentrun-draft-%d", getpid());
	AUTO_CLOSE int from = open_place(note);
	int r = aside_renew(from, name, err);

	if (r < 0)
		return r;
	r = to < 0 ? to : move_in(live, from, name, to, note->path);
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

/* The supervisor may be the caller, and must not wait for a lease of the agent's. */
static int read_at_once(const struct node *entry, size_t max, struct buf *text)
{
	AUTO_CLOSE int fd = guard_open_entry(entry);

	if (S_ISLNK(entry->st.st_mode))
		return entry_read(entry, max, text);
	return fd < 0 ? fd : read_all(fd, max, text);
}

static bool read_plain(int dir, const char *path, struct buf *text)
{
	AUTO_ENTRY struct node file = ENTRY_INIT;

	return entry_find(&file, dir, path, false) == 0 && S_ISREG(file.st.st_mode) &&
	       read_at_once(&file, SETTINGS_MAX, text) == 0;
}

/* Whether the note is of git's settings, whose file the guard has put back without some. */
static bool find_lost_settings(const struct live_note *note, int to, struct buf *now,
			       struct buf *lost)
{
	const char *name = basename(note->path);
	AUTO_CLOSE int from = open_place(note);
	AUTO_BUF struct buf kept = { 0 };

	if ((strcmp(name, "config") != 0 && strcmp(name, "config.worktree") != 0) ||
	    faccessat(to, "HEAD", F_OK, 0) < 0 || !read_plain(to, name, now) ||
	    !read_plain(from, name, &kept))
		return false;
	rules_settings_list_gained(now, &kept, lost);
	return true;
}

/* It saves the file as git does, and reads it anew once it has git's lock. */
static int add_settings(int live, int to, const char *name, const struct buf *lost)
{
	AUTO_CLOSE int word =
		openat(live, SETTINGS, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	AUTO_FREE char *lock = xasprintf("%s.lock", name);
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int fd = -1;
	struct stat st;
	int r;

	if (word < 0 || write_all(word, buf_str(lost), lost->len) < 0 ||
	    fstatat(to, name, &st, 0) < 0 ||
	    (fd = openat(to, lock, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, st.st_mode & 0666)) < 0)
		return -errno;
	(void)!fchown(fd, st.st_uid, st.st_gid);
	r = read_plain(to, name, &text) ? 0 : -EIO;
	buf_printf(&text, "%s%s", text_ends_with(buf_str(&text), "\n") ? "" : "\n", buf_str(lost));
	r = r ?: write_all(fd, text.data, text.len);
	close_fd(&fd);
	if (r == 0 && renameat(to, lock, to, name) == 0)
		return 0;
	r = r ?: -errno;
	(void)unlinkat(to, lock, 0);
	return r;
}

int live_trust(const struct layers *layers, const char *run_dir, const char *path,
	       struct buf *settings, struct error *err)
{
	AUTO_CLOSE int live = open_live(run_dir), to = -1;
	AUTO_LIVE_NOTES struct live_notes notes = { 0 };
	AUTO_BUF struct buf now = { 0 };
	const struct live_note *note;
	int r;

	live_notes_load(&notes, run_dir);
	note = find_note(&notes, path, err);
	if (!note)
		return -ENOENT;
	to = open_parent(layers, note->path);
	if (!find_lost_settings(note, to, &now, settings))
		return bring_back(live, note, to, err);
	if ((r = add_settings(live, to, basename(note->path), settings)) < 0)
		return fail(err, -r, "cannot write %.300s: %s; the settings stay in %.400s",
			    note->path, strerror(-r), note->kept);
	(void)unlink(note->kept);
	return 0;
}

static int show_entry(const struct tree_entry *entry, void *text)
{
	AUTO_ENTRY struct node node = ENTRY_INIT;
	int r;

	if (*entry->path)
		buf_printf(text, "%s%s\n", entry->path, S_ISDIR(entry->st.st_mode) ? "/" : ":");
	if (((struct buf *)text)->len > SHOWN_BYTES_MAX)
		return -EFBIG;
	if (S_ISDIR(entry->st.st_mode))
		return 0;
	if (S_ISLNK(entry->st.st_mode))
		buf_add_str(text, "a link to ");
	r = entry_find(&node, entry->dir, entry->name, false) ?:
		    read_at_once(&node, SHOWN_BYTES_MAX, text);
	if (!text_ends_with(buf_str(text), "\n"))
		buf_add_char(text, '\n');
	return r;
}

static bool show(const struct live_note *note, int from, int to, struct buf *text)
{
	static const struct tree_visitor visitor = { .visit = show_entry };
	struct tree_entry top = { from, .name = basename(note->kept), .path = "" };
	AUTO_BUF struct buf now = { 0 };

	if (!find_lost_settings(note, to, &now, text) &&
	    (fstatat(from, top.name, &top.st, AT_SYMLINK_NOFOLLOW) < 0 ||
	     (S_ISDIR(top.st.st_mode) ? tree_walk(from, top.name, -1, &visitor, text, NULL) :
					show_entry(&top, text)) < 0))
		return false;
	return text->len <= SHOWN_BYTES_MAX && strlen(buf_str(text)) == text->len;
}

bool live_trust_show(const struct layers *layers, const char *run_dir, const char *kept,
		     struct buf *text)
{
	AUTO_LIVE_NOTES struct live_notes notes = { 0 };
	AUTO_BUF struct buf trial = { 0 };
	AUTO_CLOSE int from = -1, to = -1;
	const struct live_note *note;
	struct error err;

	live_notes_load(&notes, run_dir);
	if (!(note = find_note(&notes, kept, &err)))
		return false;
	from = open_place(note);
	to = open_parent(layers, note->path);
	return show(note, from, to, &trial) && aside_renew(from, basename(kept), &err) == 0 &&
	       show(note, from, to, text);
}
