#include "overlay/changes/write.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"

/* The name is fixed, so that a second attempt removes what an interrupted one left. */
#define TEMP_NAME ".agentrun-draft"

struct writer {
	const struct changes *changes;
	enum write_style style;
	void *hard_links; /* a search tree of struct hard_link */
};

/* Where a hard-linked file was first written. Copying it for each name could fill the disk. */
struct hard_link {
	ino_t ino;
	const struct change_target *first;
};

/* The folder that holds a target. It is made writable until parent_close(). */
struct parent {
	struct node folder;
	const char *name;
	bool unlocked;
};

static mode_t wanted_mode(const struct change *change)
{
	return change->new_mode & (S_ISDIR(change->new_mode) ? ~0u : S_IFMT | ACCESSPERMS);
}

bool change_can_be_written(const struct change *change)
{
	mode_t mode = change->new_mode;

	return !(change->flags & CHANGE_TOO_DEEP) && !text_ends_with(change->path, TEMP_NAME) &&
	       (!mode || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode));
}

static bool has_old(const struct changes *changes, const struct change *change,
		    const struct node *here)
{
	AUTO_ENTRY struct node old = ENTRY_INIT;
	char digest[CHANGE_DIGEST_HEX + 1];

	if ((change->flags & CHANGE_STALE) || here->st.st_mode != change->old_mode)
		return false;
	if (here->st.st_ino == change->old_ino &&
	    timespec_ns(&here->st.st_ctim) == change->old_ctime_ns)
		return true;
	if (change_find_old(changes, change, &old) == 0 && change_is_old(changes, change, &old))
		return entry_same(&old, here);
	if (!*change->old_digest)
		return false;
	change_digest(here, digest);
	return strcmp(digest, change->old_digest) == 0;
}

static enum target_state examine_absent(const struct change *change, int why)
{
	if (why != -ENOENT && why != -ENOTDIR)
		return TARGET_CONFLICT;
	if (!change->new_mode)
		return TARGET_UP_TO_DATE;
	if (why == -ENOTDIR)
		return TARGET_BLOCKED;
	/* An interrupted swap of a folder and a file leaves neither. */
	if (S_ISDIR(change->old_mode) || S_ISDIR(change->new_mode))
		return TARGET_UNCHANGED;
	return change->old_mode || (change->flags & CHANGE_STALE) ? TARGET_CONFLICT :
								    TARGET_UNCHANGED;
}

enum target_state target_examine(const struct changes *changes, const struct change_target *target)
{
	AUTO_ENTRY struct node here = ENTRY_INIT, new = ENTRY_INIT;
	const struct change *change = target->change;
	int r = entry_find(&here, target->top, target->path, true);
	bool same_mode = r == 0 && here.st.st_mode == wanted_mode(change);

	if (r < 0)
		return examine_absent(change, r);
	if (S_ISDIR(here.st.st_mode)) {
		if (same_mode)
			return TARGET_UP_TO_DATE;
		return S_ISDIR(change->old_mode) || S_ISDIR(change->new_mode) ? TARGET_UNCHANGED :
										TARGET_CONFLICT;
	}
	if (same_mode && change_find_new(changes, change, &new) == 0 && entry_same(&new, &here))
		return TARGET_UP_TO_DATE;
	return has_old(changes, change, &here) ? TARGET_UNCHANGED : TARGET_CONFLICT;
}

