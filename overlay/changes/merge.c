/* apply --merge. Whatever cannot be merged leaves both sides' work in the workspace. */
#include <fcntl.h>
#include <git2.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/sha256.h"
#include "overlay/changes/plan.h"

#define MERGED_SIZE_MAX (64 << 20)

#define MARK_KEPT_BOTH 1 /* in the journal, in place of the mark of a result */

#define MARKERS "it has conflict markers"
#define MARKERS_WITHOUT_BASE "it has conflict markers, since its old content is unknown"
#define MERGED_EARLIER "merged earlier"

struct versions {
	struct buf base, host, agent, result;
	bool base_is_known;
};

static void versions_free(struct versions *v)
{
	buf_free(&v->base);
	buf_free(&v->host);
	buf_free(&v->agent);
	buf_free(&v->result);
}

/* Tells one version of a file from another in the journal. Never 0. */
static uint64_t mark_of(const struct buf *content, mode_t mode)
{
	uint8_t digest[SHA256_SIZE];
	uint64_t mark;

	sha256(buf_str(content), content->len, digest);
	memcpy(&mark, digest, sizeof(mark));
	return (mark ^ mode) ?: 1;
}

static bool same(const struct buf *a, const struct buf *b)
{
	return a->len == b->len && memcmp(buf_str(a), buf_str(b), a->len) == 0;
}

static bool is_binary(const struct buf *content)
{
	return memchr(buf_str(content), '\0', content->len) != NULL;
}

/* The run's file goes next to the host's, under a name of its own. */
static void keep_both(const struct plan *plan, const struct change *change, const char *why)
{
	AUTO_FREE char *path = xasprintf("%s.agent-%s", change->path, plan->request->run);
	AUTO_ENTRY struct node there = ENTRY_INIT, new = ENTRY_INIT;
	struct ruling *ruling = plan_ruling(plan, change);
	struct journal_entry *entry = plan_journal_entry(plan, change);
	int r = entry_find(&there, plan->top, path, true);

	if (changes_find(plan->changes, path) ||
	    (r != -ENOENT && (r < 0 || change_find_new(plan->changes, change, &new) < 0 ||
			      !entry_same(&new, &there)))) {
		ruling->why = "the host changed it too, and the name for the agent's version is "
			      "taken or too long";
		return;
	}
	if (r < 0 && entry->state == JOURNAL_DONE && entry->after == MARK_KEPT_BOTH) {
		plan_rule(plan, change, VERDICT_PRESENT, MERGED_EARLIER);
		return;
	}
	if (r < 0 && !plan->request->merge)
		return;
	plan_rule(plan, change, VERDICT_UNMERGED, why);
	ruling->beside = take_ptr(path);
	ruling->beside_is_written = r == 0;
	entry->after = MARK_KEPT_BOTH;
}

static git_merge_file_input input_of(const struct buf *content)
{
	return (git_merge_file_input){ .version = GIT_MERGE_FILE_INPUT_VERSION,
				       .ptr = buf_str(content),
				       .size = content->len };
}

/* Fills in v->result, and returns the verdict; VERDICT_CONFLICT if there is no result. */
static enum verdict merge_contents(struct versions *v)
{
	const git_merge_file_input base = input_of(&v->base), host = input_of(&v->host),
				   agent = input_of(&v->agent);
	const git_merge_file_options options = { .version = GIT_MERGE_FILE_OPTIONS_VERSION,
						 .our_label = "host",
						 .their_label = "agent" };
	const struct buf *only = NULL;
	git_merge_file_result result = { 0 };
	enum verdict verdict = VERDICT_CONFLICT;

	if (same(&v->host, &v->agent) || (v->base_is_known && same(&v->base, &v->agent)))
		only = &v->host;
	else if (v->base_is_known && same(&v->base, &v->host))
		only = &v->agent;
	if (only) {
		buf_add(&v->result, buf_str(only), only->len);
		return VERDICT_MERGED;
	}
	if (is_binary(&v->base) || is_binary(&v->host) || is_binary(&v->agent))
		return VERDICT_CONFLICT;
	/* Against an empty base every difference gets markers, unless one side is empty too. */
	if (git_merge_file(&result, &base, &host, &agent, &options) == 0 &&
	    (v->base_is_known || !result.automergeable)) {
		buf_add(&v->result, result.ptr ?: "", result.len);
		verdict = result.automergeable ? VERDICT_MERGED : VERDICT_UNMERGED;
	}
	git_merge_file_result_free(&result);
	return verdict;
}

