/*
 * Merges the run's index into the host's, path by path. An entry that the user has staged stays.
 * Only what is staged counts: git rewrites the rest of an index even when it only looks.
 */
#include <fcntl.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/changes/git/parts.h"
#include "overlay/changes/git/staged.h"
#include "overlay/git/index_file.h"

#define SCRATCH "git-index" /* in RUN/files, since libgit2 works only on files */
#define STAGES 4

struct merge {
	struct transfer *t;
	const struct worktree *w;
	git_index *base; /* NULL if it is unknown */
	git_index *run, *host;
	git_tree *old_tree, *new_tree; /* of the host's HEAD */
	bool changed;
};

static git_index *load(int scratch, const char *name, struct buf *bytes)
{
	AUTO_FREE char *path = path_join(FD_PATH(scratch), name);
	git_index *index = NULL;

	/* With index.skipHash, git leaves out the checksum that libgit2 insists on. */
	if (bytes->len > SHA_DIGEST_LENGTH) {
		const size_t len = bytes->len - SHA_DIGEST_LENGTH;
		uint8_t *data = (uint8_t *)bytes->data;

		if (sodium_is_zero(data + len, SHA_DIGEST_LENGTH))
			(void)SHA1(data, len, data + len);
	}
	if (bytes->len && write_new(scratch, name, 0600, bytes->data, bytes->len) < 0)
		return NULL;
	return git_index_open(&index, path) == 0 ? index : NULL;
}

static bool entries_equal(const git_index_entry *a, const git_index_entry *b)
{
	if (!a || !b)
		return a == b;
	return a->mode == b->mode && git_oid_equal(&a->id, &b->id) &&
	       !((a->flags_extended ^ b->flags_extended) & GIT_INDEX_ENTRY_INTENT_TO_ADD);
}

static bool agree(git_index *a, git_index *b, const char *path)
{
	for (int stage = 0; stage < STAGES; stage++)
		if (!entries_equal(git_index_get_bypath(a, path, stage),
				   git_index_get_bypath(b, path, stage)))
			return false;
	return true;
}

static bool is_unmerged(git_index *index, const char *path)
{
	for (int stage = 1; stage < STAGES; stage++)
		if (git_index_get_bypath(index, path, stage))
			return true;
	return false;
}

/* Whether the index has for this path just what the tree has. */
static bool is_as_in(git_index *index, const git_tree *tree, const char *path)
{
	git_index_entry committed = { 0 };
	git_tree_entry *entry = NULL;

	if (tree && git_tree_entry_bypath(&entry, tree, path) == 0 &&
	    git_tree_entry_type(entry) != GIT_OBJECT_TREE) {
		committed.mode = git_tree_entry_filemode(entry);
		committed.id = *git_tree_entry_id(entry);
	}
	git_tree_entry_free(entry);
	return !is_unmerged(index, path) && entries_equal(git_index_get_bypath(index, path, 0),
							  committed.mode ? &committed : NULL);
}

/* Without the base, it is known only of a file that the run wrote, and staged as it is. */
static bool run_staged_its_file(const struct merge *m, const char *path)
{
	const struct plan *plan = m->t->folder->plan;
	AUTO_FREE char *whole = worktree_path(m->w, path);
	const struct change *change = changes_find(plan->changes, whole);
	const git_index_entry *entry = git_index_get_bypath(m->run, path, 0);
	AUTO_ENTRY struct node file = ENTRY_INIT;
	AUTO_BUF struct buf bytes = { 0 };
	git_oid id;

	if (!change || (plan_ruling(plan, change)->verdict != VERDICT_WRITE &&
			plan_ruling(plan, change)->verdict != VERDICT_PRESENT))
		return false;
	if (!entry)
		return !change->new_mode || S_ISDIR(change->new_mode);
	if (!change->old_mode && !git_index_get_bypath(m->host, path, 0))
		return true;
	return change_find_new(plan->changes, change, &file) == 0 &&
	       entry_read(&file, REF_FILE_MAX, &bytes) == 0 &&
	       git_odb_hash(&id, buf_str(&bytes), bytes.len, GIT_OBJECT_BLOB) == 0 &&
	       git_oid_equal(&id, &entry->id);
}

