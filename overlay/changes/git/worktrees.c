/* What belongs to one work tree: its HEAD, and a merge or rebase that is under way in it. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/changes/git/parts.h"
#include "overlay/git/locate.h"

const char *const worktree_state_files[] = {
	"MERGE_MSG",	    "MERGE_MODE",  "SQUASH_MSG", "MERGE_HEAD",
	"CHERRY_PICK_HEAD", "REVERT_HEAD", NULL,
};

static const struct {
	const char *file, *what;
} operations[] = {
	{ "rebase-merge", "rebase" }, { "rebase-apply", "rebase" },
	{ "MERGE_HEAD", "merge" },    { "CHERRY_PICK_HEAD", "cherry-pick" },
	{ "REVERT_HEAD", "revert" },
};

static char *copy_of(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

/* Where its files are in the workspace, or NULL. */
static char *find_files(const struct git_folder *folder, const char *prefix)
{
	AUTO_FREE char *named = path_join(folder->path, prefix), *git_dir = realpath(named, NULL);
	AUTO_GIT_PLACE struct git_place place = { 0 }, top = { 0 };
	const char *workspace = folder->plan->request->folder;

	if (!git_dir)
		return NULL;
	if (git_place_at(&top, workspace) && strcmp(top.git_dir, git_dir) == 0)
		return xstrdup("");
	return git_place_of(&place, git_dir) && place.work_tree ?
		       copy_of(path_below(place.work_tree, workspace)) :
		       NULL;
}

/* Takes `prefix`. */
static void add_worktree(struct transfer *t, char *prefix)
{
	struct worktree w = { prefix, xasprintf("%sHEAD", prefix), find_files(t->folder, prefix),
			      .index_lock = LOCK_INIT };

	ARRAY_PUSH(t->worktrees, t->n_worktrees, w);
}

/* Git holds the index's lock while it commits, so the refs are read after it is taken. */
int worktrees_open(struct transfer *t, struct error *err)
{
	const int dir = t->folder->dir;
	AUTO_CLOSE int linked = kernel_open(dir, "worktrees", O_PATH | O_DIRECTORY, 0);
	AUTO_STRV struct strv names = { 0 };
	int r = 0;

	add_worktree(t, xstrdup(""));
	(void)!tree_list(linked, &names);
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *link = path_join(names.v[i], "gitdir");

		if (faccessat(linked, link, F_OK, 0) == 0)
			add_worktree(t, xasprintf("worktrees/%s/", names.v[i]));
	}
	for (struct worktree *w = t->worktrees; r == 0 && w < t->worktrees + t->n_worktrees; w++) {
		AUTO_FREE char *index = xasprintf("%sindex", w->prefix);

		if (worktree_change(t, w, "index") || worktree_change(t, w, "HEAD"))
			r = t->writes ? lock_take(&w->index_lock, dir, index, err) :
					lock_await(dir, index, err);
	}
	r = r ?: ref_read_all(dir, t->host, err);
	for (struct worktree *w = t->worktrees; r == 0 && w < t->worktrees + t->n_worktrees; w++) {
		AUTO_BUF struct buf text = { 0 };

		(void)!ref_read_file(dir, w->head_name, &text);
		w->head = ref_parse(buf_str(&text));
		w->old_commit = copy_of(ref_resolve(t->host, w->head));
	}
	return r;
}

void worktrees_close(struct transfer *t)
{
	for (struct worktree *w = t->worktrees; w && w < t->worktrees + t->n_worktrees; w++) {
		lock_release(&w->index_lock);
		free(w->prefix);
		free(w->head_name);
		free(w->folder);
		free(w->head);
		free(w->old_commit);
		free(w->new_commit);
	}
	free(t->worktrees);
}

const struct change *worktree_change(const struct transfer *t, const struct worktree *w,
				     const char *name)
{
	AUTO_FREE char *path = xasprintf("%s%s", w->prefix, name);

	return side_change(t->folder, path);
}

char *worktree_path(const struct worktree *w, const char *path)
{
	return w && w->folder && *w->folder ? path_join(w->folder, path) : xstrdup(path);
}

static bool is_rebasing(const struct transfer *t, const struct worktree *w, const char *branch)
{
	AUTO_FREE char *folder = path_join(t->folder->path, w->prefix);
	AUTO_FREE char *name = git_read_line(folder, "rebase-merge/head-name", "") ?:
				       git_read_line(folder, "rebase-apply/head-name", "");

	return ref_equal(name, branch);
}

const struct worktree *worktree_on(const struct transfer *t, const char *branch)
{
	for (const struct worktree *w = t->worktrees; w < t->worktrees + t->n_worktrees; w++) {
		if (w == t->worktrees && t->folder->bare)
			continue;
		if (ref_target(w->head) ? ref_equal(ref_target(w->head), branch) :
					  is_rebasing(t, w, branch))
			return w;
	}
	return NULL;
}

