#include "overlay/changes/originals.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/tree.h"

#define FOLDER "originals"

static char *path_of(const struct change *change)
{
	return xasprintf(FOLDER "/%u-%" PRIu64 "-%" PRIu64, change->layer, change->old_ino,
			 change->old_ctime_ns);
}

/* A diff of a live run and its supervisor may both be at work here. */
static char *start_draft(int dir)
{
	char *draft = xasprintf(FOLDER "/new-%d", getpid());

	(void)mkdirat(dir, FOLDER, 0700);
	(void)unlinkat(dir, draft, 0);
	return draft;
}

static void finish_draft(int dir, const char *draft, const struct change *change, bool whole)
{
	AUTO_FREE char *path = path_of(change);

	if (!whole || renameat(dir, draft, dir, path) < 0)
		(void)unlinkat(dir, draft, 0);
}

static bool can_be_kept(const struct layers *layers, const struct change *change)
{
	return (S_ISREG(change->old_mode) || S_ISLNK(change->old_mode)) &&
	       change_base_is_known(change) && !layers->v[change->layer].digest;
}

bool change_is_on_host(const struct change *change, const struct stat *st)
{
	if (!change_base_is_known(change) || st->st_mode != change->old_mode)
		return false;
	return S_ISDIR(st->st_mode) ||
	       (st->st_ino == change->old_ino &&
		timespec_ns(&st->st_ctim) == change->old_ctime_ns &&
		(change->old_size == SIZE_UNKNOWN || change->old_size == (uint64_t)st->st_size));
}

int originals_find_on_host(const struct changes *changes, const struct change *change,
			   struct node *entry)
{
	AUTO_CLOSE int top = layer_open_base(&changes->layers.v[change->layer]);

	return top < 0 ? top : entry_find(entry, top, change_layer_path(changes, change), false);
}

/* These files are not synced, so a power cut can leave one short. */
static bool is_whole(const struct change *change, const struct stat *st)
{
	return change->old_size == SIZE_UNKNOWN || change->old_size == (uint64_t)st->st_size;
}

int originals_find(const struct layers *layers, const struct change *change, struct node *entry)
{
	AUTO_FREE char *path = path_of(change);
	struct node found = ENTRY_INIT;

	if (!can_be_kept(layers, change) || entry_find(&found, layers->dir, path, true) < 0 ||
	    !is_whole(change, &found.st)) {
		entry_close(&found);
		return -ESTALE;
	}
	*entry = found;
	return 0;
}

bool originals_have(const struct layers *layers, const struct change *change)
{
	AUTO_FREE char *path = path_of(change);
	struct stat st;

	return fstatat(layers->dir, path, &st, AT_SYMLINK_NOFOLLOW) == 0 && is_whole(change, &st);
}

int change_find_old(const struct changes *changes, const struct change *change, struct node *entry)
{
	struct node now = ENTRY_INIT;

	if (!change->old_mode)
		return -ENOENT;
	if (originals_find(&changes->layers, change, entry) == 0)
		return 0;
	if (originals_find_on_host(changes, change, &now) < 0 ||
	    !(changes->layers.v[change->layer].digest || change_is_on_host(change, &now.st))) {
		entry_close(&now);
		return -ESTALE;
	}
	*entry = now;
	return 0;
}

void originals_write(const struct layers *layers, const struct change *change, const char *bytes,
		     size_t len)
{
	AUTO_FREE char *draft = start_draft(layers->dir);
	int r = S_ISLNK(change->old_mode) ? symlinkat(bytes, layers->dir, draft) :
					    write_new(layers->dir, draft, 0600, bytes, len);

	finish_draft(layers->dir, draft, change, r == 0);
}

void originals_copy(const struct layers *layers, const struct change *change,
		    const struct node *entry)
{
	AUTO_BUF struct buf target = { 0 };
	AUTO_CLOSE int in = -1, out = -1;
	AUTO_FREE char *draft = NULL;
	struct stat after;

	if (S_ISLNK(entry->st.st_mode)) {
		if (entry_read(entry, PATH_MAX, &target) == 0)
			originals_write(layers, change, buf_str(&target), target.len);
		return;
	}
	in = entry_open(entry);
	if (in < 0)
		return;
	draft = start_draft(layers->dir);
	out = openat(layers->dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	finish_draft(layers->dir, draft, change,
		     out >= 0 && tree_copy_content(in, out, &entry->st) == 0 &&
			     fstat(in, &after) == 0 &&
			     timespec_ns(&after.st_mtim) == timespec_ns(&entry->st.st_mtim));
}

void originals_keep(const struct changes *changes, const struct change *change)
{
	AUTO_ENTRY struct node now = ENTRY_INIT;

	if (can_be_kept(&changes->layers, change) && !originals_have(&changes->layers, change) &&
	    originals_find_on_host(changes, change, &now) == 0 &&
	    change_is_on_host(change, &now.st))
		originals_copy(&changes->layers, change, &now);
}

bool originals_adopt(const struct layers *layers, const struct change *change, int dir,
		     const char *name)
{
	AUTO_FREE char *original = path_of(change);
	AUTO_FREE char *path =
		xasprintf("%s%s", original, originals_have(layers, change) ? ".replaced" : "");

	return renameat(dir, name, layers->dir, path) == 0 ||
	       (errno == ENOENT && mkdirat(layers->dir, FOLDER, 0700) == 0 &&
		renameat(dir, name, layers->dir, path) == 0);
}

void originals_link(int from_dir, const struct change *from, int to_dir, const struct change *to)
{
	AUTO_FREE char *old_path = path_of(from), *new_path = path_of(to);

	(void)mkdirat(to_dir, FOLDER, 0700);
	(void)!linkat(from_dir, old_path, to_dir, new_path, 0);
}
