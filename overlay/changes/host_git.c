#include "overlay/changes/host_git.h"

#include <fcntl.h>
#include <git2.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "overlay/changes/originals.h"
#include "overlay/changes/survey.h"

static const char *const stored_indexes[] = { SURVEY_INDEX, SURVEY_EARLIER_INDEX };

struct host_repository {
	char *work_tree;
	git_repository *repository; /* NULL if libgit2 cannot read it */
	git_index *index;
	git_index *stored[ARRAY_LEN(stored_indexes)];
};

void host_git_open(struct host_git *git, const struct changes *changes, const char *top)
{
	*git = (struct host_git){ .changes = changes, .top = xstrdup(top) };
}

void host_git_start_library(struct host_git *git)
{
	if (!git->started && git_libgit2_init() < 0)
		out_of_memory();
	git->started = true;
}

void host_git_close(struct host_git *git)
{
	for (size_t i = 0; i < git->n; i++) {
		struct host_repository *r = &git->repositories[i];

		for (size_t k = 0; k < ARRAY_LEN(r->stored); k++)
			git_index_free(r->stored[k]);
		git_index_free(r->index);
		git_repository_free(r->repository);
		free(r->work_tree);
	}
	free(git->repositories);
	free(git->folder);
	if (git->started)
		(void)git_libgit2_shutdown();
	free(git->top);
}

static struct host_repository *open_repository(struct host_git *git, const char *work_tree)
{
	struct host_repository r = { 0 };

	for (size_t i = git->n; i-- > 0;)
		if (strcmp(git->repositories[i].work_tree, work_tree) == 0)
			return &git->repositories[i];
	host_git_start_library(git);
	r.work_tree = xstrdup(work_tree);
	if (git_repository_open_ext(&r.repository, work_tree, GIT_REPOSITORY_OPEN_NO_SEARCH,
				    NULL) == 0)
		(void)git_repository_index(&r.index, r.repository);
	if (!r.index && !git->unreadable)
		git->unreadable = r.work_tree;
	ARRAY_PUSH(git->repositories, git->n, r);
	return &git->repositories[git->n - 1];
}

/* The nearest one at or above the folder. Without its index, nothing can be said of any path. */
static struct host_repository *find_repository(struct host_git *git, const char *folder)
{
	const struct layer *base = &git->changes->layers.v[0];
	/* A snapshot has nothing to do with a repository that the state directory may lie in. */
	const size_t shortest =
		base->digest && strcmp(base->source, git->top) == 0 ? strlen(git->top) : 1;
	AUTO_FREE char *at = xstrdup(folder);

	for (char *end = strchr(at, '\0'); end && end >= at + shortest; end = strrchr(at, '/')) {
		AUTO_FREE char *dot_git = NULL;
		struct host_repository *r;

		*end = '\0';
		dot_git = path_join(at, ".git");
		if (access(dot_git, F_OK) < 0)
			continue;
		r = open_repository(git, at);
		return r->index ? r : NULL;
	}
	return NULL;
}

static bool rules_ignore(const struct host_repository *r, const char *path, bool folder)
{
	AUTO_FREE char *spelled = xasprintf("%s%s", path, folder ? "/" : "");
	int ignored = 0;

	return *path && git_ignore_path_is_ignored(&ignored, r->repository, spelled) == 0 &&
	       ignored;
}

/* Sets git->repository, and returns the change's path in that, to be freed; or NULL. */
static char *locate(struct host_git *git, const struct change *change)
{
	AUTO_FREE char *path = path_join(git->top, change->path);
	AUTO_FREE char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path));

	if (change_in_git(change))
		return NULL;
	if (!git->folder || strcmp(git->folder, folder) != 0) {
		const bool below_ignored =
			git->folder_ignored && git->folder && path_below(folder, git->folder);
		const struct host_repository *before = git->repository;
		const size_t known = git->n;

		git->repository = find_repository(git, folder);
		git->folder_ignored =
			git->repository &&
			((below_ignored && known == git->n && before == git->repository) ||
			 rules_ignore(git->repository,
				      path_below(folder, git->repository->work_tree), true));
		free(git->folder);
		git->folder = take_ptr(folder);
	}
	return git->repository ? xstrdup(path_below(path, git->repository->work_tree)) : NULL;
}

static bool is_tracked(git_index *index, const char *path)
{
	AUTO_FREE char *prefix = xasprintf("%s/", path);

	return git_index_find(NULL, index, path) == 0 ||
	       git_index_find_prefix(NULL, index, prefix) == 0;
}

bool host_git_ignores(struct host_git *git, const struct change *change)
{
	AUTO_FREE char *path = locate(git, change);

	return path && !is_tracked(git->repository->index, path) &&
	       (git->folder_ignored ||
		rules_ignore(git->repository, path, S_ISDIR(change->new_mode ?: change->old_mode)));
}

/*
 * Git's own test of a clean file: the index has its size and mtime. A blob of another size has been
 * through a filter, and is not what the file held.
 */
static bool restore_from(const struct host_git *git, git_index *index, const char *path,
			 const struct change *change)
{
	const git_index_entry *entry = index ? git_index_get_bypath(index, path, 0) : NULL;
	git_blob *blob = NULL;
	bool same_size;

	if (!entry || entry->file_size != change->old_size ||
	    (uint64_t)entry->mtime.seconds * 1000000000 + entry->mtime.nanoseconds !=
		    change->old_mtime_ns ||
	    ((entry->mode ^ change->old_mode) & S_IFMT) ||
	    git_blob_lookup(&blob, git->repository->repository, &entry->id) < 0)
		return false;
	same_size = git_blob_rawsize(blob) == change->old_size;
	if (same_size) {
		AUTO_BUF struct buf bytes = { 0 };

		buf_add(&bytes, git_blob_rawcontent(blob), change->old_size);
		originals_write(&git->changes->layers, change, buf_str(&bytes), bytes.len);
	}
	git_blob_free(blob);
	return same_size;
}

static void restore(struct host_git *git, const struct change *change)
{
	AUTO_FREE char *path = locate(git, change);
	struct host_repository *r = git->repository;

	if (!path || restore_from(git, r->index, path, change))
		return;
	for (size_t i = 0; i < ARRAY_LEN(stored_indexes); i++) {
		AUTO_FREE char *file =
			path_join(FD_PATH(git->changes->layers.dir), stored_indexes[i]);

		if (!r->stored[i])
			(void)git_index_open(&r->stored[i], file);
		if (restore_from(git, r->stored[i], path, change))
			return;
	}
}

int host_git_find_old(struct host_git *git, const struct change *change, struct node *entry)
{
	int r = change_find_old(git->changes, change, entry);

	if (r != -ESTALE || !change_base_is_known(change))
		return r;
	restore(git, change);
	return change_find_old(git->changes, change, entry);
}
