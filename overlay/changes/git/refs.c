/* Decides what becomes of each ref that the run made, moved or deleted, whether loose or packed. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/changes/git/parts.h"
#include "overlay/git/ref_names.h"

#define STASH "refs/stash"
#define MERGE "merge --autostash"

/* The tables in packed-refs. */
struct packed {
	json_t *base; /* NULL if it is unknown */
	json_t *run;
	bool changed;
};

struct ref {
	const char *name, *host;
	char *base, *run;
	bool base_is_known;
	bool is_valid;
};

static void read_packed(const struct git_folder *folder, struct packed *packed)
{
	const struct change *change = side_change(folder, "packed-refs");
	const struct plan *plan = folder->plan;
	AUTO_BUF struct buf base = { 0 }, run = { 0 };
	struct stat st;

	packed->changed = change && side_read_run(folder, change, &run);
	if (!packed->changed)
		(void)!ref_read_file(folder->dir, "packed-refs", &run);
	packed->run = ref_parse_packed(buf_str(&run));
	if (packed->changed && side_read_base(folder, change, &base))
		packed->base = ref_parse_packed(buf_str(&base));
	else if (!packed->changed && !plan->request->elsewhere &&
		 (fstatat(folder->dir, "packed-refs", &st, 0) < 0 ||
		  timespec_ns(&st.st_ctim) <= timespec_ns(&plan->changes->layers.started)))
		packed->base = json_incref(packed->run);
}

static void list_names(const struct git_folder *folder, const struct packed *packed,
		       struct strv *names)
{
	const struct changes *changes = folder->plan->changes;
	AUTO_FREE char *refs = xasprintf("%srefs", folder->prefix);
	const char *name;
	json_t *value;

	for (const struct change *c = changes_first_in(changes, refs);
	     c && c < changes->v + changes->n && path_below(c->path, refs); c++)
		if (side_change(folder, c->path + strlen(folder->prefix)))
			strv_push(names, c->path + strlen(folder->prefix));
	json_object_foreach(packed->changed ? packed->run : NULL, name, value)
		if (!json_equal(value, json_object_get(packed->base, name)))
			strv_push(names, name);
	json_object_foreach(packed->base, name, value)
		if (!ref_get(packed->run, name))
			strv_push(names, name);
	if (side_change(folder, "logs/" STASH))
		strv_push(names, STASH);
	strv_sort_unique(names);
}

static char *copy_packed(const json_t *table, const char *name)
{
	return ref_get(table, name) ? xstrdup(ref_get(table, name)) : NULL;
}

/* False if the run left something there that is no ref. */
static bool read_ref(const struct git_folder *folder, const struct packed *packed, struct ref *ref)
{
	const struct change *loose = side_change(folder, ref->name);
	AUTO_BUF struct buf base = { 0 }, run = { 0 };

	ref->base_is_known = !loose || side_read_base(folder, loose, &base);
	if (ref->base_is_known && !(ref->base = ref_parse(buf_str(&base)))) {
		ref->base = copy_packed(packed->base, ref->name);
		ref->base_is_known = packed->base;
	}
	if (!loose || !S_ISREG(loose->new_mode)) {
		ref->run = copy_packed(packed->run, ref->name);
		return true;
	}
	return side_read_run(folder, loose, &run) && (ref->run = ref_parse(buf_str(&run)));
}

static bool host_left_it(const struct ref *ref)
{
	return ref->base_is_known && ref_equal(ref->base, ref->host);
}

static bool is_branch(const struct ref *ref)
{
	return text_after(ref->name, "refs/heads/");
}

static bool is_tag(const struct ref *ref)
{
	return text_after(ref->name, "refs/tags/");
}

/* Entries are told by their commits, since `git stash drop` rewrites the lines around one. */
static void decide_stash(struct transfer *t, const struct ref *ref)
{
	AUTO_REFLOGS struct reflogs logs = { 0 };
	AUTO_BUF struct buf log = { 0 };
	AUTO_FREE char *top = NULL;
	size_t added = 0, dropped = 0;

	reflogs_read(&logs, t->folder, STASH);
	if (logs.host.n && t->folder->plan->interrupted)
		top = xstrndup(reflog_new_id(logs.host.v[logs.host.n - 1]), REF_ID_HEX);
	for (size_t i = 0; i < logs.run.n; i++) {
		AUTO_FREE char *id = xstrndup(reflog_new_id(logs.run.v[i]), REF_ID_HEX);

		if (reflog_has_id(&logs.host, id) || reflog_has_id(&logs.base, id) ||
		    !transfer_can_take(t, "stash", id))
			continue;
		transfer_warn_of_paths(t, t->worktrees, t->worktrees->old_commit, id);
		buf_printf(&log, "%s\n", logs.run.v[i]);
		free(top);
		top = take_ptr(id);
		added++;
	}
	for (size_t i = 0; i < logs.base.n; i++)
		dropped += !reflog_has_id(&logs.run, reflog_new_id(logs.base.v[i])) &&
			   reflog_has_id(&logs.host, reflog_new_id(logs.base.v[i]));
	if (top)
		buf_add_str(&transfer_edit(t, STASH, ref->host, top, NULL)->log, buf_str(&log));
	if (added)
		transfer_note(t, "the stash has %zu of the run's on top: see git stash list",
			      added);
	if (dropped)
		transfer_note(t, "the stash keeps %zu that the run popped or dropped", dropped);
}