/* What root makes belongs to whoever has the file that it replaces, or else the folder. */
static int inherit_owner(const struct writer *w, const struct parent *parent, const char *name)
{
	struct stat like;

	if (w->style != WRITE_AS_EDIT)
		return 0;
	if (fstatat(parent->folder.fd, parent->name, &like, AT_SYMLINK_NOFOLLOW) < 0 ||
	    S_ISDIR(like.st_mode)) {
		if (geteuid() != 0)
			return 0;
		like = parent->folder.st;
	}
	if (geteuid() != 0)
		like.st_uid = (uid_t)-1;
	/* A group that we are not in cannot be kept. */
	if (fchownat(parent->folder.fd, name, like.st_uid, like.st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EPERM && errno != EINVAL)
		return -errno;
	return 0;
}

static void parent_close(struct parent *parent)
{
	if (parent->unlocked)
		(void)chmod(FD_PATH(parent->folder.fd), parent->folder.st.st_mode & ALLPERMS);
	entry_close(&parent->folder);
}
#define AUTO_PARENT __attribute__((cleanup(parent_close)))

static int parent_open(struct parent *parent, int top, const char *path)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *folder = xstrndup(path, slash ? (size_t)(slash - path) : 0);
	int r = entry_find(&parent->folder, top, folder, true);
	mode_t mode = parent->folder.st.st_mode;

	if (r < 0 || !S_ISDIR(mode))
		return r ?: -ENOTDIR;
	parent->name = slash ? slash + 1 : path;
	if ((mode & S_IRWXU) != S_IRWXU)
		parent->unlocked =
			chmod(FD_PATH(parent->folder.fd), (mode & ALLPERMS) | S_IRWXU) == 0;
	return 0;
}

static int make_folder(const struct writer *w, const struct parent *parent, mode_t mode)
{
	if (mkdirat(parent->folder.fd, parent->name, mode) < 0)
		return errno == EEXIST ? 0 : -errno;
	return inherit_owner(w, parent, parent->name);
}

/* Folders that were only the way to a mount point, or that the host has removed. */
static int make_parents(const struct writer *w, const struct change_target *target)
{
	AUTO_FREE char *path = xstrdup(target->path);
	int r = 0;

	for (char *slash = path; r == 0 && (slash = strchr(slash, '/')); *slash++ = '/') {
		AUTO_PARENT struct parent parent = { .folder = ENTRY_INIT };

		*slash = '\0';
		r = parent_open(&parent, target->top, path);
		r = r ?: make_folder(w, &parent, 0755);
	}
	return r;
}

static int compare_inodes(const void *left, const void *right)
{
	const struct hard_link *a = left, *b = right;

	return (a->ino > b->ino) - (a->ino < b->ino);
}

static bool link_to_earlier(struct writer *w, const struct change_target *target,
			    const struct node *new, const struct parent *parent)
{
	AUTO_PARENT struct parent first = { .folder = ENTRY_INIT };
	struct hard_link *link = xmalloc(sizeof(*link)), **found;

	*link = (struct hard_link){ new->st.st_ino, target };
	found = tsearch(link, &w->hard_links, compare_inodes);
	if (found && *found == link)
		return false;
	free(link);
	return found && parent_open(&first, (*found)->first->top, (*found)->first->path) == 0 &&
	       linkat(first.folder.fd, first.name, parent->folder.fd, TEMP_NAME, 0) == 0;
}

