/*
 * The notes are framed as overlay/changes/listing.h says. For each path that the guard named, a
 * record has the kind of note and the number of its folder in aside/.
 */
#include "overlay/live/aside.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "overlay/changes/listing.h"
#include "overlay/live/inventory.h"

const struct note_form note_forms[] = {
	[NOTE_SET_ASIDE] = { "set-aside", "set aside ",
			     ", which the host would act on unasked; if you trust it, it is in " },
	[NOTE_REPLACED] = { "replaced", "",
			    " was replaced on the host, and unguarded for that moment: check it" },
	[NOTE_UNCOVERED] = { "uncovered", "undo does not cover ",
			     ", which is too large, too deep or unreadable" },
	[NOTE_PRIVATE] = { "private", "what the agent set in ", " stayed in its own copy, " },
	[NOTE_SETID] = { "setid", "took the setuid and setgid bits off ", "" },
	[NOTE_ENVIRONMENT] = { "environment", "packages changed in ",
			       ", which is not guarded: you run them when you or your editor use it" },
	[NOTE_COMMITTED] = { "committed", "a new commit has its own ",
			     ", which git would check out unasked: read it with git log --all -p" },
	[NOTE_STAGED] = { "staged", "git's index has its own ",
			  ", which git would check out unasked: read it with git diff --cached" },
	[NOTE_REF] = { "ref", "the new ref ",
		       " stands in for another ref or object: unless you made it, delete it" },
	[NOTE_OBJECT] = { "object", "git's object ",
			  " was overwritten: agentrun undo with that path puts it back" },
	[NOTE_UNCHECKED] = { "unchecked", "",
			     " could not be checked for hooks and settings: read git's diff" },
	[NOTE_CHECKED_OUT] = { "checked-out", "",
			       " is now as one of your commits has it: unless you checked that out, read it" },
	[NOTE_WORK_TREE] = { "work-tree", "the work tree ",
			     " has your hooks or settings, but what they run there is not guarded" },
};

int aside_make_way(int kept, const char *path)
{
	AUTO_CLOSE int dir = kernel_open(kept, "", O_PATH, 0);
	AUTO_FREE char *names = xstrdup(path);

	for (char *rest = names, *name; dir >= 0 && (name = strsep(&rest, "/")) && rest;) {
		if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
			return -errno;
		replace_fd(&dir, kernel_open(dir, name, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS));
	}
	return take_fd(&dir);
}

/* A socket or FIFO has nothing to keep. */
static int copy_entry(const struct node *entry, int to, const char *name, struct error *err)
{
	AUTO_BUF struct buf target = { 0 };
	AUTO_CLOSE int copy = -1;
	int r;

	if (S_ISLNK(entry->st.st_mode))
		return entry_read(entry, PATH_MAX, &target) < 0 ||
				       symlinkat(buf_str(&target), to, name) < 0 ?
			       fail_errno(err, "cannot copy a symlink") :
			       0;
	if (!S_ISREG(entry->st.st_mode) && !S_ISDIR(entry->st.st_mode))
		return 0;
	(void)chmod(FD_PATH(entry->fd), (entry->st.st_mode & ACCESSPERMS) | S_IRUSR);
	r = tree_copy(entry->fd, to, name,
		      &(struct tree_copy_options){ .exact = S_ISDIR(entry->st.st_mode) }, err);
	if (r < 0)
		return r;
	copy = kernel_open(to, name, O_RDONLY, RESOLVE_NO_SYMLINKS);
	if (copy < 0 || (S_ISDIR(entry->st.st_mode) ? syncfs(copy) : fsync(copy)) < 0)
		return fail_errno(err, "cannot write the copy");
	return 0;
}

static int move_by_copy(int dir, const char *name, int to, const char *path, struct error *err)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	AUTO_FREE char *spare = NULL;
	struct timespec now;
	int r;

	(void)clock_gettime(CLOCK_REALTIME, &now);
	spare = xasprintf(".agentrun-aside-%" PRIx64, timespec_ns(&now));
	if (renameat(dir, name, dir, spare) < 0)
		return fail_errno(err, "cannot move %.400s", path);
	r = entry_find(&entry, dir, spare, false);
	if (r < 0 || to < 0)
		r = fail(err, -(r ?: to), "%s", strerror(-(r ?: to)));
	r = r ?: copy_entry(&entry, to, basename(path), err) ?: tree_remove(dir, spare, err);
	if (r < 0)
		error_prefix(err, "cannot move %.400s, which is now %s in its folder", path, spare);
	return r;
}

