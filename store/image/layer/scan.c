/* Making a layer of a folder. */
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "store/image/layer/layer.h"

struct scan {
	struct layer *layer;
	const struct layer_scan *how;
	const struct owners *owners; /* for a stored root, whose files stay where they are */
	uid_t uid;
	gid_t gid;
	void *linked; /* a search tree of struct linked */
	bool failed;
	struct error problem;
};

/* The first entry for a file that has several names. */
struct linked {
	dev_t dev;
	ino_t ino;
	size_t index;
};

static int compare_linked(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct linked, index));
}

/* The path of an earlier entry for the same file. If there is none, the next entry is noted. */
static char *earlier_name(struct scan *s, const struct stat *st)
{
	AUTO_FREE struct linked *node = xmalloc(sizeof(*node));
	struct linked **found;

	*node = (struct linked){ st->st_dev, st->st_ino, s->layer->n };
	found = tsearch(node, &s->linked, compare_linked);
	if (!found)
		out_of_memory();
	if (*found != node)
		return s->layer->v[(*found)->index].path;
	node = NULL;
	return NULL;
}

static void take_owner(const struct scan *s, const struct tree_entry *at, struct layer_entry *entry)
{
	const struct owner *owner = s->owners ? owners_find(s->owners, at->path) : NULL;

	if (owner) {
		entry->uid = owner->uid;
		entry->gid = owner->gid;
		entry->mode = owner->mode & ALLPERMS;
		entry->caps_len = owner->caps_len;
		memcpy(entry->caps, owner->caps, owner->caps_len);
	} else if (!s->owners && !s->how->one_user) {
		entry->uid = at->st.st_uid == s->uid && !s->how->exact_ids ? 0 : at->st.st_uid;
		entry->gid = at->st.st_gid == s->gid && !s->how->exact_ids ? 0 : at->st.st_gid;
	}
	entry->keeps_owner = s->how->one_user;
}

static int add_file(struct scan *s, const struct tree_entry *at, struct layer_entry *entry)
{
	AUTO_ENTRY struct node file = ENTRY_INIT;
	AUTO_CLOSE int fd = -1;
	ssize_t len;
	int r = entry_find(&file, at->dir, at->name, s->how->unlock);

	fd = r < 0 ? r : entry_open(&file);
	if (fd < 0)
		return fd == -ENOENT ? 0 : fail(&s->problem, -fd, "%s", strerror(-fd));
	if (at->st.st_nlink > 1 && (entry->target = earlier_name(s, &at->st))) {
		entry->kind = LAYER_HARD_LINK;
		return layer_append(s->layer, entry, &s->problem);
	}
	entry->kind = LAYER_FILE;
	entry->size = (uint64_t)file.st.st_size;
	if (s->how->progress)
		progress_add(s->how->progress, 1, entry->size);
	if (s->owners) {
		entry->target = entry->path;
		if (entry_digest_file(fd, file.st.st_size, entry->digest) < 0)
			return fail_errno(&s->problem, "cannot read it");
		return layer_append(s->layer, entry, &s->problem);
	}
	len = fgetxattr(fd, "security.capability", entry->caps, sizeof(entry->caps));
	entry->caps_len = (uint8_t)MAX(len, 0);
	return layer_add(s->layer, entry, fd, &s->problem);
}

static int add_entry(struct scan *s, const struct tree_entry *at, char *path)
{
	struct layer_entry entry = { .path = path,
				     .mtime = at->st.st_mtim,
				     .mode = at->st.st_mode & ALLPERMS };
	char target[PATH_MAX] = "";

	take_owner(s, at, &entry);
	if (S_ISREG(at->st.st_mode))
		return add_file(s, at, &entry);
	if (S_ISDIR(at->st.st_mode)) {
		entry.kind = LAYER_FOLDER;
	} else if (S_ISFIFO(at->st.st_mode)) {
		entry.kind = LAYER_FIFO;
	} else if (S_ISLNK(at->st.st_mode)) {
		if (readlinkat(at->dir, at->name, target, sizeof(target) - 1) < 0)
			return errno == ENOENT ? 0 : fail_errno(&s->problem, "cannot read it");
		entry.kind = LAYER_SYMLINK;
		entry.target = target;
	} else {
		/* A whiteout is a device too, and a socket only hides what had its name. */
		entry.kind = s->how->overlay ? LAYER_WHITEOUT : LAYER_DEVICE;
	}
	return layer_append(s->layer, &entry, &s->problem);
}

static int conclude(struct scan *s, const struct tree_entry *at, int r)
{
	s->failed = r < 0;
	if (s->failed)
		error_prefix(&s->problem, "%.200s", at->path);
	return r;
}

static int visit(const struct tree_entry *at, void *arg)
{
	struct scan *s = arg;
	AUTO_FREE char *path = NULL;

	if (s->how->omit && strv_contains(s->how->omit, at->path))
		return TREE_SKIP;
	path = s->how->prefix ? path_join(s->how->prefix, at->path) : xstrdup(at->path);
	return conclude(s, at, add_entry(s, at, path));
}

static int enter(const struct tree_entry *at, void *arg)
{
	struct scan *s = arg;
	AUTO_FREE char *path = NULL;
	struct layer_entry opaque = { .kind = LAYER_OPAQUE };
	char value;

	if (!s->how->overlay || fgetxattr(at->dir, "user.overlay.opaque", &value, 1) != 1 ||
	    value != 'y')
		return 0;
	opaque.path = path = path_join(s->how->prefix ?: "/", at->path);
	return conclude(s, at, layer_append(s->layer, &opaque, &s->problem));
}

static int scan(struct scan *s, int folder, struct error *err)
{
	const struct tree_visitor visitor = { visit, enter, .unlock = s->how->unlock };
	int r;

	s->uid = geteuid();
	s->gid = getegid();
	r = tree_walk(folder, ".", -1, &visitor, s, err);
	tdestroy(s->linked, free);
	return s->failed ? fail(err, -r, "%s", s->problem.text) : r;
}

int layer_add_folder(struct layer *layer, int folder, const struct layer_scan *how,
		     struct error *err)
{
	return scan(&(struct scan){ .layer = layer, .how = how }, folder, err);
}

int layer_list_root(struct layer *layer, const struct owners *owners, struct error *err)
{
	const struct layer_scan how = { 0 };

	return scan(&(struct scan){ .layer = layer, .how = &how, .owners = owners }, layer->root,
		    err);
}