static int make_temp_file(const struct writer *w, const struct change *change,
			  const struct node *new, const struct parent *parent)
{
	AUTO_CLOSE int in = entry_open(new), out = -1;
	int r;

	if (in < 0)
		return in;
	out = openat(parent->folder.fd, TEMP_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	r = out < 0 ? -errno : tree_copy_content(in, out, &new->st);
	if (r < 0)
		return r;
	if (fchmod(out, change->new_mode & ACCESSPERMS) < 0 ||
	    (w->style == WRITE_AS_EDIT && change->old_mode && fdatasync(out) < 0))
		return -errno;
	return 0;
}

static int make_temp(struct writer *w, const struct change_target *target,
		     const struct parent *parent)
{
	AUTO_ENTRY struct node new = ENTRY_INIT;
	AUTO_BUF struct buf link_text = { 0 };
	int r = change_find_new(w->changes, target->change, &new);

	if (r < 0)
		return r;
	if (S_ISLNK(new.st.st_mode)) {
		r = entry_read(&new, PATH_MAX, &link_text);
		if (r == 0 && symlinkat(buf_str(&link_text), parent->folder.fd, TEMP_NAME) < 0)
			r = -errno;
	} else if (new.st.st_nlink == 1 || !link_to_earlier(w, target, &new, parent)) {
		r = make_temp_file(w, target->change, &new, parent);
	}
	if (r == 0 && w->style == WRITE_AS_COPY &&
	    utimensat(parent->folder.fd, TEMP_NAME,
		      (struct timespec[]){ new.st.st_atim, new.st.st_mtim },
		      AT_SYMLINK_NOFOLLOW) < 0)
		r = -errno;
	return r ?: inherit_owner(w, parent, TEMP_NAME);
}

static int put_file(struct writer *w, const struct change_target *target,
		    const struct parent *parent)
{
	int dir = parent->folder.fd, r;

	(void)unlinkat(dir, TEMP_NAME, 0);
	r = make_temp(w, target, parent);
	if (r == 0 && renameat(dir, TEMP_NAME, dir, parent->name) < 0 &&
	    (errno != EISDIR || unlinkat(dir, parent->name, AT_REMOVEDIR) < 0 ||
	     renameat(dir, TEMP_NAME, dir, parent->name) < 0))
		r = -errno;
	if (r < 0)
		(void)unlinkat(dir, TEMP_NAME, 0);
	return r;
}

static int put(struct writer *w, const struct change_target *target)
{
	AUTO_PARENT struct parent parent = { .folder = ENTRY_INIT };
	int r = parent_open(&parent, target->top, target->path);
	struct stat st;

	if (r == -ENOENT)
		r = make_parents(w, target) ?: parent_open(&parent, target->top, target->path);
	if (r < 0)
		return r;
	if (!S_ISDIR(target->change->new_mode))
		return put_file(w, target, &parent);
	if (fstatat(parent.folder.fd, parent.name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    !S_ISDIR(st.st_mode) && unlinkat(parent.folder.fd, parent.name, 0) < 0)
		return -errno;
	return make_folder(w, &parent, 0700);
}

static int remove_target(const struct change_target *target)
{
	AUTO_PARENT struct parent parent = { .folder = ENTRY_INIT };
	int r = parent_open(&parent, target->top, target->path);

	if (r == 0 && unlinkat(parent.folder.fd, parent.name, 0) < 0 &&
	    (errno != EISDIR || unlinkat(parent.folder.fd, parent.name, AT_REMOVEDIR) < 0))
		r = -errno;
	return r == -ENOENT || r == -ENOTDIR || r == -ENOTEMPTY || r == -EEXIST ? 0 : r;
}

static int set_folder_mode(const struct change_target *target)
{
	AUTO_ENTRY struct node folder = ENTRY_INIT;
	int r = entry_find(&folder, target->top, target->path, true);

	if (r < 0 || !S_ISDIR(folder.st.st_mode))
		return r ?: -ENOTDIR;
	return chmod(FD_PATH(folder.fd), target->change->new_mode & ALLPERMS) < 0 ? -errno : 0;
}

static bool replaces_folder(const struct change *change)
{
	return S_ISDIR(change->old_mode) && !S_ISDIR(change->new_mode);
}

/* Going down: what is new, unless a folder must be emptied for it first. */
static int first_pass(struct writer *w, const struct change_target *target)
{
	const struct change *change = target->change;

	return change->new_mode && !replaces_folder(change) ? put(w, target) : 0;
}

/* Coming back up, so that a folder comes after what it holds. */
static int second_pass(struct writer *w, const struct change_target *target)
{
	const struct change *change = target->change;

	if (!change->new_mode)
		return remove_target(target);
	if (S_ISDIR(change->new_mode))
		return set_folder_mode(target);
	return replaces_folder(change) ? put(w, target) : 0;
}

int changes_write(const struct changes *changes, const struct change_target *v, size_t n,
		  enum write_style style, struct error *err)
{
	struct writer w = { .changes = changes, .style = style };
	const struct change_target *at = NULL;
	int r = 0;

	for (size_t i = 0; r == 0 && i < n; i++)
		r = first_pass(&w, at = &v[i]);
	for (size_t i = n; r == 0 && i > 0; i--)
		r = second_pass(&w, at = &v[i - 1]);
	tdestroy(w.hard_links, free);
	if (r < 0)
		return fail(err, -r, "cannot write %.400s: %s", at->change->path, strerror(-r));
	return 0;
}
