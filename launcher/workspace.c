#include "launcher/workspace.h"

#include "base/alloc.h"
#include "base/progress.h"
#include "base/text.h"
#include "launcher/run_files.h"

int workspace_open_earlier(struct launch *l, struct error *err)
{
	char id[RUN_ID_LEN + 1];
	int r;

	if (l->options->quiet)
		progress_mute();
	if (!l->options->from)
		return 0;
	l->earlier = xmalloc(sizeof(*l->earlier));
	*l->earlier = (struct changes)CHANGES_INIT;
	r = run_changes_open(l->earlier, l->options->from, NULL, id, err);
	if (r == 0 && !l->earlier->at_rest)
		r = fail(err, EBUSY, "run %s is still running", id);
	if (r < 0)
		error_prefix(err, "--from");
	else
		json_object_set_new(l->result.extra, "from", json_string(id));
	return r;
}

int64_t workspace_finish(struct launch *l)
{
	const struct root_changes *c = &l->changes;
	struct error err;

	if (!l->root)
		return -1;
	if (root_finish(l->root, &l->changes, &err) < 0) {
		say("%s", err.text);
		return -1;
	}
	if (!l->policy->files.workspace.source)
		return -1;
	json_object_set_new(l->result.extra, "changes",
			    json_pack("{sI sI sI}", "added", (json_int_t)c->added, "modified",
				      (json_int_t)c->modified, "deleted", (json_int_t)c->deleted));
	return (int64_t)(c->added + c->modified + c->deleted);
}

void workspace_advise(const struct launch *l, int64_t changed)
{
	const struct root_changes *c = &l->changes;
	AUTO_FREE char *foreign = NULL;

	if (l->options->quiet || changed < 0 || l->result.wall_ms == 0)
		return;
	if (changed > 0 && !l->options->remove)
		say("%zu added, %zu modified, %zu deleted: see agentrun diff %s, then agentrun apply%s",
		    c->added, c->modified, c->deleted, l->run.id,
		    *l->policy->files.workspace.source == '/' ? "" : " --to DIR");
	if (c->stale)
		say("the host changed %zu of them too, meanwhile; --set files.mode=copy or a snapshot "
		    "keeps its edits out of a run",
		    c->stale);
	if (l->result.outcome == OUTCOME_EXITED && l->result.exit_code != 0)
		foreign = root_find_unmapped_group(l->root);
	if (foreign)
		say("%.400s has another group, so writing to it fails on an overlay (\"Value too "
		    "large\"); --set files.mode=copy makes it work",
		    foreign);
}

void workspace_release(struct launch *l)
{
	struct error err;

	if (l->earlier)
		changes_close(l->earlier);
	free(l->earlier);
	if (l->options->remove && l->run.path && run_remove(&l->state, &l->run, &err) < 0)
		say("%s", err.text);
}
