#include "overlay/changes/kept.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/changes/filesystems.h"
#include "overlay/changes/originals.h"
#include "overlay/changes/parent.h"

static int make_folder(const struct plan *plan, char **folder)
{
	AUTO_FREE char *all = path_join(plan->request->run_dir, "replaced");
	int r = make_folders(all);

	for (unsigned int n = 1; r == 0 && !*folder; n++) {
		AUTO_FREE char *path = xasprintf("%s/%u", all, n);

		if (mkdir(path, 0700) == 0)
			*folder = take_ptr(path);
		else if (errno != EEXIST)
			r = -errno;
	}
	return r;
}

static int copy_entry(const struct node *entry, int dir, const char *name)
{
	AUTO_BUF struct buf target = { 0 };
	AUTO_CLOSE int in = -1, out = -1;
	int r;

	if (S_ISLNK(entry->st.st_mode)) {
		r = entry_read(entry, PATH_MAX, &target);
		return r == 0 && symlinkat(buf_str(&target), dir, name) < 0 ? -errno : r;
	}
	if (!S_ISREG(entry->st.st_mode))
		return 0; /* a socket or a FIFO holds nothing */
	in = entry_open(entry);
	if (in < 0)
		return in;
	out = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	r = out < 0 ? -errno : tree_copy_content(in, out, &entry->st);
	if (r == 0 && fchmod(out, (entry->st.st_mode & ACCESSPERMS) | S_IRUSR) < 0)
		r = -errno;
	if (r < 0 && out >= 0)
		(void)unlinkat(dir, name, 0);
	return r;
}

/* Copies the entry to `path` in *folder, which is made first if it is NULL. */
static int keep(const struct plan *plan, char **folder, const char *path, const struct node *entry)
{
	AUTO_FREE char *names = xstrdup(path);
	int r = *folder ? 0 : make_folder(plan, folder);
	AUTO_CLOSE int dir = r ?: kernel_open(AT_FDCWD, *folder, O_PATH | O_DIRECTORY, 0);
	char *rest = names, *name;

	for (name = strsep(&rest, "/"); dir >= 0 && rest; name = strsep(&rest, "/")) {
		if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
			return -errno;
		replace_fd(&dir, kernel_open(dir, name, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS));
	}
	return dir < 0 ? dir : copy_entry(entry, dir, name);
}

int kept_save_overwritten(struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->changes->n; i++) {
		const struct change_target target = plan_target(plan, &plan->changes->v[i]);
		AUTO_ENTRY struct node here = ENTRY_INIT;
		int r;

		if (!plan->rulings[i].overwrites)
			continue;
		r = entry_find(&here, target.top, target.path, true) ?:
			    keep(plan, &plan->kept, target.change->path, &here);
		if (r < 0)
			return fail(err, -r, "cannot keep the host's %.400s: %s",
				    target.change->path, strerror(-r));
	}
	return 0;
}

static bool is_known_content(const struct plan *plan, const struct change *change,
			     const struct node *draft)
{
	AUTO_ENTRY struct node new = ENTRY_INIT, old = ENTRY_INIT, merged = ENTRY_INIT;
	AUTO_FREE char *result = xasprintf(MERGED_FOLDER "/%tu", change - plan->changes->v);

	return (change_find_new(plan->changes, change, &new) == 0 && entry_same(&new, draft)) ||
	       (change_find_old(plan->changes, change, &old) == 0 && entry_same(&old, draft)) ||
	       (entry_find(&merged, plan->changes->layers.dir, result, false) == 0 &&
		entry_same(&merged, draft));
}

static bool is_base(const struct change *change, const struct stat *st)
{
	return change_base_is_known(change) && st->st_ino == change->old_ino &&
	       timespec_ns(&st->st_mtim) == change->old_mtime_ns &&
	       (uint64_t)st->st_size == change->old_size;
}

static int clear_draft(struct plan *plan, const struct change *change, const struct parent *parent)
{
	AUTO_FREE char *name = change_draft_name(plan->changes, change), *folder = NULL;
	AUTO_FILESYSTEMS struct filesystems state = { 0 };
	AUTO_ENTRY struct node draft = ENTRY_INIT;
	int r;

	if (entry_find(&draft, parent->folder.fd, name, true) < 0)
		return 0;
	if (is_base(change, &draft.st)) {
		originals_copy(&plan->changes->layers, change, &draft);
	} else if (!is_known_content(plan, change, &draft)) {
		r = filesystems_add(&state, plan->changes->layers.dir);
		r = r ?: keep(plan, &folder, change->path, &draft) ?: filesystems_sync(&state);
		if (r < 0)
			return r;
		say("an apply that stopped left a version of %s, which is kept in %s", change->path,
		    folder);
	}
	return unlinkat(parent->folder.fd, name, 0) < 0 ? -errno : 0;
}

int kept_clear_drafts(struct plan *plan, struct error *err)
{
	AUTO_PARENT struct parent parent = PARENT_INIT;

	for (size_t i = 0; i < plan->changes->n; i++) {
		const struct change_target target = plan_target(plan, &plan->changes->v[i]);
		int r;

		if (plan->journal.v[i].state != JOURNAL_STARTED ||
		    parent_enter(&parent, target.top, target.path) < 0)
			continue;
		r = clear_draft(plan, target.change, &parent);
		if (r < 0)
			return fail(err, -r, "cannot clear away the draft of %.400s: %s",
				    target.change->path, strerror(-r));
	}
	return 0;
}
