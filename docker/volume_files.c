#include "docker/volume_files.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "base/tree.h"
#include "base/userns_many.h"
#include "docker/folders.h"
#include "store/image/image.h"
#include "store/image/owners.h"

#define TOP_PREFIX "/agentrun-volumes-"
#define NOBODY (IDMAP_COUNT - 2)

static char *top;

static void *share(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

/* A user namespace takes a process with one thread. The child keeps none of our descriptors. */
static int in_child(userns_function *function, const void *arg, struct error *err)
{
	struct error *shared = share(sizeof(*shared));
	const struct subprocess how = { .death_signal = SIGKILL,
					SUBPROCESS_FDS(DEV_NULL, DEV_NULL, 2) };
	pid_t pid = shared == MAP_FAILED ? fail_errno(err, "cannot start a process") :
					   subprocess_fork(&how, err);
	int r = MIN(pid, 0);

	if (pid == 0)
		_exit(function((void *)arg, shared) < 0);
	if (pid > 0 && UNLOCKED(subprocess_wait(pid)) != 0)
		r = fail(err, EIO, "%s", *shared->text ? shared->text : "it was interrupted");
	if (shared != MAP_FAILED)
		munmap(shared, sizeof(*shared));
	return r;
}

static int remove_tree(void *path, struct error *err)
{
	return userns_remove_tree(AT_FDCWD, path, err);
}

/* /tmp is often in memory, and a volume may hold a database. To be freed. */
static char *prefix_of_top(void)
{
	AUTO_FREE char *parent = realpath(getenv("TMPDIR") ?: "/var/tmp", NULL);

	return xasprintf("%s" TOP_PREFIX, parent ?: "/tmp");
}

int volume_files_make(mode_t mode, char **path, struct error *err)
{
	static unsigned long n_made;
	AUTO_FREE char *made = NULL, *prefix = NULL;
	int r = top ? 0 : folder_make_locked(prefix = prefix_of_top(), &top, err);

	if (r < 0)
		return r;
	made = xasprintf("%s/%lu", top, n_made++);
	if (mkdir(made, 0700) < 0 || chmod(made, mode) < 0)
		return fail_errno(err, "cannot make %s", made);
	*path = take_ptr(made);
	return 0;
}

const char *volume_files_top(void)
{
	return top;
}

/* After this the process reaches the files of all the containers' users. */
static int reach_users(struct idmap *map, struct error *err)
{
	int r = idmap_get(map, err);

	if (r < 0 || engine.policy->sandbox.users != SANDBOX_USERS_MANY)
		return r;
	return idmap_add_ranges(map, 0, 0, err) ?: userns_reach(map, err);
}

/* In a `write` folder, the caller's files are those of the container's root. */
static int give(const struct idmap *map, int fd, const struct owner *owner)
{
	const uid_t uid = idmap_host_uid(map, MIN(owner->uid, NOBODY));
	const gid_t gid = idmap_host_gid(map, MIN(owner->gid, NOBODY));
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return 0; /* it is of a kind that is not copied */
	if ((map->many && fchownat(fd, "", owner->uid ? uid : (uid_t)-1,
				   owner->gid ? gid : (gid_t)-1, AT_EMPTY_PATH) < 0) ||
	    (!S_ISLNK(st.st_mode) && chmod(FD_PATH(fd), owner->mode & (ACCESSPERMS | S_ISVTX)) < 0))
		return -errno;
	return 0;
}

/* `source` is the folder's path in the image. Children come before their parents. */
static int give_owners(const struct idmap *map, const struct owners *owners, const char *source,
		       int copy)
{
	int r = 0;

	for (size_t i = owners->n; r == 0 && i-- > 0;) {
		const char *rest = path_below(owners->v[i].path, source);
		AUTO_CLOSE int fd = rest && *rest ?
					    kernel_open(copy, rest, O_PATH | O_NOFOLLOW,
							RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS) :
					    -1;

		r = give(map, fd, &owners->v[i]);
	}
	return r;
}

static int move_entries(int from, int to)
{
	AUTO_STRV struct strv names = { 0 };
	int r = tree_list(from, &names);

	for (size_t i = 0; r == 0 && i < names.n; i++)
		if (renameat2(from, names.v[i], to, names.v[i], RENAME_NOREPLACE) < 0 &&
		    errno != EEXIST)
			r = -errno;
	return r;
}

struct seed {
	const char *path, *image, *target;
};

/* Another container may have the volume already, so the copy is made beside it, and moved in. */
static int fill(const struct seed *seed, const struct snapshot *image, int root, int source,
		struct error *err)
{
	AUTO_FREE char *beside = xasprintf("%s.%d", seed->path, getpid());
	AUTO_FREE char *whole = realpath(FD_PATH(source), NULL),
		       *base = realpath(FD_PATH(root), NULL);
	const char *inside = whole && base ? path_below(whole, base) : NULL;
	AUTO_CLOSE int volume = kernel_open(AT_FDCWD, seed->path, O_PATH | O_DIRECTORY, 0),
		       copy = -1;
	AUTO_OWNERS struct owners owners = { 0 };
	struct idmap map = { 0 };
	struct stat st;
	int r;

	if (!inside || volume < 0 || fstat(source, &st) < 0)
		return fail_errno(err, "cannot open %s", seed->path);
	r = owners_load(&owners, image, err) ?: reach_users(&map, err);
	r = r ?: tree_copy(source, AT_FDCWD, beside, &(struct tree_copy_options){ 0 }, err);
	if (r < 0)
		return r;
	copy = kernel_open(AT_FDCWD, beside, O_PATH | O_DIRECTORY, 0);
	/* With one user, a folder that its owner cannot write could not be moved. */
	r = copy < 0 ? copy : map.many ? give_owners(&map, &owners, inside, copy) : 0;
	r = r ?: move_entries(copy, volume);
	r = r	  ?:
		    give(&map, volume,
			 owners_find(&owners, inside) ?: &(struct owner){ .mode = st.st_mode });
	return r < 0 ? fail(err, -r, "%s", strerror(-r)) : tree_remove(AT_FDCWD, beside, err);
}

static int seed_from_image(void *arg, struct error *err)
{
	const struct seed *seed = arg;
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_CLOSE int root = -1, source = -1;
	AUTO_FREE char *files = NULL;
	int r = image_open(&image, NULL, engine.state.path, seed->image, err);

	if (r < 0)
		return r;
	files = path_join(image.tree, IMAGE_ROOT);
	root = kernel_open(AT_FDCWD, files, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0);
	source = root < 0 ? root :
			    kernel_open(root, seed->target, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT);
	if (source < 0)
		return source == -ENOENT ? 0 : fail(err, -source, "%s", strerror(-source));
	return fill(seed, &image, root, source, err);
}

/* One that is closed to the caller has been given an image's owner already. */
static bool is_empty(const char *path)
{
	AUTO_CLOSE int dir = kernel_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
	AUTO_STRV struct strv names = { 0 };

	return dir >= 0 && tree_list(dir, &names) == 0 && !names.n;
}

int volume_files_seed(const char *path, const char *image, const char *target, struct error *err)
{
	int r = is_empty(path) ?
			in_child(seed_from_image, &(struct seed){ path, image, target }, err) :
			0;

	if (r < 0)
		error_prefix(err, "cannot fill the volume on %s from the image", target);
	return r;
}

static int remove_entries(void *path, struct error *err)
{
	AUTO_STRV struct strv names = { 0 };
	AUTO_CLOSE int dir = -1;
	struct idmap map;
	int r = reach_users(&map, err);

	if (r == 0 && ((dir = kernel_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0)) < 0 ||
		       tree_list(dir, &names) < 0))
		return fail_errno(err, "cannot list %s", (const char *)path);
	for (size_t i = 0; r == 0 && i < names.n; i++)
		r = tree_remove(dir, names.v[i], err);
	return r;
}