/* Each bit that the agent changed is the agent's. Without a base, the host's mode stays. */
static mode_t merge_modes(const struct change *change, mode_t host)
{
	const mode_t changed = (change->old_mode ^ change->new_mode) & ACCESSPERMS;

	if (!change_base_is_known(change) || !S_ISREG(change->old_mode))
		return host;
	return (host & ~changed) | (change->new_mode & changed);
}

static int read_versions(struct plan *plan, const struct change *change, struct versions *v)
{
	AUTO_ENTRY struct node old = ENTRY_INIT, here = ENTRY_INIT, new = ENTRY_INIT;

	if (!S_ISREG(change->old_mode))
		v->base_is_known = change_base_is_known(change);
	else if (host_git_find_old(&plan->host_git, change, &old) == 0)
		v->base_is_known = entry_read(&old, MERGED_SIZE_MAX, &v->base) == 0;
	if (!v->base_is_known)
		buf_truncate(&v->base, 0);
	return entry_find(&here, plan->top, change->path, true)	    ?:
		       entry_read(&here, MERGED_SIZE_MAX, &v->host) ?:
		       change_find_new(plan->changes, change, &new) ?:
		       entry_read(&new, MERGED_SIZE_MAX, &v->agent);
}

static bool has_our_markers(const struct buf *content)
{
	static const char marker[] = "\n>>>>>>> agent";

	return memmem(buf_str(content), content->len, marker, strlen(marker)) != NULL;
}

/* A file that holds an earlier merge, or the user's work on that, must not get a second. */
static bool was_merged(const struct plan *plan, const struct change *change,
		       const struct versions *v)
{
	const struct journal_entry *earlier = plan_journal_entry(plan, change);
	const uint64_t now = mark_of(&v->host, plan_ruling(plan, change)->seen.mode);

	if (!earlier->before ||
	    (now != earlier->after && (earlier->state != JOURNAL_DONE || now == earlier->before)))
		return false;
	if (has_our_markers(&v->host) && !has_our_markers(&v->agent))
		plan_rule(plan, change, VERDICT_UNMERGED, MARKERS);
	else
		plan_rule(plan, change, VERDICT_PRESENT, MERGED_EARLIER);
	return true;
}

static int store_result(const struct plan *plan, const struct change *change,
			const struct buf *result, struct error *err)
{
	struct ruling *ruling = plan_ruling(plan, change);
	const int dir = plan->changes->layers.dir;

	if (plan->request->dry_run)
		return 0;
	ruling->merged = xasprintf(MERGED_FOLDER "/%tu", change - plan->changes->v);
	(void)mkdirat(dir, MERGED_FOLDER, 0700);
	if (write_new(dir, ruling->merged, 0600, buf_str(result), result->len) < 0)
		return fail_errno(err, "cannot store the merge of %.400s", change->path);
	return 0;
}

static int merge_files(struct plan *plan, const struct change *change, struct error *err)
{
	__attribute__((cleanup(versions_free))) struct versions v = { 0 };
	struct journal_entry *entry = plan_journal_entry(plan, change);
	struct ruling *ruling = plan_ruling(plan, change);
	enum verdict verdict = VERDICT_CONFLICT;

	if (read_versions(plan, change, &v) == 0) {
		if (was_merged(plan, change, &v))
			return 0;
		host_git_start_library(&plan->host_git);
		verdict = merge_contents(&v);
	}
	if (verdict == VERDICT_CONFLICT) {
		keep_both(plan, change, "both sides changed it, and it cannot be merged by lines");
		return 0;
	}
	if (!plan->request->merge)
		return 0;
	plan_rule(plan, change, verdict, NULL);
	ruling->overwrites = true; /* the user may have no other copy to go back to */
	if (verdict == VERDICT_UNMERGED)
		ruling->why = v.base_is_known ? MARKERS : MARKERS_WITHOUT_BASE;
	ruling->merged_mode = merge_modes(change, ruling->seen.mode) & (S_IFMT | ACCESSPERMS);
	entry->before = mark_of(&v.host, ruling->seen.mode);
	entry->after = mark_of(&v.result, ruling->merged_mode);
	return store_result(plan, change, &v.result, err);
}

