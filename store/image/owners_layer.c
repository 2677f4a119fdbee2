#include "store/image/owners_layer.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/tree.h"
#include "base/userns_many.h"
#include "store/image/image.h"
#include "store/image/owners.h"

#define LAYERS "owners" /* in the state directory; it has a folder for each image and map */
#define DONE "v1"	/* in that folder; a layer of another form would get another name */
#define DRAFT "draft"
#define LOCK "lock"
#define HEX_DIGITS 64

struct making {
	struct owners owners;
	const struct idmap *map;
	int image, folder, top;
	void *linked; /* a search tree of struct linked */
	struct progress progress;
};

/* Where a file with several names was first copied to, and whose it is. */
struct linked {
	ino_t inode;
	uint32_t uid, gid;
	mode_t mode;
	char path[];
};

static int compare_linked(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct linked, path));
}

static struct owner owner_of(const struct making *making, const struct tree_entry *entry)
{
	const struct owner *listed = owners_find(&making->owners, entry->path);

	if (listed && (listed->mode & S_IFMT) == (entry->st.st_mode & S_IFMT))
		return *listed;
	return (struct owner){ .mode = entry->st.st_mode };
}

static bool is_right(const struct idmap *map, const struct owner *owner, const struct stat *st)
{
	return owner->uid == map->uids.own && owner->gid == map->gids.own && !owner->caps_len &&
	       owner->mode == st->st_mode;
}

/* An id that the sandbox lacks becomes nobody's, as the kernel would show it. */
static uint32_t existing(const struct id_range *range, uint32_t id)
{
	return id < IDMAP_COUNT || id == range->own ? id : IDMAP_COUNT - 2;
}

/* Revision 3 names a host uid, and counts only in a user namespace whose root that is. */
static int set_capabilities(const struct idmap *map, const struct owner *owner, int dir,
			    const char *name)
{
	AUTO_FREE char *path = path_join(FD_PATH(dir), name);
	struct vfs_ns_cap_data caps = { 0 };

	memcpy(&caps, owner->caps, MIN(owner->caps_len, XATTR_CAPS_SZ_2));
	caps.magic_etc =
		(caps.magic_etc & htole32(VFS_CAP_FLAGS_EFFECTIVE)) | htole32(VFS_CAP_REVISION_3);
	caps.rootid = htole32(idmap_host_uid(map, 0));
	return lsetxattr(path, "security.capability", &caps, sizeof(caps), 0);
}

