#include "overlay/changes/apply.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/tree.h"
#include "overlay/changes/filesystems.h"
#include "overlay/changes/git/apply.h"
#include "overlay/changes/kept.h"

static int open_repository(const struct layers *layers)
{
	for (size_t i = 0; i < layers->n; i++)
		if (layers->v[i].repository)
			return layer_open_base(&layers->v[i]);
	return -1;
}

static int open_plan(struct plan *plan, struct error *err)
{
	const struct apply_request *request = plan->request;
	const struct changes *changes = plan->changes;
	int r;

	plan->rulings = xcalloc(changes->n + 1, sizeof(*plan->rulings));
	plan->repository = request->elsewhere ? -1 : open_repository(&changes->layers);
	plan->top =
		kernel_open(AT_FDCWD, request->folder, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
	if (plan->top < 0)
		return fail_errno(err, "cannot open %s", request->folder);
	/* Two at once would each miss the other's conflicts. Some filesystems have no such lock. */
	(void)TEMP_FAILURE_RETRY(flock(plan->top, LOCK_EX));
	host_git_open(&plan->host_git, changes,
		      changes->layers.v[0].digest ? request->folder : changes->layers.v[0].source);
	held_back_open(&plan->held_back, changes, request->folder);
	r = journal_load(&plan->journal, changes, request->elsewhere ? request->folder : NULL, err);
	plan->interrupted = plan->journal.interrupted;
	if (r < 0 || request->dry_run)
		return r;
	if (plan->interrupted)
		r = kept_clear_drafts(plan, err);
	return r ?: tree_remove(changes->layers.dir, MERGED_FOLDER, err);
}

/* Room is checked between the two: --force can make it, and --merge can do without. */
static int settle_conflicts(struct plan *plan, struct error *err)
{
	const struct changes *changes = plan->changes;

	for (size_t i = 0; plan->request->force && i < changes->n; i++)
		if (plan_is_open_conflict(plan, &changes->v[i]))
			plan_overwrite(plan, &changes->v[i]);
	plan_keep_moves_whole(plan);
	for (size_t i = 0; i < changes->n; i++)
		plan_check_room(plan, &changes->v[i]);
	return plan_merge(plan, err);
}

static bool is_intact(const struct changes *changes, const struct change *change)
{
	const int top = layer_top(&changes->layers, &changes->layers.v[change->layer]);
	AUTO_ENTRY struct node file = ENTRY_INIT;
	struct stat st;

	/* Nothing is opened by this path, and the scan has found no symlink on it. */
	if (fstatat(top, change_layer_path(changes, change), &st, AT_SYMLINK_NOFOLLOW) == 0)
		return (uint64_t)st.st_size == change->new_size;
	return change_find_new(changes, change, &file) == 0 &&
	       (uint64_t)file.st.st_size == change->new_size;
}

/* A run's files are not synced when it ends, so a power cut soon after can leave them short. */
static int check_intact(const struct plan *plan, struct error *err)
{
	const struct changes *changes = plan->changes;

	for (size_t i = 0; i < changes->n; i++) {
		const struct change *c = &changes->v[i];
		const enum verdict verdict = plan->rulings[i].verdict;

		if (!S_ISREG(c->new_mode) || c->new_size == SIZE_UNKNOWN ||
		    verdict == VERDICT_UNCHOSEN || verdict == VERDICT_HELD)
			continue;
		if (!is_intact(changes, c))
			return fail(err, EBADMSG,
				    "the run's %.400s is not as the run left it, perhaps for a "
				    "power cut, so name the other paths",
				    c->path);
	}
	return 0;
}

/* False if the ruling needs nothing written. */
static bool make_target(const struct plan *plan, const struct change *change,
			struct change_target *target)
{
	const struct ruling *ruling = plan_ruling(plan, change);

	*target = plan_target(plan, change);
	if (ruling->beside) {
		target->path = ruling->beside;
		return !ruling->beside_is_written;
	}
	target->seen = ruling->seen;
	target->seen_is_base = ruling->seen_is_base;
	target->source = ruling->merged;
	target->source_mode = ruling->merged_mode;
	return ruling->verdict == VERDICT_WRITE || ruling->merged;
}

static int write_files(const struct plan *plan, struct error *err)
{
	AUTO_FREE struct change_target *v = xcalloc(plan->changes->n + 1, sizeof(*v));
	size_t n = 0;

	for (size_t i = 0; i < plan->changes->n; i++)
		n += make_target(plan, &plan->changes->v[i], &v[n]);
	return changes_write(plan->changes, v, n, WRITE_AS_EDIT, err);
}

static int write_git(struct plan *plan, struct git_apply *git, struct error *err)
{
	AUTO_FILESYSTEMS struct filesystems written = { 0 };
	int r;

	if (filesystems_add(&written, plan->top) < 0 ||
	    (plan->repository >= 0 && filesystems_add(&written, plan->repository) < 0))
		return fail_errno(err, "cannot open the repository");
	r = git_apply_write(git, plan, err);
	if (r == 0 && filesystems_sync(&written) < 0)
		return fail_errno(err, "cannot sync the repository");
	return r;
}

static int update_journal(const struct plan *plan, bool done, struct error *err)
{
	for (size_t i = 0; i < plan->changes->n; i++) {
		const enum verdict verdict = plan->rulings[i].verdict;
		struct journal_entry *entry = &plan->journal.v[i];
		struct change_target target;

		if (verdict == VERDICT_UNCHOSEN || verdict == VERDICT_HELD)
			continue;
		if (verdict == VERDICT_WRITE)
			entry->before = entry->after = 0;
		if (done)
			entry->state = JOURNAL_DONE;
		else if (verdict == VERDICT_BY_GIT ||
			 make_target(plan, &plan->changes->v[i], &target))
			entry->state = JOURNAL_STARTED;
	}
	return journal_save(&plan->journal, plan->changes, err);
}

static int carry_out(struct plan *plan, struct git_apply *git, struct error *err)
{
	/* A crashed run has no list yet, and one made after a part is written would differ. */
	int r = plan->changes->saved ? 0 : changes_save(plan->changes, err);

	r = r ?: kept_save_overwritten(plan, err);
	r = r ?: update_journal(plan, false, err);
	if (r == 0 && (r = write_files(plan, err)) < 0)
		(void)!kept_clear_drafts(plan, NULL);
	if (r == 0 && git)
		r = write_git(plan, git, err);
	return r ?: update_journal(plan, true, err);
}

int apply_changes(struct plan *plan, const struct changes *changes,
		  const struct apply_request *request, struct error *err)
{
	struct git_apply *git = NULL;
	int r;

	plan->changes = changes;
	plan->request = request;
	r = open_plan(plan, err);
	if (r < 0)
		return r;
	plan_judge(plan);
	r = check_intact(plan, err) ?: git_apply_plan(plan, &git, err);
	r = r ?: settle_conflicts(plan, err);
	if (r == 0 && !request->dry_run && !plan_has(plan, VERDICT_CONFLICT))
		r = carry_out(plan, git, err);
	if (r == 0 && !request->dry_run)
		(void)!tree_remove(changes->layers.dir, MERGED_FOLDER, NULL);
	git_apply_free(git);
	return r;
}