/* Git cannot have both "a" and "a/b". */
static bool has_room(const struct transfer *t, const char *name)
{
	const char *other;
	json_t *value;

	json_object_foreach(t->result, other, value)
		if (path_below(name, other) || path_below(other, name))
			return false;
	return true;
}

static void set_aside(struct transfer *t, const struct ref *ref, const char *why)
{
	const struct worktree *w = worktree_on(t, ref->name);
	const char *place = transfer_set_aside(t, ref->name, ref->run);
	AUTO_FREE char *command = transfer_command(t, w, MERGE, place);

	if (!is_branch(ref) || !ref->host)
		transfer_note(t, "the run's %s is at %s, because %s", ref_short_name(ref->name),
			      place, why);
	else
		transfer_note(t, "%s has not moved, because %s. To merge the run's commits%s: %s",
			      ref_short_name(ref->name), why, w ? "" : ", switch to it, then",
			      command);
}

static void decide_new(struct transfer *t, const struct ref *ref)
{
	AUTO_FREE char *log = reflog_path(ref->name);
	const bool only_packed = !side_change(t->folder, ref->name) && !side_change(t->folder, log);

	/* A branch that the run made would have a reflog, so the run has only packed this one. */
	if (!ref->base && only_packed && is_branch(ref) &&
	    faccessat(t->folder->dir, "logs/HEAD", F_OK, 0) == 0) {
		if (!history_reaches(&t->history, t->host, ref->run))
			set_aside(t, ref, "you have deleted yours");
	} else if (ref->base) {
		set_aside(t, ref, "you have deleted yours");
	} else if (!has_room(t, ref->name)) {
		set_aside(t, ref, "the name clashes with one of yours");
	} else if (git_ref_hides_another(t->host, ref->name)) {
		set_aside(t, ref, "git would take it for your ref of that name");
	} else {
		transfer_edit(t, ref->name, NULL, ref->run, ref->name);
		if (is_branch(ref) || is_tag(ref))
			transfer_note(t, "new %s %s, at %.12s", is_tag(ref) ? "tag" : "branch",
				      strchr(ref->name + strlen("refs/"), '/') + 1, ref->run);
	}
}

/* The run amended, rebased or reset what the user has not touched since. */
static void decide_rewritten(struct transfer *t, const struct ref *ref)
{
	const struct apply_request *request = t->folder->plan->request;
	const char *name = ref_short_name(ref->name);

	if (request->force) {
		transfer_note(t, "%s is now the run's %.12s; what it was is at %s", name, ref->run,
			      transfer_keep_replaced(t, ref->name, ref->host));
		transfer_edit(t, ref->name, ref->host, ref->run, ref->name);
		return;
	}
	transfer_note(t,
		      "%s has not moved, because the run rewrote it. The run's is at %s. To take "
		      "it: agentrun apply %s --force",
		      name, transfer_set_aside(t, ref->name, ref->run), request->run);
}

/* Moving it would make a work tree that the run never wrote look as if it undid the commits. */
static bool is_out_of_reach(const struct transfer *t, const struct ref *ref)
{
	const struct worktree *w = worktree_on(t, ref->name);
	git_tree *old, *new;
	bool same;

	if (!w || (w->folder && worktree_change(t, w, "index")))
		return false;
	old = history_tree(&t->history, ref->host);
	new = history_tree(&t->history, ref->run);
	same = old && new &&git_oid_equal(git_tree_id(old), git_tree_id(new));
	git_tree_free(old);
	git_tree_free(new);
	return !same;
}

static void decide_moved(struct transfer *t, const struct ref *ref)
{
	const struct history *history = &t->history;
	const bool forward = !is_tag(ref) && history_contains(history, ref->run, ref->host);

	if (!forward && !host_left_it(ref)) {
		set_aside(t, ref, "you have changed it too");
	} else if (!host_left_it(ref) && history_contains(history, ref->base, ref->host)) {
		set_aside(t, ref, "you have moved it back");
	} else if (is_out_of_reach(t, ref)) {
		set_aside(t, ref, "it is checked out in files that the run did not update");
	} else if (!forward) {
		decide_rewritten(t, ref);
	} else {
		transfer_edit(t, ref->name, ref->host, ref->run, ref->name);
		if (is_branch(ref))
			transfer_note(t, "%s moves forward from %.12s to %.12s",
				      ref_short_name(ref->name), ref->host, ref->run);
	}
}

