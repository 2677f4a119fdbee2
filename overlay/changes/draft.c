#include "overlay/changes/draft.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>

#include "base/alloc.h"
#include "base/tree.h"

/* Where a hard-linked file was first written. Copying it for each name could fill the disk. */
struct hard_link {
	ino_t ino;
	const struct change_target *first;
};

static int compare_inodes(const void *left, const void *right)
{
	const struct hard_link *a = left, *b = right;

	return (a->ino > b->ino) - (a->ino < b->ino);
}

static const struct change_target *first_name(struct drafter *d, const struct change_target *target,
					      const struct node *new)
{
	struct hard_link *link, **found;

	if (new->st.st_nlink == 1)
		return target;
	link = xmalloc(sizeof(*link));
	*link = (struct hard_link){ new->st.st_ino, target };
	found = tsearch(link, &d->hard_links, compare_inodes);
	if (!found || *found != link)
		free(link);
	return found ? (*found)->first : target;
}

/* A file has the owner of the one that it replaces. What else root makes has the folder's. */
static int inherit_owner(const struct drafter *d, const struct stamp *old,
			 const struct parent *parent, int dir, const char *name)
{
	const bool replaces = old && old->mode && !S_ISDIR(old->mode), root = d->uid == 0;
	const uid_t uid = replaces ? old->uid : parent->folder.st.st_uid;
	const gid_t gid = replaces ? old->gid : parent->folder.st.st_gid;

	if (d->style != WRITE_AS_EDIT || !(replaces || root))
		return 0;
	/* A new file has our group or, in some folders, theirs. */
	if ((!root || uid == 0) && gid == d->gid && gid == parent->folder.st.st_gid)
		return 0;
	/* A group that we are not in cannot be kept. */
	if (fchownat(dir, name, root ? uid : (uid_t)-1, gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) <
		    0 &&
	    errno != EPERM && errno != EINVAL)
		return -errno;
	return 0;
}

static int find_source(const struct drafter *d, const struct change_target *target,
		       struct node *source)
{
	return target->source ? entry_find(source, d->changes->layers.dir, target->source, false) :
				change_find_new(d->changes, target->change, source);
}

static int fill(const struct change_target *target, const struct node *source, int out)
{
	const mode_t mode = target->source ? target->source_mode : target->change->new_mode;
	AUTO_CLOSE int in = entry_open(source);
	int r = in < 0 ? in : tree_copy_content(in, out, &source->st);

	return r == 0 && fchmod(out, mode & ACCESSPERMS) < 0 ? -errno : r;
}

int draft_make_unnamed(struct drafter *d, const struct change_target *target,
		       const struct parent *parent)
{
	AUTO_ENTRY struct node source = ENTRY_INIT;
	AUTO_CLOSE int out = -1;
	int r = find_source(d, target, &source);

	if (r < 0)
		return r;
	if (!S_ISREG(source.st.st_mode) || first_name(d, target, &source) != target)
		return -EOPNOTSUPP;
	out = openat(parent->folder.fd, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
	r = out < 0 ? -errno : fill(target, &source, out);
	r = r ?: inherit_owner(d, &target->seen, parent, out, "");
	return r ?: take_fd(&out);
}

static bool link_to(const struct change_target *first, int dir, const char *name)
{
	AUTO_PARENT struct parent there = PARENT_INIT;

	return parent_enter(&there, first->top, first->path) >= 0 &&
	       linkat(there.folder.fd, there.name, dir, name, 0) == 0;
}

static int make_file(struct drafter *d, const struct change_target *target,
		     const struct node *source, int dir, const char *name)
{
	const struct change_target *first = first_name(d, target, source);
	AUTO_CLOSE int out = -1;
	int r;

	if (first != target && link_to(first, dir, name))
		return 0;
	out = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	r = out < 0 ? -errno : fill(target, source, out);
	return r == 0 && d->style == WRITE_AS_EDIT && fsync(out) < 0 ? -errno : r;
}

static int make_symlink(const struct node *source, int dir, const char *name)
{
	AUTO_BUF struct buf text = { 0 };
	int r = entry_read(source, PATH_MAX, &text);

	return r == 0 && symlinkat(buf_str(&text), dir, name) < 0 ? -errno : r;
}

int draft_make(struct drafter *d, const struct change_target *target, const struct parent *parent,
	       const char *name)
{
	AUTO_ENTRY struct node source = ENTRY_INIT;
	const int dir = parent->folder.fd;
	int r = find_source(d, target, &source);

	if (r < 0)
		return r;
	r = S_ISLNK(source.st.st_mode) ? make_symlink(&source, dir, name) :
					 make_file(d, target, &source, dir, name);
	if (r == 0 && d->style == WRITE_AS_COPY &&
	    utimensat(dir, name, (struct timespec[]){ source.st.st_atim, source.st.st_mtim },
		      AT_SYMLINK_NOFOLLOW) < 0)
		r = -errno;
	r = r ?: inherit_owner(d, &target->seen, parent, dir, name);
	if (r < 0 && r != -EEXIST)
		(void)unlinkat(dir, name, 0);
	return r;
}

int draft_make_folder(const struct drafter *d, const struct parent *parent, mode_t mode)
{
	if (mkdirat(parent->folder.fd, parent->name, (mode & ACCESSPERMS) | S_IRWXU) < 0)
		return errno == EEXIST ? 0 : -errno;
	return inherit_owner(d, NULL, parent, parent->folder.fd, parent->name);
}

void drafter_free(struct drafter *d)
{
	tdestroy(d->hard_links, free);
}
