/*
 * An edit writes its files in batches. Each is an O_TMPFILE until the batch is synced, so neither a
 * kill nor a power cut leaves a part of one in the user's folder.
 */
#include "overlay/changes/write.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "overlay/changes/draft.h"
#include "overlay/changes/filesystems.h"
#include "overlay/changes/originals.h"

#define DRAFT_NAME ".agentrun-draft"
#define BATCH_MAX 16384

struct pending {
	const struct change_target *target;
	int file; /* unnamed, or -1 */
};

struct writer {
	struct drafter drafter;
	struct parent parent;
	struct filesystems filesystems;
	bool unsynced;
	struct pending *batch;
	size_t n, batch_max;
	const struct change_target *failed;
};

mode_t change_written_mode(const struct change *change)
{
	return change->new_mode & (S_ISDIR(change->new_mode) ? ~0u : S_IFMT | ACCESSPERMS);
}

bool change_can_be_written(const struct change *change)
{
	mode_t mode = change->new_mode;

	return !(change->flags & CHANGE_TOO_DEEP) && !strstr(change->path, DRAFT_NAME) &&
	       (!mode || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode));
}

char *change_draft_name(const struct changes *changes, const struct change *change)
{
	return xasprintf(DRAFT_NAME "-%jx-%tu", (uintmax_t)timespec_ns(&changes->layers.started),
			 change - changes->v);
}

static bool is_edit(const struct writer *w)
{
	return w->drafter.style == WRITE_AS_EDIT;
}

static int sync_if_needed(struct writer *w)
{
	const bool needed = is_edit(w) && w->unsynced;

	w->unsynced = false;
	return needed ? filesystems_sync(&w->filesystems) : 0;
}

static int enter(struct writer *w, int top, const char *path)
{
	int r = parent_enter(&w->parent, top, path);

	if (r <= 0 || !is_edit(w))
		return MIN(r, 0);
	/* An apply of version 0.1.0 that was interrupted left its draft under the bare name. */
	(void)unlinkat(w->parent.folder.fd, DRAFT_NAME, 0);
	return filesystems_add(&w->filesystems, w->parent.folder.fd);
}

/* The mode in the run of the folder above the change from which `rest` leads to its target. */
static mode_t folder_mode(const struct changes *changes, const struct change *change,
			  const char *rest)
{
	AUTO_FREE char *path = xstrdup(change_layer_path(changes, change));
	const int top = layer_top(&changes->layers, &changes->layers.v[change->layer]);
	AUTO_ENTRY struct node folder = ENTRY_INIT;

	for (; rest; rest = strchr(rest + 1, '/'))
		*(strrchr(path, '/') ?: path) = '\0';
	return entry_find(&folder, top, path, changes->at_rest) == 0 ? folder.st.st_mode : 0755;
}

/* It makes the folders that were only the way to a mount point, or that the host has removed. */
static int enter_or_make(struct writer *w, const struct change_target *target)
{
	AUTO_FREE char *path = NULL;
	int r = enter(w, target->top, target->path);

	if (r != -ENOENT)
		return r;
	path = xstrdup(target->path);
	for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
		const mode_t mode = folder_mode(w->drafter.changes, target->change, slash);

		*slash = '\0';
		r = enter(w, target->top, path) ?: draft_make_folder(&w->drafter, &w->parent, mode);
		if (r < 0)
			return r;
	}
	return enter(w, target->top, target->path);
}

/* A file with other names could still change, so the run takes a copy of that. */
static int drop_displaced(const struct writer *w, const struct change_target *target,
			  const char *draft)
{
	const struct layers *layers = &w->drafter.changes->layers;
	const int dir = w->parent.folder.fd;
	AUTO_ENTRY struct node old = ENTRY_INIT;

	if (target->seen_is_base && target->seen.links == 1 &&
	    originals_adopt(layers, target->change, dir, draft))
		return 0;
	if (target->seen_is_base && !originals_have(layers, target->change) &&
	    entry_find(&old, dir, draft, true) == 0)
		originals_copy(layers, target->change, &old);
	return unlinkat(dir, draft, 0) < 0 && errno != ENOENT ? -errno : 0;
}

