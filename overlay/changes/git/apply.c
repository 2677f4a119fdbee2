/*
 * Finds the host's repositories among the changes, and takes their files out of the hands of the
 * comparison by file. A repository that the host lacks is copied as it is.
 */
#include "overlay/changes/git/apply.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/sha256.h"
#include "base/text.h"
#include "overlay/changes/git/objects.h"
#include "overlay/changes/git/staged.h"
#include "overlay/changes/git/transfer.h"
#include "overlay/git/config.h"
#include "overlay/git/index_file.h"

struct found_folder {
	struct git_folder folder;
	bool readable; /* it has SHA-1 ids, and refs in files */
	bool transfers;
	bool sha256;
};

struct git_apply {
	struct plan *plan;
	struct found_folder *v;
	size_t n;
	bool *untouched;
};

static const char *const ref_files[] = { "refs/*", "logs/refs", "logs/refs/*", "packed-refs",
					 NULL };
static const char *const worktree_files[] = { "HEAD", "logs/HEAD", "index", NULL };

/* Git writes these in passing, and the host's are as good as the run's. */
static const char *const scratch_files[] = {
	"ORIG_HEAD", "FETCH_HEAD", "REBASE_HEAD",	 "AUTO_MERGE", "MERGE_RR",	"*_EDITMSG",
	"info/refs", "rr-cache/*", "objects/info/packs", "lfs/tmp/*",  "sharedindex.*", NULL,
};
static const char *const never_needed[] = { "gc.pid",	   "gc.log",	"lfs/cache",
					    "lfs/cache/*", "lfs/tmp/*", NULL };

/* Git can do without these, and would believe them about a pack. They cannot be checked here. */
static const char *const pack_hints[] = { "objects/pack/*.bitmap", "objects/pack/*.rev", NULL };

static bool has(int dir, const char *name, mode_t type)
{
	struct stat st;

	return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && (st.st_mode & S_IFMT) == type;
}

static void read_format(struct found_folder *found)
{
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };
	struct git_folder *folder = &found->folder;

	git_settings_read_repository(&settings, folder->path, folder->path);
	found->sha256 = ref_equal(git_settings_get(&settings, "extensions.objectformat"), "sha256");
	found->readable =
		!strcmp(git_settings_get(&settings, "extensions.objectformat") ?: "sha1", "sha1") &&
		!strcmp(git_settings_get(&settings, "extensions.refstorage") ?: "files", "files");
	folder->bare = ref_equal(git_settings_get(&settings, "core.bare"), "true");
	for (size_t i = 0; i < settings.n; i++)
		folder->partial |= text_glob_any(
			GLOBS("remote.*.promisor", "extensions.partialclone"), settings.v[i].key);
}