int worktree_check_idle(const struct transfer *t, const struct worktree *w, struct error *err)
{
	const struct plan *plan = t->folder->plan;

	if (!worktree_change(t, w, "HEAD") && !worktree_change(t, w, "logs/HEAD"))
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(operations); i++) {
		AUTO_FREE char *path = xasprintf("%s%s", w->prefix, operations[i].file);
		AUTO_FREE char *in_run = xasprintf("%s%s", t->folder->prefix, path);
		const struct change *change = changes_find(plan->changes, in_run);
		struct stat st;

		if (change && (plan_ruling(plan, change)->verdict == VERDICT_PRESENT ||
			       side_is_untouched(t->folder, change)))
			continue;
		if (fstatat(t->folder->dir, path, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    timespec_ns(&st.st_ctim) > timespec_ns(&plan->changes->layers.started))
			return fail(err, EBUSY,
				    "you are in the middle of a git %s in %s; finish or abort it",
				    operations[i].what, t->folder->path);
	}
	return 0;
}

/* Whether the user has neither committed nor checked anything out there since the run saw it. */
static bool host_stood_still(const struct transfer *t, const struct worktree *w,
			     const struct change *head)
{
	AUTO_REFLOGS struct reflogs logs = { 0 };
	const char *last;

	reflogs_read(&logs, t->folder, w->head_name);
	last = logs.host.n ? logs.host.v[logs.host.n - 1] : NULL;
	return side_is_untouched(t->folder, head) &&
	       (!last || !worktree_change(t, w, "logs/HEAD") || strv_contains(&logs.run, last) ||
		strv_contains(&logs.base, last));
}

static char *describe(const char *head)
{
	if (ref_target(head))
		return xasprintf("the branch %s", ref_short_name(ref_target(head)));
	return xasprintf("no branch (%.12s)", head ?: "");
}

static void switch_head(struct transfer *t, struct worktree *w, const char *value)
{
	AUTO_FREE char *from = describe(w->head), *to = describe(value);

	transfer_note(t, "%s%s now on %s, no longer on %s", *w->folder ? w->folder : "you",
		      *w->folder ? " is" : " are", to, from);
	if (w->head && !ref_target(w->head) && !history_reaches(&t->history, t->result, w->head) &&
	    !history_contains(&t->history, ref_resolve(t->result, value), w->head))
		transfer_note(t, "the commits that you were on are at %s",
			      transfer_keep_replaced(t, w->head_name, w->head));
	transfer_edit(t, w->head_name, w->head, value, w->head_name);
	free(w->head);
	w->head = xstrdup(value);
}

static void keep_head(struct transfer *t, const struct worktree *w, const char *value, bool arrived)
{
	AUTO_FREE char *here = describe(w->head), *there = describe(value), *command = NULL;
	const char *ref = ref_target(value);

	if (!ref && arrived)
		ref = transfer_set_aside(t, w->head_name, value);
	if (arrived)
		command = transfer_command(t, w, "merge --autostash", ref);
	transfer_note(t, "the run ended on %s, and you stay on %s%s%s", there, here,
		      command ? ". To merge the run's commits: " : "", command ?: "");
}

static void decide_switch(struct transfer *t, struct worktree *w, const struct change *change,
			  const char *value)
{
	const char *branch = ref_target(value), *id = branch ? ref_get(t->run, branch) : value;
	const bool arrived = branch ? !id || ref_equal(id, ref_get(t->result, branch)) :
				      transfer_can_take(t, "HEAD", id);

	if (arrived && !branch && !ref_target(w->head) &&
	    history_contains(&t->history, w->head, id) && !side_is_untouched(t->folder, change))
		return;
	w->follows = arrived && w->folder && host_stood_still(t, w, change);
	if (w->follows)
		switch_head(t, w, value);
	else
		keep_head(t, w, value, arrived);
	if (!branch && arrived)
		transfer_warn_of_paths(t, w, w->old_commit, id);
}

void worktree_decide_head(struct transfer *t, struct worktree *w)
{
	const struct change *change = worktree_change(t, w, "HEAD");
	const char *branch = ref_target(w->head), *id = branch ? ref_get(t->run, branch) : NULL;
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *value = NULL;

	if (change && side_read_run(t->folder, change, &text))
		value = ref_parse(buf_str(&text));
	if (value && !ref_equal(value, w->head)) {
		decide_switch(t, w, change, value);
	} else if (!id || ref_equal(id, ref_get(t->result, branch))) {
		const struct change *log = worktree_change(t, w, "logs/HEAD");

		w->follows = true;
		if (w->head && log && (id || side_is_untouched(t->folder, log)))
			transfer_edit(t, w->head_name, w->head, w->head, w->head_name);
	}
	w->new_commit = copy_of(ref_resolve(t->result, w->head));
}

int worktree_write_state(struct transfer *t, const struct worktree *w, struct error *err)
{
	int r = 0;

	for (const char *const *name = worktree_state_files; r == 0 && *name; name++) {
		AUTO_FREE char *path = xasprintf("%s%s", w->prefix, *name);
		const struct change *change = side_change(t->folder, path);
		AUTO_LOCK struct lock lock = LOCK_INIT;
		AUTO_BUF struct buf text = { 0 };

		if (!w->follows || !change || !side_is_untouched(t->folder, change) ||
		    !side_read_run(t->folder, change, &text))
			continue;
		if (!change->new_mode)
			(void)unlinkat(t->folder->dir, path, 0);
		else
			r = lock_take(&lock, t->folder->dir, path, err) ?:
				    lock_commit(&lock, text.data, text.len, err);
	}
	return r;
}
