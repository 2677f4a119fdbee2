/*
 * The order of the writes makes a second attempt finish the first: the index is merged while HEAD
 * is still the old one, and no ref goes before the refs that keep its commits are there.
 */
#include "overlay/changes/git/transfer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

#define ATTEMPTS 4

#define FOR_EACH_WORKTREE(w, t)                                                                    \
	for (struct worktree * (w) = (t)->worktrees; (w) < (t)->worktrees + (t)->n_worktrees; (w)++)

/* For a dry run. libgit2 would wait for ever on a FIFO, so it is only shown plain files. */
static void add_objects_of_run(struct transfer *t)
{
	const struct plan *plan = t->folder->plan;
	const struct changes *changes = plan->changes;
	AUTO_FREE char *objects = xasprintf("%sobjects", t->folder->prefix), *loose = NULL;

	for (const struct change *c = changes_first_in(changes, objects);
	     c && c < changes->v + changes->n && path_below(c->path, objects); c++) {
		const char *rest = path_below(c->path, objects);
		AUTO_ENTRY struct node file = ENTRY_INIT;
		AUTO_FREE char *path = NULL;

		if (c->new_mode && !S_ISREG(c->new_mode) && !S_ISDIR(c->new_mode))
			return;
		if (plan_ruling(plan, c)->verdict != VERDICT_WRITE || !S_ISREG(c->new_mode) ||
		    (loose && !text_glob("pack/*.idx", rest)) ||
		    change_find_new(changes, c, &file) < 0 ||
		    !(path = realpath(FD_PATH(file.fd), NULL)))
			continue;
		if (text_glob("pack/*.idx", rest))
			history_add_pack(&t->history, path);
		else
			loose = xstrndup(path, strlen(path) - strlen(rest));
	}
	if (loose)
		history_add_loose(&t->history, loose);
}

static void decide(struct transfer *t)
{
	AUTO_STRV struct strv deleted = { 0 };

	t->result = json_copy(t->host);
	refs_decide_moves(t, &deleted);
	FOR_EACH_WORKTREE(w, t)
	worktree_decide_head(t, w);
	refs_decide_deletions(t, &deleted);
}

static int write_decided(struct transfer *t, struct error *err)
{
	int r = 0;

	FOR_EACH_WORKTREE(w, t)
	r = r ?: index_reconcile(t, w, err);
	for (const struct ref_edit *e = t->edits; r == 0 && e && e < t->edits + t->n_edits; e++)
		if (e->log.len || !ref_equal(e->old, e->value))
			r = ref_update(t->folder->dir, e->name, e->old, e->value, &e->log, err);
	FOR_EACH_WORKTREE(w, t)
	r = r ?: worktree_write_state(t, w, err);
	return r;
}

static void transfer_free(struct transfer *t)
{
	for (struct ref_edit *e = t->edits; e && e < t->edits + t->n_edits; e++) {
		free(e->name);
		free(e->old);
		free(e->value);
		buf_free(&e->log);
	}
	free(t->edits);
	worktrees_close(t);
	history_close(&t->history);
	json_decref(t->host);
	json_decref(t->result);
	json_decref(t->run);
	strv_free(&t->notes);
}

static int attempt(const struct git_folder *folder, bool writes, struct error *err)
{
	__attribute__((cleanup(transfer_free))) struct transfer t = { folder, writes,
								      .host = json_object(),
								      .run = json_object() };
	int r = worktrees_open(&t, err);

	FOR_EACH_WORKTREE(w, &t)
	r = r ?: worktree_check_idle(&t, w, err);
	if (r < 0 || (!writes && !folder->plan->request->dry_run))
		return r;
	r = history_open(&t.history, folder->path, folder->partial, err);
	if (r < 0)
		return r;
	if (!writes)
		add_objects_of_run(&t);
	decide(&t);
	r = writes ? write_decided(&t, err) : 0;
	for (size_t i = 0; r == 0 && i < t.notes.n; i++)
		plan_note(folder->plan, "%s", t.notes.v[i]);
	return r;
}

int transfer_check_refs(const struct git_folder *folder, struct error *err)
{
	return attempt(folder, false, err);
}

int transfer_refs(const struct git_folder *folder, struct error *err)
{
	AUTO_CLOSE int refs = kernel_open(folder->dir, "refs", O_RDONLY | O_DIRECTORY, 0);
	int r = -ESTALE;

	/* An apply to another of its work trees would take our locks for stale ones. */
	(void)TEMP_FAILURE_RETRY(flock(refs, LOCK_EX));
	if (folder->plan->interrupted)
		lock_remove_stale(folder->dir);
	for (int i = 0; r == -ESTALE && i < ATTEMPTS; i++)
		r = attempt(folder, true, err);
	return r;
}