/* `git stash` or `git restore` would put it in the work tree. */
static bool is_held_back(const struct merge *m, const char *path)
{
	const struct plan *plan = m->t->folder->plan;
	const git_index_entry *entry = git_index_get_bypath(m->run, path, 0);
	AUTO_FREE char *whole = worktree_path(m->w, path);

	return !plan->request->trust && !is_as_in(m->run, m->new_tree, path) &&
	       held_back_path(&plan->held_back, whole, entry && S_ISLNK(entry->mode));
}

static bool should_take(const struct merge *m, const char *path)
{
	const bool nothing_staged = is_as_in(m->host, m->old_tree, path);

	if ((is_unmerged(m->run, path) && !m->w->follows) || is_held_back(m, path))
		return false;
	if (nothing_staged && !is_as_in(m->host, m->new_tree, path))
		return true; /* the index goes along with HEAD */
	if (m->base)
		return agree(m->host, m->base, path);
	return nothing_staged && run_staged_its_file(m, path);
}

static bool can_be_staged(const struct merge *m, const git_index_entry *entry)
{
	return entry->mode == GIT_FILEMODE_COMMIT || m->t->folder->partial ||
	       (entry->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD) ||
	       git_odb_exists(m->t->history.objects, &entry->id);
}

/* The times and inode are left out, so that git reads the file before it trusts the entry. */
static void take(struct merge *m, const char *path)
{
	const git_index_entry *old = git_index_get_bypath(m->host, path, 0);
	const uint16_t skipped = old ? old->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE : 0;
	const git_index_entry *staged = git_index_get_bypath(m->run, path, 0);

	if (staged && !can_be_staged(m, staged))
		return;
	for (int stage = 0; stage < STAGES; stage++) {
		const git_index_entry *from = git_index_get_bypath(m->run, path, stage);
		git_index_entry entry = { .path = path };

		if (git_index_get_bypath(m->host, path, stage))
			(void)git_index_remove(m->host, path, stage);
		if (!from || !can_be_staged(m, from))
			continue;
		entry.mode = from->mode;
		entry.id = from->id;
		entry.flags = from->flags & GIT_INDEX_ENTRY_STAGEMASK;
		entry.flags_extended =
			skipped | (from->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD);
		(void)git_index_add(m->host, &entry);
	}
	m->changed = true;
}

static void list_differing(git_index *index, git_index *other, struct strv *paths)
{
	for (size_t i = 0; i < git_index_entrycount(index); i++) {
		const git_index_entry *entry = git_index_get_byindex(index, i);

		if (!entries_equal(entry, git_index_get_bypath(other, entry->path,
							       GIT_INDEX_ENTRY_STAGE(entry))))
			strv_push(paths, entry->path);
	}
}

static void merge_paths(struct merge *m)
{
	AUTO_STRV struct strv paths = { 0 };
	const char *example = NULL;
	size_t kept = 0;

	list_differing(m->run, m->host, &paths);
	list_differing(m->host, m->run, &paths);
	strv_sort_unique(&paths);
	for (size_t i = 0; i < paths.n; i++) {
		const char *path = paths.v[i];

		if (should_take(m, path)) {
			take(m, path);
		} else if (m->base && !agree(m->run, m->base, path) &&
			   !is_as_in(m->host, m->old_tree, path)) {
			example = example ?: path;
			kept++;
		}
	}
	if (kept)
		transfer_note(m->t, "both sides staged %s%s; the index keeps yours", example,
			      kept > 1 ? " and more" : "");
}

