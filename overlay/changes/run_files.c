#include "overlay/changes/run_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/userns_many.h"
#include "overlay/changes/journal.h"
#include "overlay/changes/originals.h"
#include "overlay/live/aside.h"
#include "overlay/live/inventory.h"

#define TRASH "trash"
#define UNDONE_NAMED_MAX 20

static int open_changes(struct changes *changes, const struct run *run, const char *inside,
			struct error *err)
{
	int r = changes_open(changes, run->path, inside, run_status(run) == RUN_LIVE, err);

	if (r < 0)
		error_prefix(err, "run %s", run->id);
	return r;
}

int run_changes_open(struct changes *changes, const char *what, const char *inside,
		     char id[RUN_ID_LEN + 1], struct error *err)
{
	struct state state = STATE_INIT;
	struct run run = RUN_INIT;
	int r = state_open(&state, false, err) ?: run_find(&run, &state, what, err);

	r = r ?: open_changes(changes, &run, inside, err);
	if (id)
		memcpy(id, run.id, sizeof(run.id));
	run_close(&run);
	state_close(&state);
	return r;
}

/* The lock is a flock() of the run's directory. A filesystem that has none stops nobody. */
static bool try_lock(const struct run *run, int how)
{
	return flock(run->fd, how | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static int lock_and_open(struct changes *changes, const struct run *run, int how, struct error *err)
{
	if (!try_lock(run, how)) {
		say("waiting for another command that is at work on run %s", run->id);
		(void)TEMP_FAILURE_RETRY(flock(run->fd, how));
	}
	if (access(run->path, F_OK) < 0)
		return fail(err, ENOENT, "run %s has been removed", run->id);
	return open_changes(changes, run, NULL, err);
}

int run_changes_lock(struct changes *changes, const struct run *run, struct error *err)
{
	return lock_and_open(changes, run, LOCK_EX, err);
}

static bool host_took_back(const struct changes *changes, const struct change *change)
{
	AUTO_ENTRY struct node now = ENTRY_INIT, old = ENTRY_INIT;

	if (change_in_git(change) || S_ISDIR(change->old_mode) || S_ISDIR(change->new_mode))
		return false;
	if (originals_find_on_host(changes, change, &now) < 0)
		return !change->old_mode;
	return now.st.st_mode == change->old_mode && change_find_old(changes, change, &old) == 0 &&
	       entry_same(&old, &now);
}

static int drop_applied(struct changes *changes, struct error *err)
{
	AUTO_JOURNAL struct journal journal = { 0 };
	int r = journal_load(&journal, changes, NULL, err);
	size_t kept = 0, undone = 0;

	for (size_t i = 0; r == 0 && i < changes->n; i++) {
		struct change *change = &changes->v[i];

		if (journal.v[i].state != JOURNAL_DONE) {
			changes->v[kept++] = *change;
			continue;
		}
		if (host_took_back(changes, change) && undone++ < UNDONE_NAMED_MAX)
			say("--from leaves out %s, which was applied and then undone on the host",
			    change->path);
		free(change->path);
	}
	if (undone > UNDONE_NAMED_MAX)
		say("--from leaves out %zu more of that kind", undone - UNDONE_NAMED_MAX);
	if (r == 0)
		changes->n = kept;
	return r;
}

int run_changes_unapplied(struct changes *changes, const char *what, char id[RUN_ID_LEN + 1],
			  struct error *err)
{
	struct state state = STATE_INIT;
	struct run run = RUN_INIT;
	int r = state_open(&state, false, err) ?: run_find(&run, &state, what, err);

	r = r ?: lock_and_open(changes, &run, LOCK_SH, err);
	if (r == 0 && changes->live)
		r = fail(
			err, EINVAL,
			"run %s has files.live, so its changes are in %s itself; start a new run there",
			run.id, changes->layers.v[0].source);
	r = r ?: drop_applied(changes, err);
	memcpy(id, run.id, sizeof(run.id));
	run_close(&run);
	state_close(&state);
	return r;
}

/* Whoever holds its lock is at work on it. Returns whether it was ours to remove. */
static int remove_from_trash(const struct state *state, const char *id, struct error *err)
{
	AUTO_FREE char *path = path_join(TRASH, id);
	AUTO_CLOSE int fd = kernel_open(state->fd, path, O_RDONLY, RESOLVE_NO_SYMLINKS);
	int r;

	if (fd == -ENOENT || (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK))
		return 0;
	r = userns_remove_tree(state->fd, path, err);
	if (r < 0)
		error_prefix(err, "cannot remove %s/%s", state->path, path);
	return r < 0 ? r : 1;
}

static void warn_if_live(const struct run *run)
{
	AUTO_LIVE_NOTES struct live_notes notes = { 0 };
	bool kept = faccessat(run->fd, "replaced", F_OK, 0) == 0;

	if (faccessat(run->fd, LIVE_FOLDER, F_OK, 0) < 0)
		return;
	live_notes_load(&notes, run->path);
	for (size_t i = 0; i < notes.n; i++)
		kept |= notes.v[i].kind == NOTE_SET_ASIDE;
	say("run %s wrote to its workspace directly: that stays as it is, and can no longer be undone%s",
	    run->id, kept ? "; the files that were set aside or replaced go with the run" : "");
}

int run_remove(const struct state *state, const struct run *run, struct error *err)
{
	AUTO_FREE char *to = path_join(TRASH, run->id);
	AUTO_JSON json_t *about = NULL;
	struct error ignored;
	int r;

	if (!try_lock(run, LOCK_EX) && access(run->path, F_OK) == 0)
		return fail(err, EBUSY, "run %s is being applied; try again when that has ended",
			    run->id);
	warn_if_live(run);
	if (run_load(run, "run.json", RUN_FORMAT, &about, &ignored) == 0)
		index_drop_name(state, json_get_text(about, "group", NULL),
				json_get_text(about, "name", ""), run->id);
	if ((mkdirat(state->fd, TRASH, 0700) < 0 && errno != EEXIST) ||
	    (renameat(AT_FDCWD, run->path, state->fd, to) < 0 && errno != ENOENT)) {
		/* A full disk has no room for the trash. */
		if (errno == ENOSPC || errno == EDQUOT)
			return userns_remove_tree(AT_FDCWD, run->path, err);
		return fail_errno(err, "cannot remove run %s", run->id);
	}
	(void)flock(run->fd, LOCK_UN);
	r = remove_from_trash(state, run->id, err);
	return MIN(r, 0);
}

static bool is_kept(const json_t *manifest, const char *layer)
{
	const char *const lists[] = { "workspace", "caches" };
	size_t n = json_is_true(json_object_get(manifest, "keeps_caches")) ? 2 : 1;

	for (size_t i = 0; i < n; i++) {
		const json_t *list = json_object_get(manifest, lists[i]);

		for (size_t k = 0; k < json_array_size(list); k++)
			if (strcmp(json_get_text(json_array_get(list, k), "layer", ""), layer) == 0)
				return true;
	}
	return false;
}

int run_tidy(const struct run *run, struct error *err)
{
	AUTO_CLOSE int dir = kernel_open(run->fd, "files", O_PATH | O_DIRECTORY, 0);
	AUTO_STRV struct strv names = { 0 };
	AUTO_JSON json_t *manifest = NULL;
	int r = dir < 0 ? 0 : run_manifest_load(dir, &manifest, NULL), found = 0;

	/* Without a manifest no agent ran. One that cannot be read leaves it open what to keep. */
	if (dir < 0 || (r < 0 && r != -ENOENT) || tree_list(dir, &names) < 0)
		return 0;
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *work = xasprintf("%s.work", names.v[i]);
		bool keep = is_kept(manifest, names.v[i]);

		if (!text_to_u64(names.v[i], UINT32_MAX, &(uint64_t){ 0 }))
			continue;
		found += !keep || faccessat(dir, work, F_OK, 0) == 0;
		r = layer_tidy(dir, names.v[i], keep, err);
		if (r < 0)
			return r;
	}
	return found;
}

int run_empty_trash(const struct state *state, size_t *freed, struct error *err)
{
	AUTO_CLOSE int trash = kernel_open(state->fd, TRASH, O_PATH | O_DIRECTORY, 0);
	AUTO_STRV struct strv ids = { 0 };

	if (trash >= 0 && tree_list(trash, &ids) < 0)
		return fail_errno(err, "cannot list %s/" TRASH, state->path);
	for (size_t i = 0; i < ids.n; i++) {
		int r = remove_from_trash(state, ids.v[i], err);

		if (r < 0)
			return r;
		*freed += (size_t)r;
	}
	return 0;
}
