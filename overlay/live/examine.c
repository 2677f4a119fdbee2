#include "overlay/live/examine.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/progress.h"

#define COARSEST_TICK_NS 2000000000
#define BATCH 256
#define THREADS_MAX 8 /* whatever the cores, since they may wait for the disk */

struct job {
	const struct examiner *model;
	const struct listed *entries;
	size_t n;
	struct item *items;
	const char *paths;

	pthread_mutex_t lock; /* for the rest */
	size_t next;
	struct progress progress;
	int error;
	const char *failed;
};

static bool is_ignored(const struct inventory_request *request, const struct listed *entry,
		       const char *path, const struct item *item)
{
	const struct layer *layer = request->layer;
	const struct item *before = entry->before;

	if (strv_contains(&layer->hidden, path) || strv_contains(&layer->mounts, path))
		return true;
	if (before && request->during_run)
		return before->state == ITEM_IGNORED;
	if (before && before->pack && !entry->folder->changed && item_is_untouched(before, item))
		return false;
	if (!request->during_run && !S_ISREG(item->mode) && !S_ISDIR(item->mode) &&
	    !S_ISLNK(item->mode))
		return true;
	return ignored_has(entry->folder, path, S_ISDIR(item->mode));
}

static int copy(struct examiner *e, const struct listed *entry, int dir, const char *path,
		struct item *item)
{
	const uint64_t size_max = entry->folder->in_git ? UINT64_MAX : INVENTORY_FILE_MAX;
	const int r = pack_add(&e->writer, dir, basename(path), size_max, item);
	const bool whole_seconds = item->ctime_ns % 1000000000 == 0;

	/* A second write within one tick of the filesystem's clock would leave the ctime as it is.
	 */
	if (item->pack && item->ctime_ns + (whole_seconds ? COARSEST_TICK_NS : 0) >= e->began_ns)
		item->ctime_ns = 0;
	return r;
}

static int keep(struct examiner *e, const struct listed *entry, int dir, const char *path,
		struct item *item)
{
	const struct item *before = entry->before;

	if (before && before->pack && item_is_untouched(before, item) &&
	    !pack_is_retired(&e->writer, before->pack)) {
		item->pack = before->pack;
		item->offset = before->offset;
	} else if ((!S_ISREG(item->mode) && !S_ISLNK(item->mode)) ||
		   (item->size > INVENTORY_FILE_MAX && !entry->folder->in_git)) {
		item->state = ITEM_UNKEPT;
	} else if (e->request->packs >= 0) {
		return copy(e, entry, dir, path, item);
	}
	return 0;
}

int examine(struct examiner *e, const struct listed *entry, int dir, const char *path,
	    struct item *item)
{
	struct stat st;
	int r;

	/* A new file has to be opened anyway, so its name is looked up only once. */
	*item = (struct item){ .mode = S_IFREG };
	if (entry->regular && !entry->before && e->request->packs >= 0 &&
	    !is_ignored(e->request, entry, path, item) &&
	    ((r = copy(e, entry, dir, path, item)) < 0 || item->pack))
		return r;
	*item = (struct item){ 0 };
	if (fstatat(dir, basename(path), &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	*item = item_of(&st);
	if (is_ignored(e->request, entry, path, item))
		item->state = ITEM_IGNORED;
	else if (entry->regular || !S_ISDIR(st.st_mode))
		return keep(e, entry, dir, path, item);
	return 0;
}

static int open_folder_of(int top, const char *path)
{
	AUTO_FREE char *folder = path_folder(path);

	return kernel_open(top, *folder ? folder : ".", O_PATH | O_DIRECTORY,
			   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

static int examine_batch(struct examiner *e, struct job *job, size_t first, const char **path)
{
	AUTO_CLOSE int dir = -1;
	int r = 0;

	for (size_t i = first; r == 0 && i < MIN(first + BATCH, job->n); i++) {
		const struct listed *entry = &job->entries[i];
		struct item *item = &job->items[entry->index];
		const uint64_t offset = item->path;

		*path = job->paths + offset;
		if (i == first || entry->folder != entry[-1].folder)
			replace_fd(&dir, open_folder_of(e->request->top, *path));
		if (dir >= 0)
			r = examine(e, entry, dir, *path, item);
		else if (dir != -ENOENT && dir != -ENOTDIR && dir != -ELOOP)
			r = dir;
		item->path = offset;
	}
	return r;
}

/* Takes the news of a thread, and returns the start of its next batch, or job->n. */
static size_t report(struct job *job, int error, const char *path, uint64_t files, uint64_t bytes)
{
	size_t first;

	pthread_mutex_lock(&job->lock);
	if (files)
		progress_add(&job->progress, files, bytes);
	if (error && !job->error) {
		job->error = error;
		job->failed = path;
		job->next = job->n;
	}
	first = job->next;
	job->next = MIN(first + BATCH, job->n);
	pthread_mutex_unlock(&job->lock);
	return first;
}

static void work(struct job *job)
{
	struct examiner e = *job->model;
	const char *path = "";

	for (size_t first = report(job, 0, path, 0, 0); first < job->n;) {
		const uint64_t files = e.writer.files, bytes = e.writer.size;
		const int r = examine_batch(&e, job, first, &path);

		first = report(job, r, path, e.writer.files - files, e.writer.size - bytes);
	}
	(void)report(job, pack_finish(&e.writer), path, 0, 0);
}

/* Threads that share a table of descriptors would take turns at each open() and close(). */
static void *work_apart(void *job)
{
	(void)unshare(CLONE_FILES);
	work(job);
	return NULL;
}

int examine_all(const struct examiner *model, const struct listed *entries, size_t n,
		struct item *items, const char *paths, const char **failed)
{
	struct job job = { model,
			   entries,
			   n,
			   items,
			   paths,
			   PTHREAD_MUTEX_INITIALIZER,
			   .progress = { .doing = "keeping a copy for undo of",
					 .what = model->request->layer->source } };
	const size_t others = MIN(THREADS_MAX - 1, n / BATCH);
	pthread_t threads[THREADS_MAX];
	size_t started = 0;

	while (started < others && pthread_create(&threads[started], NULL, work_apart, &job) == 0)
		started++;
	work(&job);
	while (started)
		pthread_join(threads[--started], NULL);
	progress_end(&job.progress);
	*failed = job.failed;
	return job.error;
}
