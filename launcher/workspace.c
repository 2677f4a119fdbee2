#include "launcher/workspace.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/progress.h"
#include "base/text.h"
#include "overlay/changes/run_files.h"
#include "overlay/live/aside.h"
#include "overlay/mount/git.h"

#define NOTES_SHOWN 10

struct earlier {
	struct changes *changes;
	const char *name;
	char id[RUN_ID_LEN + 1];
};

static int open_earlier(void *arg, struct error *err)
{
	struct earlier *earlier = arg;

	return run_changes_unapplied(earlier->changes, earlier->name, earlier->id, err);
}

int workspace_open_earlier(struct workspace *w, const struct launch_plan *plan,
			   struct result *result, struct error *err)
{
	struct earlier earlier = { .name = plan->options->from };
	const char *id = earlier.id;
	int r;

	if (plan->options->quiet)
		progress_mute();
	if (plan->policy->files.live && plan->options->remove && !plan->options->attestation)
		return fail(
			err, EINVAL,
			"files.live cannot be combined with --rm, which would remove what undo needs and what is set aside");
	if (!plan->options->from)
		return 0;
	w->earlier = xmalloc(sizeof(*w->earlier));
	*w->earlier = (struct changes)CHANGES_INIT;
	earlier.changes = w->earlier;
	if (plan->account.ids.many) /* its files may be those of many users too */
		r = userns_call_new(&plan->account.ids, ID_VIEW_HOST, open_earlier, &earlier, err);
	else
		r = open_earlier(&earlier, err);
	if (plan->options->fork) /* it is live, but its processes are held */
		return r;
	if (r == 0 && !w->earlier->at_rest)
		r = fail(err, EBUSY, "run %s is still running", id);
	if (r < 0)
		error_prefix(err, "--from");
	else
		memcpy(result->from, id, sizeof(earlier.id));
	return r;
}

static void count_live_changes(struct workspace *w, const struct launch_plan *plan,
			       struct result_changes *sum)
{
	uint64_t *const counts[] = { [CHANGE_ADDED] = &sum->added,
				     [CHANGE_MODIFIED] = &sum->modified,
				     [CHANGE_DELETED] = &sum->deleted };
	AUTO_CHANGES struct changes changes = CHANGES_INIT;
	struct error err;
	const int r = changes_open(&changes, plan->run.path, NULL, false, &err);

	if (r < 0 && r != -ENOENT)
		say("%s", err.text);
	sum->counted = sum->live = r == 0;
	for (const struct change *c = changes.v; c && c < changes.v + changes.n; c++) {
		*counts[change_kind(c)] += change_counts(&changes, c);
		w->own[change_kind(c)] += change_counts(&changes, c) && !change_in_git(c);
	}
}

static void advise_on_live(const struct workspace *w, const struct launch_plan *plan,
			   const struct result_changes *c)
{
	const uint64_t all = c->added + c->modified + c->deleted;
	const uint64_t own =
		w->own[CHANGE_ADDED] + w->own[CHANGE_MODIFIED] + w->own[CHANGE_DELETED];

	if (all > 0)
		say("%" PRIu64 " added, %" PRIu64 " modified, %" PRIu64
		    " deleted in your workspace itself%s: see agentrun diff %s, or take them back with agentrun undo %s",
		    w->own[CHANGE_ADDED], w->own[CHANGE_MODIFIED], w->own[CHANGE_DELETED],
		    all > own ? ", besides git's own files" : "", plan->run.id, plan->run.id);
	else if (c->counted)
		say("no files changed in your workspace, unless git ignores them");
}

int64_t workspace_finish(struct workspace *w, const struct launch_plan *plan, struct result *result)
{
	const struct root_changes *c = &w->changes;
	const char *written;
	struct error err;
	size_t count;
	bool whole;

	if (!plan->root)
		return -1;
	if (root_finish(plan->root, &w->changes, &err) < 0) {
		say("%s", err.text);
		return -1;
	}
	if (plan->policy->files.live) {
		count_live_changes(w, plan, &result->changes);
		live_notes_say(plan->run.path,
			       NOTES_SHOWN); /* even under -q: one may be the user's */
		return -1;
	}
	written = root_written_workspace(plan->root, &whole);
	if (!plan->policy->files.workspace.source || whole)
		return -1;
	result->changes = (struct result_changes){ true, c->added, c->modified, c->deleted, false };
	count = c->added + c->modified + c->deleted;
	return written && !count ? -1 : (int64_t)count;
}

/* A shell reports a child that a signal has killed as 128 and the signal. */
static void explain_failure(const struct launch_plan *plan, const struct result *result)
{
	const bool failed = result->outcome == OUTCOME_EXITED && result->exit_code != 0;
	AUTO_FREE char *missed = NULL;

	if ((result->outcome == OUTCOME_SIGNALED && result->signal == SIGSYS) ||
	    (failed && result->exit_code == 128 + SIGSYS))
		say("a system call was refused with SIGSYS (\"Bad system call\"): 32-bit programs do "
		    "not run in a sandbox, so use a 64-bit build; or your seccomp profile has a kill rule");
	else if (failed && plan->root && plan->options->command)
		missed = root_explain_failure(plan->root, plan->options->command, result->exit_code,
					      strv_getenv(&plan->env, "PATH"));
	if (missed)
		say("%s", missed);
}

void workspace_advise(const struct workspace *w, const struct launch_plan *plan,
		      const struct result *result)
{
	const struct root_changes *c = &w->changes;
	AUTO_FREE char *unmapped = NULL;
	bool whole;
	const char *written = plan->root ? root_written_workspace(plan->root, &whole) : NULL;

	explain_failure(plan, result);
	if (plan->policy->files.live) {
		advise_on_live(w, plan, &result->changes);
		return;
	}
	if (written)
		say("what the run wrote in %.400s is on the host already, and was not counted",
		    written);
	if (!result->changes.counted)
		return;
	if (c->added + c->modified + c->deleted > 0 && !plan->options->remove)
		say("%zu added, %zu modified, %zu deleted: see agentrun diff %s, then agentrun apply%s",
		    c->added, c->modified, c->deleted, plan->run.id,
		    *plan->policy->files.workspace.source == '/' ? "" : " --to DIR");
	if (c->stale)
		say("the host changed %zu of them too, meanwhile: apply --merge joins both sides, and "
		    "--set files.mode=copy or a snapshot keeps its edits out of a run",
		    c->stale);
	if (result->outcome == OUTCOME_EXITED && result->exit_code != 0)
		unmapped = root_find_unmapped_group(plan->root);
	if (unmapped)
		say("%.400s has another group, so writing to it fails on an overlay (\"Value too "
		    "large\"); --set files.mode=copy makes it work",
		    unmapped);
}

void workspace_release(struct workspace *w, const struct launch_plan *plan)
{
	struct error err;

	if (w->earlier)
		changes_close(w->earlier);
	free(w->earlier);
	if (plan->options->remove && plan->run.path &&
	    run_remove(&plan->state, &plan->run, &err) < 0)
		say("%s", err.text);
}
