#include "overlay/live/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tree.h"
#include "evidence/project.h"

#define PROJECT_UNDO "undo"
#define NEWEST "inventory"

static int open_made(int dir, const char *name)
{
	if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
		return -errno;
	return kernel_open(dir, name, O_RDONLY | O_DIRECTORY, 0);
}

int live_store_open(struct live_store *store, const struct state *state, int live,
		    const struct layer *layer, struct error *err)
{
	AUTO_FREE char *project = NULL, *undo = NULL;
	int r = project_folder(state, layer->source, true, &project, err);

	if (r < 0)
		return r;
	undo = path_join(project, PROJECT_UNDO);
	*store = (struct live_store){ layer, open_made(live, layer->name), -1 };
	if (store->packs < 0)
		return fail_errno(err, "cannot make the run's " LIVE_FOLDER "/%s", layer->name);
	store->project = open_made(AT_FDCWD, undo);
	return 0;
}

/* Appends the names of the packs to `linked`. */
static bool link_packs(const struct inventory *inventory, int to, struct strv *linked)
{
	size_t n;
	AUTO_FREE struct pack_use *packs = inventory_packs(inventory, &n);

	for (size_t i = 0; i < n; i++) {
		const char *name = PACK_NAME(packs[i].pack);

		if (linkat(inventory->packs, name, to, name, 0) < 0 && errno != EEXIST)
			return false;
		strv_push(linked, name);
	}
	return true;
}

/* Leaves `previous` empty if the project has none that is whole. */
static void borrow(const struct live_store *store, struct inventory *previous)
{
	AUTO_STRV struct strv linked = { 0 };

	(void)flock(store->project, LOCK_SH);
	if (inventory_load(previous, store->project, NEWEST, NULL) == 0 &&
	    !link_packs(previous, store->packs, &linked))
		inventory_free(previous);
	(void)flock(store->project, LOCK_UN);
}

int live_store_take(const struct live_store *store, const char *name, struct error *err)
{
	AUTO_INVENTORY struct inventory previous = { 0 }, taken = { 0 };
	AUTO_CLOSE int top = layer_open_base(store->layer);
	const struct inventory_request request = { .layer = store->layer,
						   .top = top,
						   .packs = store->packs,
						   .previous = &previous,
						   .during_run = !strcmp(name, INVENTORY_END) };
	int r = 0;

	if (top < 0 && !request.during_run)
		return fail(err, -top, "cannot open %s: %s", store->layer->source, strerror(-top));
	if (request.during_run)
		r = inventory_load(&previous, store->packs, INVENTORY_START, err);
	else
		borrow(store, &previous);
	return r ?: inventory_take(&taken, &request, err) ?: inventory_save(&taken, name, err);
}

static bool sync_all(int dir)
{
	AUTO_STRV struct strv names = { 0 };

	if (tree_list(dir, &names) < 0)
		return false;
	for (size_t i = 0; i < names.n; i++) {
		AUTO_CLOSE int fd = kernel_open(dir, names.v[i], O_RDONLY, 0);

		if (fd < 0 || fdatasync(fd) < 0)
			return false;
	}
	return fsync(dir) == 0;
}

static void remove_others(int dir, const struct strv *kept)
{
	AUTO_STRV struct strv names = { 0 };

	(void)!tree_list(dir, &names);
	for (size_t i = 0; i < names.n; i++)
		if (!strv_contains(kept, names.v[i]))
			(void)unlinkat(dir, names.v[i], 0);
}

void live_store_publish(const struct live_store *store, const char *name)
{
	AUTO_INVENTORY struct inventory inventory = { 0 };
	AUTO_STRV struct strv kept = { 0 };

	if (!sync_all(store->packs) || inventory_load(&inventory, store->packs, name, NULL) < 0)
		return;
	(void)flock(store->project, LOCK_EX);
	if (link_packs(&inventory, store->project, &kept)) {
		remove_others(store->project, &kept);
		(void)!linkat(store->packs, name, store->project, NEWEST, 0);
	}
	(void)flock(store->project, LOCK_UN);
}

int live_store_sweep(const struct state *state, size_t *freed, struct error *err)
{
	AUTO_CLOSE int projects = kernel_open(state->fd, "projects", O_PATH | O_DIRECTORY, 0);
	AUTO_STRV struct strv names = { 0 };

	if (projects >= 0 && tree_list(projects, &names) < 0)
		return fail_errno(err, "cannot list %s/projects", state->path);
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *path = path_join(names.v[i], PROJECT_UNDO);
		AUTO_CLOSE int dir = kernel_open(projects, path, O_RDONLY | O_DIRECTORY, 0);
		struct stat st;

		if (dir < 0 || flock(dir, LOCK_EX | LOCK_NB) < 0 ||
		    (fstatat(dir, NEWEST, &st, 0) == 0 && st.st_nlink > 1))
			continue;
		*freed += faccessat(dir, NEWEST, F_OK, 0) == 0;
		remove_others(dir, &(struct strv){ 0 });
	}
	return 0;
}