void volume_files_empty(const char *path)
{
	struct error err;

	if (!is_empty(path) && in_child(remove_entries, path, &err) < 0)
		engine_warn("%s", err.text);
}

void volume_files_remove(const char *path)
{
	struct error err;

	if (rmdir(path) < 0 && errno != ENOENT && in_child(remove_tree, path, &err) < 0)
		engine_warn("%s", err.text);
}

void volume_files_remove_all(void)
{
	AUTO_FREE char *prefix = prefix_of_top();

	if (top)
		volume_files_remove(top);
	folder_sweep(prefix, volume_files_remove);
}

static int add_size(const struct tree_entry *entry, void *sum)
{
	*(int64_t *)sum += S_ISREG(entry->st.st_mode) ? entry->st.st_size : 0;
	return 0;
}

static int64_t add_up(const char *path)
{
	static const struct tree_visitor visitor = { .visit = add_size };
	int64_t sum = 0;

	return tree_walk(AT_FDCWD, path, -1, &visitor, &sum, NULL) < 0 ? -1 : sum;
}

struct measure {
	const char *path;
	int64_t size;
};

static int measure_as_users(void *arg, struct error *err)
{
	struct measure *shared = arg;
	struct idmap map;
	const int r = reach_users(&map, err);

	shared->size = r < 0 ? -1 : add_up(shared->path);
	return r;
}

int64_t volume_files_size(const char *path)
{
	int64_t size = UNLOCKED(add_up(path));
	struct measure *shared;

	if (size >= 0 || (shared = share(sizeof(*shared))) == MAP_FAILED)
		return size;
	shared->path = path;
	size = in_child(measure_as_users, shared, NULL) < 0 ? -1 : shared->size;
	munmap(shared, sizeof(*shared));
	return size;
}