int aside_move(int dir, const char *name, int kept, const char *path, struct error *err)
{
	AUTO_CLOSE int to = aside_make_way(kept, path);

	if (to >= 0 && renameat2(dir, name, to, basename(path), RENAME_NOREPLACE) == 0)
		return 0;
	return move_by_copy(dir, name, to, path, err);
}

int aside_move_back(int from, const char *name, int to)
{
	AUTO_FREE char *draft = xasprintf(".agentrun-draft-%d", getpid());
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	struct error err;
	int r;

	if (renameat2(from, name, to, name, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EXDEV)
		return -errno;
	r = entry_find(&entry, from, name, false) ?: copy_entry(&entry, to, draft, &err);
	if (r == 0 && renameat2(to, draft, to, name, RENAME_NOREPLACE) < 0)
		r = -errno;
	(void)!tree_remove(r < 0 ? to : from, r < 0 ? draft : name, NULL);
	return r;
}

int aside_renew(int dir, const char *name, struct error *err)
{
	AUTO_FREE char *draft = xasprintf(".agentrun-draft-%d", getpid());
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	int r = entry_find(&entry, dir, name, false);

	if (r < 0)
		return fail(err, -r, "cannot open %.400s: %s", name, strerror(-r));
	r = copy_entry(&entry, dir, draft, err);
	(void)!fchownat(dir, draft, entry.st.st_uid, entry.st.st_gid, AT_SYMLINK_NOFOLLOW);
	if (r == 0 && renameat2(dir, draft, dir, name, RENAME_EXCHANGE) < 0 &&
	    (errno != EINVAL || tree_remove(dir, name, err) < 0 ||
	     renameat(dir, draft, dir, name) < 0))
		return fail_errno(err, "cannot replace %.400s with its copy, %s", name, draft);
	(void)!tree_remove(dir, draft, NULL);
	return r;
}

int live_notes_add(int live, enum note_kind kind, size_t number, const char *path)
{
	AUTO_CLOSE int fd =
		openat(live, ASIDE_NOTES, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	AUTO_BUF struct buf text = { 0 };

	if (fd < 0)
		return -errno;
	if (lseek(fd, 0, SEEK_END) == 0)
		listing_start(&text, ASIDE_NOTES);
	listing_add(&text, (uint64_t[]){ kind, number }, 2, path);
	return write_all(fd, text.data, text.len);
}

void live_notes_load(struct live_notes *notes, const char *run_dir)
{
	AUTO_FREE char *live = path_join(run_dir, LIVE_FOLDER);
	AUTO_CLOSE int dir = kernel_open(AT_FDCWD, live, O_PATH | O_DIRECTORY, 0);
	AUTO_LISTING struct listing listing = { 0 };
	uint64_t numbers[2];

	if (listing_load_growing(&listing, dir, ASIDE_NOTES) < 0)
		return;
	for (char *path; (path = listing_next(&listing));) {
		struct live_note note = { 0 };

		if (!listing_numbers(&path, numbers, 2) || numbers[0] >= NOTE_KINDS)
			continue;
		note = (struct live_note){ (enum note_kind)numbers[0], xstrdup(path), NULL };
		if (note.kind == NOTE_SET_ASIDE || note.kind == NOTE_PRIVATE)
			note.kept = xasprintf("%s/" ASIDE_FOLDER "/%" PRIu64 "/%s", live,
					      numbers[1], path);
		ARRAY_PUSH(notes->v, notes->n, note);
	}
}

void live_notes_free(struct live_notes *notes)
{
	for (size_t i = 0; i < notes->n; i++) {
		free(notes->v[i].path);
		free(notes->v[i].kept);
	}
	free(notes->v);
}

void live_notes_say(const char *run_dir, size_t max)
{
	AUTO_LIVE_NOTES struct live_notes notes = { 0 };
	size_t count = 0;
	struct stat st;

	live_notes_load(&notes, run_dir);
	for (const struct live_note *n = notes.v; n && n < notes.v + notes.n; n++) {
		const bool brought_back = n->kept && lstat(n->kept, &st) < 0 && errno == ENOENT;

		if (!brought_back && count++ < max)
			say("%s%.300s%s%.600s", note_forms[n->kind].before, n->path,
			    note_forms[n->kind].after, n->kept ?: "");
	}
	if (count > max)
		say("and %zu more, which agentrun diff lists", count - max);
}