/* The index keeps its time, by which git knows the entries that may have changed unnoticed. */
static int replace(const struct git_folder *folder, const struct worktree *w,
		   const struct buf *bytes, struct error *err)
{
	AUTO_FREE char *path = xasprintf("%sindex.agentrun", w->prefix);
	AUTO_LOCK struct lock draft = LOCK_INIT;
	struct stat st;
	int r = lock_take(&draft, folder->dir, path, err) ?:
			lock_write(&draft, bytes->data, bytes->len, err);

	if (r == 0 && fstatat(draft.dir, "index", &st, 0) == 0)
		(void)futimens(draft.fd, (struct timespec[]){ st.st_atim, st.st_mtim });
	return r ?: lock_rename(&draft, "index", err);
}

static int merge_and_write(struct merge *m, int scratch, struct error *err)
{
	AUTO_BUF struct buf bytes = { 0 };

	m->old_tree = history_tree(&m->t->history, m->w->old_commit);
	m->new_tree = history_tree(&m->t->history, m->w->new_commit);
	merge_paths(m);
	git_tree_free(m->old_tree);
	git_tree_free(m->new_tree);
	if (!m->changed)
		return 0;
	if (git_index_write(m->host) < 0)
		return fail(err, EIO, "cannot write git's index: %s", git_error_last()->message);
	if (read_file(scratch, "host", REF_FILE_MAX, &bytes) < 0)
		return fail_errno(err, "cannot read the merged index");
	return replace(m->t->folder, m->w, &bytes, err);
}

/*
 * libgit2 cannot read a split or a sparse index. A run cannot escape the merge by making one: its
 * index is taken whole only if the user's own is of that kind.
 */
static int copy_whole(const struct merge *m, const struct change *change, const struct buf *run,
		      struct error *err)
{
	struct transfer *t = m->t;
	const struct worktree *w = m->w;
	AUTO_FREE char *command = transfer_command(t, w, "reset", "HEAD");

	if (w->follows && side_is_untouched(t->folder, change) &&
	    text_after(buf_str(run), INDEX_SIGNATURE) &&
	    (t->folder->plan->request->trust ||
	     (!m->host && git_index_paths_are_safe(run, SHA_DIGEST_LENGTH)))) {
		staged_warn_of_paths(t->folder->plan, change, run, SHA_DIGEST_LENGTH);
		return replace(t->folder, w, run, err);
	}
	if (!ref_equal(w->old_commit, w->new_commit))
		transfer_note(
			t,
			"the index is split, sparse or damaged, and cannot be merged. To bring "
			"it up to date, which unstages all: %s",
			command);
	return 0;
}

int index_reconcile(struct transfer *t, const struct worktree *w, struct error *err)
{
	const struct change *change = worktree_change(t, w, "index");
	const int files = t->folder->plan->changes->layers.dir;
	AUTO_FREE char *path = xasprintf("%sindex", w->prefix);
	AUTO_BUF struct buf base = { 0 }, run = { 0 }, host = { 0 };
	struct merge m = { t, w, .changed = false };
	AUTO_CLOSE int scratch = -1;
	int r;

	if (!change || !w->folder || !side_read_run(t->folder, change, &run) || !run.len)
		return 0;
	if ((r = ref_read_file(t->folder->dir, path, &host)) < 0)
		return fail(err, -r, "cannot read git's %s: %s", path, strerror(-r));
	if (tree_remove(files, SCRATCH, NULL) < 0 || mkdirat(files, SCRATCH, 0700) < 0 ||
	    (scratch = kernel_open(files, SCRATCH, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot make a folder in the run's files");
	m.run = load(scratch, "run", &run);
	m.host = load(scratch, "host", &host);
	if (side_read_base(t->folder, change, &base))
		m.base = load(scratch, "base", &base);
	r = m.run && m.host ? merge_and_write(&m, scratch, err) : copy_whole(&m, change, &run, err);
	git_index_free(m.base);
	git_index_free(m.run);
	git_index_free(m.host);
	(void)!tree_remove(files, SCRATCH, NULL);
	return r;
}