/* Its folder has been entered. */
static int remove_file(struct writer *w, const struct change_target *target)
{
	AUTO_FREE char *draft = NULL;

	if (!is_edit(w))
		return unlinkat(w->parent.folder.fd, w->parent.name, 0) < 0 ? -errno : 0;
	if (!target->seen.mode || S_ISDIR(target->seen.mode))
		return -EISDIR;
	draft = change_draft_name(w->drafter.changes, target->change);
	return swap_out(w->parent.folder.fd, draft, w->parent.name, &target->seen) ?:
		       drop_displaced(w, target, draft);
}

static int put_copy(struct writer *w, const struct change_target *target)
{
	AUTO_FREE char *draft = change_draft_name(w->drafter.changes, target->change);
	const int dir = w->parent.folder.fd;
	const char *name = w->parent.name;
	int r = draft_make(&w->drafter, target, &w->parent, draft);

	if (r == 0 && renameat(dir, draft, dir, name) < 0 &&
	    (errno != EISDIR || unlinkat(dir, name, AT_REMOVEDIR) < 0 ||
	     renameat(dir, draft, dir, name) < 0)) {
		r = -errno;
		(void)unlinkat(dir, draft, 0);
	}
	return r;
}

static int give_name(int file, int dir, const char *name)
{
	/* The first way is faster, but takes a capability before Linux 6.10. */
	if (linkat(file, "", dir, name, AT_EMPTY_PATH) == 0 ||
	    (errno == ENOENT && linkat(AT_FDCWD, FD_PATH(file), dir, name, AT_SYMLINK_FOLLOW) == 0))
		return 0;
	return -errno;
}

static int put_pending(struct writer *w, const struct pending *pending)
{
	const struct change_target *target = pending->target;
	struct stamp expected = target->seen;
	AUTO_FREE char *draft = NULL;
	int r = enter(w, target->top, target->path), dir = w->parent.folder.fd;

	if (r < 0)
		return r;
	if (S_ISDIR(expected.mode)) {
		if (unlinkat(dir, w->parent.name, AT_REMOVEDIR) < 0 && errno != ENOENT)
			return errno == ENOTEMPTY || errno == ENOTDIR ? -ESTALE : -errno;
		expected.mode = 0;
	}
	if (pending->file >= 0 && !expected.mode) {
		r = give_name(pending->file, dir, w->parent.name);
		return r == -EEXIST ? -ESTALE : r;
	}
	draft = change_draft_name(w->drafter.changes, target->change);
	r = pending->file >= 0 ? give_name(pending->file, dir, draft) :
				 draft_make(&w->drafter, target, &w->parent, draft);
	r = r ?: swap_in(dir, draft, w->parent.name, &expected);
	return r == 0 && expected.mode ? drop_displaced(w, target, draft) : r;
}

static int finish_batch(struct writer *w)
{
	int r = w->n ? sync_if_needed(w) : 0;

	for (size_t i = 0; i < w->n; i++) {
		if (r == 0 && (r = put_pending(w, &w->batch[i])) < 0)
			w->failed = w->batch[i].target;
		close_fd(&w->batch[i].file);
		w->unsynced = true;
	}
	w->n = 0;
	return r;
}

static int add_to_batch(struct writer *w, const struct change_target *target)
{
	int file = draft_make_unnamed(&w->drafter, target, &w->parent);

	if (file < 0 && file != -EOPNOTSUPP)
		return file;
	w->batch[w->n++] = (struct pending){ target, MAX(file, -1) };
	w->unsynced = true;
	return w->n == w->batch_max ? finish_batch(w) : 0;
}

static int put_folder(struct writer *w, const struct change_target *target)
{
	int r = 0;

	if (!is_edit(w))
		(void)!remove_file(w, target);
	else if (target->seen.mode && !S_ISDIR(target->seen.mode))
		r = sync_if_needed(w) ?: remove_file(w, target);
	w->unsynced = true;
	return r ?: draft_make_folder(&w->drafter, &w->parent, target->change->new_mode);
}