/* A change of owner clears setuid bits and capabilities, so it comes first. */
static int apply(const struct idmap *map, const struct owner *owner, int dir, const char *name,
		 const struct stat *st)
{
	const struct timespec times[] = { st->st_atim, st->st_mtim };

	if (fchownat(dir, name, idmap_host_uid(map, existing(&map->uids, owner->uid)),
		     idmap_host_gid(map, existing(&map->gids, owner->gid)),
		     AT_SYMLINK_NOFOLLOW) < 0 ||
	    (!S_ISLNK(st->st_mode) && fchmodat(dir, name, owner->mode & ALLPERMS, 0) < 0) ||
	    (S_ISREG(st->st_mode) && owner->caps_len &&
	     set_capabilities(map, owner, dir, name) < 0))
		return -errno;
	return utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static bool link_to_earlier(struct making *making, const struct tree_entry *entry,
			    const struct owner *owner)
{
	AUTO_FREE struct linked *node = xcalloc(1, sizeof(*node) + strlen(entry->path) + 1);
	struct linked **found;

	node->inode = entry->st.st_ino;
	node->uid = owner->uid;
	node->gid = owner->gid;
	node->mode = owner->mode;
	memcpy(node->path, entry->path, strlen(entry->path));
	found = allocated(tsearch(node, &making->linked, compare_linked));
	if (*found != node)
		return linkat(making->top, (*found)->path, entry->twin, entry->name, 0) == 0;
	node = NULL;
	return false;
}

static int copy_entry(const struct tree_entry *entry)
{
	AUTO_CLOSE int in = -1, out = -1;
	char target[PATH_MAX] = "";

	if (S_ISLNK(entry->st.st_mode)) {
		if (readlinkat(entry->dir, entry->name, target, sizeof(target) - 1) < 0)
			return -errno;
		return symlinkat(target, entry->twin, entry->name) < 0 ? -errno : 0;
	}
	if (!S_ISREG(entry->st.st_mode))
		return mkfifoat(entry->twin, entry->name, 0600) < 0 ? -errno : 0;
	in = openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	out = in < 0 ? -1 :
		       openat(entry->twin, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			      0600);
	return out < 0 ? -errno : tree_copy_content(in, out, &entry->st);
}

static int visit(const struct tree_entry *entry, void *arg)
{
	struct making *making = arg;
	const struct owner owner = owner_of(making, entry);

	if (S_ISDIR(entry->st.st_mode))
		return mkdirat(entry->twin, entry->name, 0700) < 0 ? -errno : 0;
	if (is_right(making->map, &owner, &entry->st) ||
	    (entry->st.st_nlink > 1 && link_to_earlier(making, entry, &owner)))
		return 0;
	progress_add(&making->progress, 1, (uint64_t)entry->st.st_size);
	return copy_entry(entry) ?:
				   apply(making->map, &owner, entry->twin, entry->name, &entry->st);
}

/* A folder stays only if it is needed, since each one costs a look-up in every run. */
static int leave(const struct tree_entry *entry, void *arg)
{
	const struct making *making = arg;
	const struct owner owner = owner_of(making, entry);

	if (is_right(making->map, &owner, &entry->st) &&
	    unlinkat(entry->twin, entry->name, AT_REMOVEDIR) == 0)
		return 0;
	return apply(making->map, &owner, entry->twin, entry->name, &entry->st);
}

static int make_draft(void *arg, struct error *err)
{
	static const struct tree_visitor visitor = { .visit = visit, .leave = leave };
	struct making *making = arg;
	struct stat st;
	int r = tree_remove(making->folder, DRAFT, err); /* of a run that was killed */

	if (r < 0)
		return r;
	if (fstat(making->image, &st) < 0 || mkdirat(making->folder, DRAFT, 0700) < 0 ||
	    (making->top = kernel_open(making->folder, DRAFT, O_RDONLY | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot make a layer");
	r = tree_walk(making->image, ".", making->top, &visitor, making, err);
	if (r == 0 &&
	    (apply(making->map, &(struct owner){ .mode = 0755 }, making->top, ".", &st) < 0 ||
	     syncfs(making->top) < 0 || renameat(making->folder, DRAFT, making->folder, DONE) < 0))
		r = fail_errno(err, "cannot store a layer");
	if (r < 0)
		(void)!tree_remove(making->folder, DRAFT, NULL);
	return r;
}

/* Runs that start together wait for the first. */
static int make_once(struct making *making, const struct snapshot *image, struct error *err)
{
	AUTO_FREE char *files = path_join(image->tree, IMAGE_ROOT);
	AUTO_CLOSE int lock = openat(making->folder, LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
		return fail_errno(err, "cannot lock a layer");
	if (faccessat(making->folder, DONE, F_OK, 0) == 0)
		return 0;
	making->image = kernel_open(AT_FDCWD, files, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0);
	if (making->image < 0)
		return fail_errno(err, "cannot open %s", files);
	return owners_load(&making->owners, image, err) ?:
		       userns_call_new(making->map, ID_VIEW_HOST, make_draft, making, err);
}

int owners_layer_get(char **path, const char *state, const struct snapshot *image,
		     const struct idmap *map, struct error *err)
{
	AUTO_FREE char *folder =
		xasprintf("%s/" LAYERS "/%s-%u.%u.%u-%u.%u.%u", state,
			  strchr(image->digest, ':') + 1, map->uids.own, map->host_uid,
			  map->uids.first, map->gids.own, map->host_gid, map->gids.first);
	AUTO_FREE char *layer = path_join(folder, DONE);
	struct making making = { .map = map,
				 .image = -1,
				 .top = -1,
				 .progress = { .doing = "giving owners to", .what = "the image" } };
	AUTO_CLOSE int pin = -1;
	int r;

	if (make_folders(folder) < 0 ||
	    (pin = kernel_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, 0)) < 0 ||
	    TEMP_FAILURE_RETRY(flock(pin, LOCK_SH)) < 0)
		return fail_errno(err, "cannot make %s", folder);
	making.folder = pin;
	r = faccessat(pin, DONE, F_OK, 0) == 0 ? 0 : make_once(&making, image, err);
	progress_end(&making.progress);
	tdestroy(making.linked, free);
	owners_free(&making.owners);
	close_fd(&making.image);
	close_fd(&making.top);
	if (r < 0)
		return r;
	*path = take_ptr(layer);
	return take_fd(&pin);
}

/* Those of the image `only`, or with NULL those whose images are gone. */
static int free_layers(const char *state, const char *only, struct error *err)
{
	AUTO_FREE char *path = path_join(state, LAYERS);
	AUTO_CLOSE int dir = kernel_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	AUTO_STRV struct strv names = { 0 };
	int r = 0;

	if (dir != -ENOENT && (dir < 0 || tree_list(dir, &names) < 0))
		return fail_errno(err, "cannot list %s", path);
	for (size_t i = 0; r == 0 && i < names.n; i++) {
		AUTO_FREE char *digest = xasprintf("sha256:%.*s", HEX_DIGITS, names.v[i]);
		AUTO_FREE char *done = path_join(names.v[i], DONE);
		AUTO_FREE char *draft = path_join(names.v[i], DRAFT);
		AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
		AUTO_CLOSE int pin = kernel_open(dir, names.v[i], O_RDONLY | O_DIRECTORY, 0);

		if ((only ? strcmp(digest, only) != 0 :
			    snapshot_open(&image, state, digest, NULL) != -ENOENT) ||
		    flock(pin, LOCK_EX | LOCK_NB) < 0)
			continue;
		/* If this is cut short, what is left must not pass for a whole layer. */
		(void)renameat(dir, done, dir, draft);
		r = userns_remove_tree(dir, names.v[i], err);
	}
	return r;
}

int owners_layer_sweep(const char *state, struct error *err)
{
	return free_layers(state, NULL, err);
}

int owners_layer_drop(const char *state, const char *digest, struct error *err)
{
	return free_layers(state, digest, err);
}