static int settle(struct plan *plan, const struct change *change, struct error *err)
{
	const struct ruling *ruling = plan_ruling(plan, change);
	const mode_t host = ruling->seen.mode, agent = change->new_mode;

	if (ruling->why == plan_path_blocked)
		return 0;
	if (S_ISREG(host) && S_ISREG(agent))
		return merge_files(plan, change, err);
	if (!agent)
		plan_rule(plan, change, VERDICT_UNMERGED,
			  "the agent deleted it and the host changed it, so it stays");
	else if (S_ISDIR(agent) && S_ISDIR(host))
		plan_rule(plan, change, VERDICT_UNMERGED,
			  "both sides changed its mode, and the host's stays");
	else if (!S_ISDIR(agent))
		keep_both(plan, change, ruling->why);
	return 0;
}

/* The agent moved a file and the host edited it: the edited file goes to the new name. */
static int follow_move(struct plan *plan, const struct change *from, const struct change *to,
		       struct error *err)
{
	const mode_t host_mode = plan_ruling(plan, from)->seen.mode;
	const mode_t changed = (from->old_mode ^ to->new_mode) & ACCESSPERMS;
	const mode_t mode =
		S_IFREG | (host_mode & ACCESSPERMS & ~changed) | (to->new_mode & changed);
	struct ruling *ruling = plan_ruling(plan, to);
	AUTO_ENTRY struct node here = ENTRY_INIT, there = ENTRY_INIT;
	AUTO_BUF struct buf content = { 0 };

	if (entry_find(&here, plan->top, from->path, true) < 0 ||
	    entry_read(&here, MERGED_SIZE_MAX, &content) < 0)
		return 0;
	/* An apply that was interrupted may have written the new name already. */
	if (ruling->verdict == VERDICT_CONFLICT && plan_journal_entry(plan, to)->before &&
	    entry_find(&there, plan->top, to->path, true) == 0 && entry_same(&here, &there)) {
		plan_rule(plan, from, VERDICT_WRITE, NULL);
		return 0;
	}
	if (ruling->verdict != VERDICT_WRITE || ruling->seen.mode)
		return 0;
	plan_rule(plan, from, VERDICT_WRITE, NULL);
	plan_rule(plan, to, VERDICT_MERGED, "moved here with the host's edits");
	ruling->merged_mode = mode;
	plan_journal_entry(plan, to)->before = mark_of(&(struct buf){ 0 }, 0);
	plan_journal_entry(plan, to)->after = mark_of(&content, mode);
	return store_result(plan, to, &content, err);
}

static int follow_moves(struct plan *plan, struct error *err)
{
	const struct changes *changes = plan->changes;
	struct arrivals arrivals = { 0 };
	int r = 0;

	for (size_t i = 0; r == 0 && i < changes->n; i++) {
		const struct change *from = &changes->v[i], *to;

		if (!plan_is_open_conflict(plan, from) || from->new_mode ||
		    !S_ISREG(from->old_mode) || !S_ISREG(plan->rulings[i].seen.mode))
			continue;
		to = plan_find_new_name(plan, &arrivals, from);
		r = to ? follow_move(plan, from, to, err) : 0;
	}
	free(arrivals.v);
	return r;
}

int plan_merge(struct plan *plan, struct error *err)
{
	int r = plan->request->merge ? follow_moves(plan, err) : 0;

	for (size_t i = 0; r == 0 && i < plan->changes->n; i++) {
		const struct change *change = &plan->changes->v[i];
		const bool merged_before = plan->journal.v[i].after && change->new_mode;

		if (plan_is_open_conflict(plan, change) && (plan->request->merge || merged_before))
			r = settle(plan, change, err);
	}
	return r;
}
