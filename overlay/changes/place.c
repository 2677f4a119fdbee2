#include "overlay/changes/place.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"

/* One name will do, and a second attempt then tidies up after the first. */
#define DRAFT ".agentrun-draft"

struct placer {
	const struct changes *changes;
	enum place_manner manner;
	void *linked; /* a search tree of struct linked */
};

/* Where the first name of a file with several went. A small layer could fill the disk otherwise. */
struct linked {
	ino_t ino;
	const struct placement *first;
};

/* The folder that holds a placement, made writable for the while. */
struct site {
	struct node folder;
	const char *name;
	bool unlocked;
};

static mode_t wanted_mode(const struct change *change)
{
	return change->new_mode & (S_ISDIR(change->new_mode) ? ~0u : S_IFMT | ACCESSPERMS);
}

bool place_is_possible(const struct change *change)
{
	mode_t mode = change->new_mode;

	return !(change->flags & CHANGE_TOO_DEEP) && !text_ends_with(change->path, DRAFT) &&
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

static enum place_state examine_absent(const struct change *change, int why)
{
	if (why != -ENOENT && why != -ENOTDIR)
		return PLACE_CONFLICT;
	if (!change->new_mode)
		return PLACE_DONE;
	if (why == -ENOTDIR)
		return PLACE_BLOCKED;
	/* Between a folder and a file there is a moment with neither. */
	if (S_ISDIR(change->old_mode) || S_ISDIR(change->new_mode))
		return PLACE_PENDING;
	return change->old_mode || (change->flags & CHANGE_STALE) ? PLACE_CONFLICT : PLACE_PENDING;
}

enum place_state place_examine(const struct changes *changes, const struct placement *placement)
{
	AUTO_ENTRY struct node here = ENTRY_INIT, new = ENTRY_INIT;
	const struct change *change = placement->change;
	int r = entry_find(&here, placement->top, placement->path, true);
	bool same_mode = r == 0 && here.st.st_mode == wanted_mode(change);

	if (r < 0)
		return examine_absent(change, r);
	if (S_ISDIR(here.st.st_mode)) {
		if (same_mode)
			return PLACE_DONE;
		return S_ISDIR(change->old_mode) || S_ISDIR(change->new_mode) ? PLACE_PENDING :
										PLACE_CONFLICT;
	}
	if (same_mode && change_find_new(changes, change, &new) == 0 && entry_same(&new, &here))
		return PLACE_DONE;
	return has_old(changes, change, &here) ? PLACE_PENDING : PLACE_CONFLICT;
}

/* What root makes belongs to whoever has the file that it replaces, or else the folder. */
static int adopt(const struct placer *p, const struct site *site, const char *name)
{
	struct stat like;

	if (p->manner != PLACE_AS_EDIT)
		return 0;
	if (fstatat(site->folder.fd, site->name, &like, AT_SYMLINK_NOFOLLOW) < 0 ||
	    S_ISDIR(like.st_mode)) {
		if (geteuid() != 0)
			return 0;
		like = site->folder.st;
	}
	if (geteuid() != 0)
		like.st_uid = (uid_t)-1;
	/* A group that we are not in cannot be kept. */
	if (fchownat(site->folder.fd, name, like.st_uid, like.st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EPERM && errno != EINVAL)
		return -errno;
	return 0;
}

static void site_close(struct site *site)
{
	if (site->unlocked)
		(void)chmod(FD_PATH(site->folder.fd), site->folder.st.st_mode & ALLPERMS);
	entry_close(&site->folder);
}
#define AUTO_SITE __attribute__((cleanup(site_close)))

static int site_open(struct site *site, int top, const char *path)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *folder = xstrndup(path, slash ? (size_t)(slash - path) : 0);
	int r = entry_find(&site->folder, top, folder, true);
	mode_t mode = site->folder.st.st_mode;

	if (r < 0 || !S_ISDIR(mode))
		return r ?: -ENOTDIR;
	site->name = slash ? slash + 1 : path;
	if ((mode & S_IRWXU) != S_IRWXU)
		site->unlocked = chmod(FD_PATH(site->folder.fd), (mode & ALLPERMS) | S_IRWXU) == 0;
	return 0;
}

static int make_folder(const struct placer *p, const struct site *site, mode_t mode)
{
	if (mkdirat(site->folder.fd, site->name, mode) < 0)
		return errno == EEXIST ? 0 : -errno;
	return adopt(p, site, site->name);
}

/* Folders that were only the way to a mount point, or that the host has removed. */
static int make_parents(const struct placer *p, const struct placement *placement)
{
	AUTO_FREE char *path = xstrdup(placement->path);
	int r = 0;

	for (char *slash = path; r == 0 && (slash = strchr(slash, '/')); *slash++ = '/') {
		AUTO_SITE struct site site = { .folder = ENTRY_INIT };

		*slash = '\0';
		r = site_open(&site, placement->top, path);
		r = r ?: make_folder(p, &site, 0755);
	}
	return r;
}

static int compare_linked(const void *left, const void *right)
{
	const struct linked *a = left, *b = right;

	return (a->ino > b->ino) - (a->ino < b->ino);
}

static bool link_to_earlier(struct placer *p, const struct placement *placement,
			    const struct node *new, const struct site *site)
{
	AUTO_SITE struct site first = { .folder = ENTRY_INIT };
	struct linked *link = xmalloc(sizeof(*link)), **found;

	*link = (struct linked){ new->st.st_ino, placement };
	found = tsearch(link, &p->linked, compare_linked);
	if (found && *found == link)
		return false;
	free(link);
	return found && site_open(&first, (*found)->first->top, (*found)->first->path) == 0 &&
	       linkat(first.folder.fd, first.name, site->folder.fd, DRAFT, 0) == 0;
}

static int draft_file(const struct placer *p, const struct change *change, const struct node *new,
		      const struct site *site)
{
	AUTO_CLOSE int in = entry_open(new), out = -1;
	int r;

	if (in < 0)
		return in;
	out = openat(site->folder.fd, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	r = out < 0 ? -errno : tree_copy_content(in, out, &new->st);
	if (r < 0)
		return r;
	if (fchmod(out, change->new_mode & ACCESSPERMS) < 0 ||
	    (p->manner == PLACE_AS_EDIT && change->old_mode && fdatasync(out) < 0))
		return -errno;
	return 0;
}

static int draft(struct placer *p, const struct placement *placement, const struct site *site)
{
	AUTO_ENTRY struct node new = ENTRY_INIT;
	AUTO_BUF struct buf target = { 0 };
	int r = change_find_new(p->changes, placement->change, &new);

	if (r < 0)
		return r;
	if (S_ISLNK(new.st.st_mode)) {
		r = entry_read(&new, PATH_MAX, &target);
		if (r == 0 && symlinkat(buf_str(&target), site->folder.fd, DRAFT) < 0)
			r = -errno;
	} else if (new.st.st_nlink == 1 || !link_to_earlier(p, placement, &new, site)) {
		r = draft_file(p, placement->change, &new, site);
	}
	if (r == 0 && p->manner == PLACE_AS_COPY &&
	    utimensat(site->folder.fd, DRAFT, (struct timespec[]){ new.st.st_atim, new.st.st_mtim },
		      AT_SYMLINK_NOFOLLOW) < 0)
		r = -errno;
	return r ?: adopt(p, site, DRAFT);
}

static int put_file(struct placer *p, const struct placement *placement, const struct site *site)
{
	int dir = site->folder.fd, r;

	(void)unlinkat(dir, DRAFT, 0);
	r = draft(p, placement, site);
	if (r == 0 && renameat(dir, DRAFT, dir, site->name) < 0 &&
	    (errno != EISDIR || unlinkat(dir, site->name, AT_REMOVEDIR) < 0 ||
	     renameat(dir, DRAFT, dir, site->name) < 0))
		r = -errno;
	if (r < 0)
		(void)unlinkat(dir, DRAFT, 0);
	return r;
}

static int put(struct placer *p, const struct placement *placement)
{
	AUTO_SITE struct site site = { .folder = ENTRY_INIT };
	int r = site_open(&site, placement->top, placement->path);
	struct stat st;

	if (r == -ENOENT)
		r = make_parents(p, placement) ?: site_open(&site, placement->top, placement->path);
	if (r < 0)
		return r;
	if (!S_ISDIR(placement->change->new_mode))
		return put_file(p, placement, &site);
	if (fstatat(site.folder.fd, site.name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    !S_ISDIR(st.st_mode) && unlinkat(site.folder.fd, site.name, 0) < 0)
		return -errno;
	return make_folder(p, &site, 0700);
}

static int take_away(const struct placement *placement)
{
	AUTO_SITE struct site site = { .folder = ENTRY_INIT };
	int r = site_open(&site, placement->top, placement->path);

	if (r == 0 && unlinkat(site.folder.fd, site.name, 0) < 0 &&
	    (errno != EISDIR || unlinkat(site.folder.fd, site.name, AT_REMOVEDIR) < 0))
		r = -errno;
	return r == -ENOENT || r == -ENOTDIR || r == -ENOTEMPTY || r == -EEXIST ? 0 : r;
}

static int seal_folder(const struct placement *placement)
{
	AUTO_ENTRY struct node folder = ENTRY_INIT;
	int r = entry_find(&folder, placement->top, placement->path, true);

	if (r < 0 || !S_ISDIR(folder.st.st_mode))
		return r ?: -ENOTDIR;
	return chmod(FD_PATH(folder.fd), placement->change->new_mode & ALLPERMS) < 0 ? -errno : 0;
}

static bool replaces_folder(const struct change *change)
{
	return S_ISDIR(change->old_mode) && !S_ISDIR(change->new_mode);
}

/* Going down: what is new, unless a folder must be emptied for it first. */
static int first_pass(struct placer *p, const struct placement *placement)
{
	const struct change *change = placement->change;

	return change->new_mode && !replaces_folder(change) ? put(p, placement) : 0;
}

/* Coming back up, so that a folder comes after what it holds. */
static int second_pass(struct placer *p, const struct placement *placement)
{
	const struct change *change = placement->change;

	if (!change->new_mode)
		return take_away(placement);
	if (S_ISDIR(change->new_mode))
		return seal_folder(placement);
	return replaces_folder(change) ? put(p, placement) : 0;
}

int place_all(const struct changes *changes, const struct placement *v, size_t n,
	      enum place_manner manner, struct error *err)
{
	struct placer p = { .changes = changes, .manner = manner };
	const struct placement *at = NULL;
	int r = 0;

	for (size_t i = 0; r == 0 && i < n; i++)
		r = first_pass(&p, at = &v[i]);
	for (size_t i = n; r == 0 && i > 0; i--)
		r = second_pass(&p, at = &v[i - 1]);
	tdestroy(p.linked, free);
	if (r < 0)
		return fail(err, -r, "cannot write %.400s: %s", at->change->path, strerror(-r));
	return 0;
}