static int put(struct writer *w, const struct change_target *target)
{
	int r = enter_or_make(w, target);

	if (r < 0)
		return r;
	if (S_ISDIR(target->change->new_mode))
		return put_folder(w, target);
	return is_edit(w) ? add_to_batch(w, target) : put_copy(w, target);
}

static bool replaces_folder(const struct change_target *target)
{
	const struct change *change = target->change;

	return change->new_mode && !S_ISDIR(change->new_mode) &&
	       (S_ISDIR(change->old_mode) || S_ISDIR(target->seen.mode));
}

static int put_unless_folder_is_there(struct writer *w, const struct change_target *target)
{
	return target->change->new_mode && !replaces_folder(target) ? put(w, target) : 0;
}

static int remove_deleted(struct writer *w, const struct change_target *target)
{
	int r;

	if (target->change->new_mode)
		return 0;
	r = sync_if_needed(w) ?: enter(w, target->top, target->path) ?: remove_file(w, target);
	if (r == -EISDIR)
		r = unlinkat(w->parent.folder.fd, w->parent.name, AT_REMOVEDIR) < 0 ? -errno : 0;
	return r == -ENOENT || r == -ENOTDIR || r == -ENOTEMPTY || r == -EEXIST ? 0 : r;
}

static int put_in_place_of_folder(struct writer *w, const struct change_target *target)
{
	return replaces_folder(target) ? put(w, target) : 0;
}

static int set_folder_mode(struct writer *w, const struct change_target *target)
{
	const mode_t mode = target->change->new_mode;
	AUTO_ENTRY struct node folder = ENTRY_INIT;
	int r = S_ISDIR(mode) ? entry_find(&folder, target->top, target->path, true) : 0;

	if (r < 0 || !S_ISDIR(mode) || folder.st.st_mode == mode)
		return r;
	if (!S_ISDIR(folder.st.st_mode))
		return -ENOTDIR;
	return chmod(FD_PATH(folder.fd), mode & ALLPERMS) < 0 ? -errno : 0;
}

/* Going backwards, a folder comes after what it holds. */
static const struct pass {
	int (*visit)(struct writer *w, const struct change_target *target);
	bool backwards;
} passes[] = {
	{ put_unless_folder_is_there, false },
	{ remove_deleted, true },
	{ put_in_place_of_folder, false },
	{ set_folder_mode, true },
};

static int run_pass(struct writer *w, const struct pass *pass, const struct change_target *v,
		    size_t n)
{
	int r = 0, finished;

	for (size_t i = 0; r == 0 && i < n; i++)
		r = pass->visit(w, w->failed = &v[pass->backwards ? n - 1 - i : i]);
	/* Even after a failure: these files need not be written again. */
	finished = finish_batch(w);
	parent_close(&w->parent);
	return finished ?: r;
}

/* Each file of a batch takes a descriptor. */
static size_t raise_batch_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) < 0)
		return 1;
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) == 0)
		files.rlim_cur = files.rlim_max;
	return MIN(files.rlim_cur / 2 + 1, BATCH_MAX);
}

int changes_write(const struct changes *changes, const struct change_target *v, size_t n,
		  enum write_style style, struct error *err)
{
	struct writer w = { .drafter = { changes, style, geteuid(), getegid(), NULL },
			    .parent = PARENT_INIT,
			    .unsynced = true };
	const mode_t mask = umask(S_IWGRP | S_IWOTH);
	int r = 0;

	/* The run's own files are synced too, so that a second attempt has them. */
	if (style == WRITE_AS_EDIT) {
		w.batch_max = raise_batch_limit();
		w.batch = xcalloc(w.batch_max, sizeof(*w.batch));
		r = filesystems_add(&w.filesystems, changes->layers.dir);
	}
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(passes); i++)
		r = run_pass(&w, &passes[i], v, n);
	if (r == 0) {
		w.failed = NULL;
		r = filesystems_sync(&w.filesystems);
	}
	(void)umask(mask);
	drafter_free(&w.drafter);
	filesystems_free(&w.filesystems);
	free(w.batch);
	if (r < 0)
		return fail(err, -r, "cannot write %.400s: %s",
			    w.failed ? w.failed->change->path : "the changes",
			    r == -ESTALE ? "it changed just now" : strerror(-r));
	return 0;
}