/* Whether the user has been where the run's ref is, and has gone on from there. */
static bool host_has_passed(const struct transfer *t, const struct ref *ref)
{
	AUTO_REFLOGS struct reflogs logs = { 0 };

	if (!ref->host || host_left_it(ref) || is_tag(ref))
		return false;
	reflogs_read(&logs, t->folder, ref->name);
	/* An interrupted apply may have written the reflog and not the ref. */
	return history_contains(&t->history, ref->host, ref->run) ||
	       (!t->folder->plan->interrupted && reflog_has_id(&logs.host, ref->run));
}

static void decide_symbolic(struct transfer *t, const struct ref *ref)
{
	if (ref->host ? ref_target(ref->host) && host_left_it(ref) :
			has_room(t, ref->name) && !git_ref_hides_another(t->host, ref->name))
		transfer_edit(t, ref->name, ref->host, ref->run, NULL);
	else
		transfer_note(t, "%s stays as it is; the run made it a link to %s", ref->name,
			      ref_target(ref->run));
}

static void decide(struct transfer *t, const struct ref *ref, bool complete, struct strv *deleted)
{
	if (strcmp(ref->name, STASH) == 0) {
		decide_stash(t, ref);
		return;
	}
	if (ref->base_is_known && ref_equal(ref->run, ref->base))
		return;
	ref_set(t->run, ref->name, ref->run);
	if (ref_equal(ref->run, ref->host))
		return;
	if (!ref->run && host_left_it(ref)) {
		strv_push(deleted, ref->name);
	} else if (!ref->run) {
		transfer_note(t,
			      "%s stays, though the run deleted it: you may have changed it since",
			      ref_short_name(ref->name));
	} else if (ref_target(ref->run)) {
		decide_symbolic(t, ref);
	} else if ((complete || transfer_can_take(t, ref->name, ref->run)) &&
		   !host_has_passed(t, ref)) {
		(ref->host ? decide_moved : decide_new)(t, ref);
		if (is_branch(ref))
			transfer_warn_of_paths(t, worktree_on(t, ref->name) ?: t->worktrees,
					       ref->host ?: t->worktrees->old_commit, ref->run);
	}
}

/* After a fetch thousands of refs share one history, so it is checked for all of them at once. */
static bool are_all_complete(const struct transfer *t, const struct ref *refs, size_t n)
{
	AUTO_STRV struct strv ids = { 0 };

	for (const struct ref *ref = refs; ref < refs + n; ref++)
		if (ref->run && !ref_target(ref->run) && !ref_equal(ref->run, ref->host))
			strv_push(&ids, ref->run);
	return !ids.n || history_is_complete(&t->history, t->host, &ids);
}

void refs_decide_moves(struct transfer *t, struct strv *deleted)
{
	AUTO_STRV struct strv names = { 0 };
	AUTO_FREE struct ref *refs = NULL;
	struct packed packed = { 0 };
	bool complete;

	read_packed(t->folder, &packed);
	list_names(t->folder, &packed, &names);
	refs = xcalloc(names.n + 1, sizeof(*refs));
	for (size_t i = 0; i < names.n; i++) {
		refs[i] = (struct ref){ names.v[i], .host = ref_get(t->host, names.v[i]) };
		refs[i].is_valid =
			ref_name_is_valid(names.v[i]) && read_ref(t->folder, &packed, &refs[i]);
	}
	complete = are_all_complete(t, refs, names.n);
	for (struct ref *ref = refs; ref < refs + names.n; ref++) {
		if (ref->is_valid)
			decide(t, ref, complete, deleted);
		else if (!text_ends_with(ref->name, ".lock"))
			transfer_note(t, "the run's %s is left out: it is no valid ref", ref->name);
		free(ref->base);
		free(ref->run);
	}
	json_decref(packed.base);
	json_decref(packed.run);
}

static bool stays_checked_out(const struct transfer *t, const char *name)
{
	for (size_t i = 0; i < t->n_worktrees; i++)
		if (ref_equal(ref_target(t->worktrees[i].head), name))
			return true;
	return false;
}

/* A ref goes only if another still leads to its commits. */
void refs_decide_deletions(struct transfer *t, const struct strv *deleted)
{
	for (size_t i = 0; i < deleted->n; i++) {
		const char *name = deleted->v[i], *old = ref_get(t->host, name);
		const char *shown = ref_short_name(name);

		ref_set(t->result, name, NULL);
		if (stays_checked_out(t, name)) {
			ref_set(t->result, name, old);
			transfer_note(t, "%s stays, though the run deleted it: you are on it",
				      shown);
			continue;
		}
		if (!ref_target(old) && !history_reaches(&t->history, t->result, old))
			transfer_note(t, "%s is deleted; its commits are at %s", shown,
				      transfer_keep_replaced(t, name, old));
		else if (!text_after(name, "refs/remotes/"))
			transfer_note(t, "%s is deleted; it was %.12s", shown, old);
		transfer_edit(t, name, old, NULL, NULL);
	}
}