/* The repository at the first `len` bytes of the change's path, or NULL. */
static struct found_folder *open_folder(struct git_apply *git, const struct change *change,
					size_t len)
{
	const struct change_target target = plan_target(git->plan, change);
	const size_t outside = strlen(change->path) - strlen(target.path);
	struct found_folder found = { { git->plan, .untouched = git->untouched },
				      .readable = false };
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int dir = -1;

	for (size_t i = git->n; i > 0; i--)
		if (strlen(git->v[i - 1].folder.prefix) == len &&
		    text_after(change->path, git->v[i - 1].folder.prefix))
			return &git->v[i - 1];
	if (target.top < 0 || len < outside)
		return NULL;
	path = xasprintf("%.*s.", (int)(len - outside), target.path);
	dir = kernel_open(target.top, path, O_PATH | O_DIRECTORY,
			  RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	if (dir < 0 || !has(dir, "HEAD", S_IFREG) || !has(dir, "objects", S_IFDIR) ||
	    !has(dir, "refs", S_IFDIR) || !(found.folder.path = realpath(FD_PATH(dir), NULL)))
		return NULL;
	found.folder.prefix = xstrndup(change->path, len);
	found.folder.dir = take_fd(&dir);
	read_format(&found);
	ARRAY_PUSH(git->v, git->n, found);
	return &git->v[git->n - 1];
}

/* The repository that the change lies in. One can hold another only under modules/. */
static struct found_folder *folder_of(struct git_apply *git, const struct change *change)
{
	const char *const *starts = GLOBS("objects/*", "refs/*", "logs/*", "worktrees/*", "lfs/*",
					  "packed-refs", "index", "sharedindex.*", "*HEAD");
	const char *path = change->path;
	struct found_folder *found;

	for (const char *at = path, *slash; at; at = slash ? slash + 1 : NULL) {
		slash = strchr(at, '/');
		if (!text_after(at, "modules/") &&
		    (text_glob_any(starts, at) || (change_in_git(change) && at > path)) &&
		    (found = open_folder(git, change, (size_t)(at - path))))
			return found;
	}
	return NULL;
}

/* What follows "worktrees/NAME/", if the host has that work tree; or else all of `rest`. */
static const char *within_worktree(const struct git_folder *folder, const char *rest)
{
	const char *name = text_after(rest, "worktrees/"), *slash = name ? strchr(name, '/') : NULL;
	AUTO_FREE char *link = slash ? xasprintf("%.*s/gitdir", (int)(slash - rest), rest) : NULL;

	return link && has(folder->dir, link, S_IFREG) ? slash + 1 : rest;
}

static bool is_object(const char *rest)
{
	const char *loose = text_after(rest, "objects/");

	return (loose && strcspn(loose, "/") == 2) ||
	       text_glob_any(GLOBS("objects/pack/pack-*", "lfs/objects/*"), rest);
}

/* Git touches a pack that it needs. That alone is of no use without the pack's index. */
static bool lacks_index(const struct changes *changes, const char *path)
{
	AUTO_FREE char *index = xasprintf("%.*s.idx", (int)(strrchr(path, '.') - path), path);

	return !changes_find(changes, index);
}

/* Objects are only ever added, and a name says what one holds. */
static void rule_object(const struct plan *plan, const struct change *change, const char *rest)
{
	const struct ruling *ruling = plan_ruling(plan, change);

	if (ruling->verdict == VERDICT_HELD && ruling->why != held_back_for_history)
		return;
	if (!ruling->seen.mode && S_ISREG(change->new_mode))
		plan_rule(plan, change,
			  text_glob("objects/pack/*.pack", rest) &&
					  lacks_index(plan->changes, change->path) ?
				  VERDICT_PRESENT :
				  VERDICT_WRITE,
			  NULL);
	else if (ruling->verdict == VERDICT_CONFLICT)
		plan_rule(plan, change, VERDICT_PRESENT, NULL);
}

static bool is_for_transfer(const struct found_folder *found, const char *rest, const char *own)
{
	return found->readable &&
	       (text_glob_any(ref_files, rest) || text_glob_any(worktree_files, own) ||
		text_glob_any(worktree_state_files, own));
}

/* `git status` rewrites the index. If nothing else beside it changed, that is all it was. */
static bool only_refreshed_index(const struct changes *changes, const struct change *index)
{
	AUTO_FREE char *folder = NULL;

	if (!text_ends_with(index->path, "/index"))
		return false;
	folder = xstrndup(index->path, strlen(index->path) - strlen("/index"));
	for (const struct change *c = changes_first_in(changes, folder);
	     c && c < changes->v + changes->n && path_below(c->path, folder); c++)
		if (c != index)
			return false;
	return true;
}

/* Whether the host's side of any other file or folder is the one to keep. */
static bool is_left_alone(const struct change *change, enum verdict verdict, const char *rest,
			  const char *own)
{
	const bool folder = !S_ISREG(change->old_mode) && !S_ISREG(change->new_mode);

	if (!change->new_mode && text_glob_any(GLOBS("objects*", "refs", "*sharedindex.*"), rest))
		return true;
	return verdict == VERDICT_CONFLICT && (folder || text_glob_any(scratch_files, own));
}

static void rule(struct found_folder *found, const struct change *change)
{
	const struct plan *plan = found->folder.plan;
	const char *rest = change->path + strlen(found->folder.prefix);
	const char *own = within_worktree(&found->folder, rest);
	const enum verdict verdict = plan_ruling(plan, change)->verdict;
	const bool held = verdict == VERDICT_HELD;
	const bool hint = S_ISREG(change->new_mode) && text_glob_any(pack_hints, rest);

	if (!hint && (S_ISREG(change->old_mode) || S_ISREG(change->new_mode)) && is_object(rest)) {
		rule_object(plan, change, rest);
	} else if (!held && is_for_transfer(found, rest, own)) {
		const bool nothing_new =
			verdict == VERDICT_PRESENT || (verdict == VERDICT_CONFLICT &&
						       only_refreshed_index(plan->changes, change));

		found->transfers = true;
		plan_rule(plan, change, nothing_new ? VERDICT_PRESENT : VERDICT_BY_GIT, NULL);
	} else if (hint || text_glob_any(never_needed, rest) ||
		   (!held && is_left_alone(change, verdict, rest, own))) {
		plan_rule(plan, change, VERDICT_PRESENT, NULL);
	}
}

/* What is left are settings that the user trusts, and repositories that cannot be read. */
static void settle_conflict(const struct plan *plan, const struct change *change)
{
	const char *const *history = GLOBS("*/refs/*", "*/packed-refs", "*/reftable/*", "*/HEAD",
					   "*/logs/*", "*/shallow");

	if (only_refreshed_index(plan->changes, change))
		plan_rule(plan, change, VERDICT_PRESENT, NULL);
	else if (text_glob_any(history, change->path))
		plan_rule(plan, change, VERDICT_CONFLICT,
			  "the host changed it too, and --force could lose a commit");
	else if (plan->request->force)
		plan_overwrite(plan, change);
	else if (plan->request->merge)
		plan_rule(plan, change, VERDICT_HELD, "the host changed it too");
}

/* Holding one back would leave a branch that leads nowhere, so nothing is written. */
static int check_objects(const struct plan *plan, const struct change *change, struct error *err)
{
	if (plan->request->trust || plan_ruling(plan, change)->verdict != VERDICT_WRITE ||
	    git_objects_are_valid(plan->changes, change))
		return 0;
	return fail(err, EBADMSG,
		    "%.300s does not hold the git objects that it names, so name the paths outside "
		    ".git",
		    change->path);
}

/* For an index that is written as a file. `found` is NULL if the host lacks the repository. */
static void check_index(struct plan *plan, const struct found_folder *found,
			const struct change *change)
{
	const size_t id_size = found && found->sha256 ? SHA256_SIZE : REF_ID_HEX / 2;
	AUTO_ENTRY struct node file = ENTRY_INIT;
	AUTO_BUF struct buf bytes = { 0 };

	if (plan->request->trust || plan_ruling(plan, change)->verdict != VERDICT_WRITE ||
	    !S_ISREG(change->new_mode) ||
	    !text_glob_any(GLOBS("index", "sharedindex.*"), basename(change->path)))
		return;
	if (change_find_new(plan->changes, change, &file) < 0 ||
	    entry_read(&file, REF_FILE_MAX, &bytes) < 0 ||
	    (text_after(buf_str(&bytes), INDEX_SIGNATURE) &&
	     !git_index_paths_are_safe(&bytes, id_size)))
		plan_rule(plan, change, VERDICT_HELD,
			  "it may make git write outside the work tree");
	else if (found && strcmp(basename(change->path), "index") == 0)
		staged_warn_of_paths(plan, change, &bytes, id_size);
}

static int rule_all(struct git_apply *git, struct error *err)
{
	struct plan *plan = git->plan;
	int r = 0;

	for (size_t i = 0; r == 0 && i < plan->changes->n; i++) {
		const struct change *change = &plan->changes->v[i];
		struct found_folder *found;

		if (plan->rulings[i].verdict == VERDICT_UNCHOSEN)
			continue;
		git->untouched[i] = plan->rulings[i].verdict == VERDICT_WRITE;
		found = folder_of(git, change);
		if (found)
			rule(found, change);
		if (plan->rulings[i].verdict == VERDICT_CONFLICT && change_in_git(change))
			settle_conflict(plan, change);
		if (found || change_in_git(change)) {
			check_index(plan, found, change);
			r = check_objects(plan, change, err);
		}
	}
	return r;
}

int git_apply_plan(struct plan *plan, struct git_apply **out, struct error *err)
{
	struct git_apply *git = xcalloc(1, sizeof(*git));
	bool transfers = false;
	int r;

	if (git_libgit2_init() < 0)
		out_of_memory();
	git->plan = plan;
	git->untouched = xcalloc(plan->changes->n + 1, sizeof(*git->untouched));
	r = rule_all(git, err);
	for (size_t i = 0; r == 0 && i < git->n; i++) {
		transfers |= git->v[i].transfers;
		r = git->v[i].transfers ? transfer_check_refs(&git->v[i].folder, err) : 0;
	}
	if (r == 0 && transfers)
		*out = git;
	else
		git_apply_free(git);
	return r;
}

int git_apply_write(struct git_apply *git, struct plan *plan, struct error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < git->n; i++)
		r = git->v[i].transfers ? transfer_refs(&git->v[i].folder, err) : 0;
	return r;
}

void git_apply_free(struct git_apply *git)
{
	if (!git)
		return;
	for (size_t i = 0; i < git->n; i++) {
		free(git->v[i].folder.prefix);
		free(git->v[i].folder.path);
		close_fd(&git->v[i].folder.dir);
	}
	free(git->v);
	free(git->untouched);
	free(git);
	(void)git_libgit2_shutdown();
}
