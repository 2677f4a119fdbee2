/* From what the user calls RUN to a run. Each way gives -ENOENT to pass to the next. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "evidence/runs.h"
#include "evidence/timestamp.h"

static int open_listing(const struct state *state, const char *path, DIR **dir, struct error *err)
{
	AUTO_CLOSE int fd = openat(state->fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	*dir = fd < 0 ? NULL : fdopendir(fd);
	if (!*dir)
		return fail_errno(err, "cannot list %s/%s", state->path, path);
	(void)take_fd(&fd);
	return 0;
}

/* Whether the run started from `cwd`, and if so when. */
static bool started_from(const struct state *state, const char *id, const json_t *cwd,
			 char started[static TIMESTAMP_SIZE])
{
	AUTO_JSON json_t *description = NULL;
	struct run run = RUN_INIT;
	struct error ignored;

	bool from = run_open(&run, state, id, &ignored) == 0 &&
		    run_load(&run, "run.json", RUN_FORMAT, &description, &ignored) == 0 &&
		    json_equal(json_object_get(description, "cwd"), cwd);
	run_close(&run);
	(void)snprintf(started, TIMESTAMP_SIZE, "%s", json_get_text(description, "started", ""));
	return from;
}

static int find_last(struct run *run, const struct state *state, struct error *err)
{
	char id[RUN_ID_LEN + 1], started[TIMESTAMP_SIZE], newest[TIMESTAMP_SIZE] = "";
	AUTO_FREE char *path = getcwd(NULL, 0);
	DIR *dir;

	if (!path)
		return fail_errno(err,
				  "cannot find the working directory, which 'last' depends on");

	AUTO_JSON json_t *cwd = json_from_text(path);
	if (index_get_last(state, path, id) && started_from(state, id, cwd, started))
		return run_open(run, state, id, err);

	/* That run was removed, or another directory has taken the slot. */
	int r = open_listing(state, "runs", &dir, err);
	if (r < 0 && r != -ENOENT)
		return r;
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (started_from(state, entry->d_name, cwd, started) &&
		    strcmp(started, newest) > 0) {
			memcpy(newest, started, sizeof(newest));
			memcpy(id, entry->d_name, sizeof(id));
		}
	}
	if (dir)
		closedir(dir);
	if (!newest[0])
		return fail(err, ENOENT, "no run was started from %s: give a name or an id", path);
	return run_open(run, state, id, err);
}

/* A bare name means a live run before an ended one, then one in no group before one in a group. */
static int rank_named(const struct state *state, const char *group, const char *name,
		      char id[static RUN_ID_LEN + 1])
{
	struct run run = RUN_INIT;
	struct error ignored;

	if (run_open_named(&run, state, group, name, &ignored) < 0)
		return 0;

	int rank = 1 + !group + 2 * (run_status(&run) == RUN_LIVE);
	memcpy(id, run.id, sizeof(run.id));
	run_close(&run);
	return rank;
}

static int find_name(struct run *run, const struct state *state, const char *name,
		     struct error *err)
{
	char id[RUN_ID_LEN + 1], best_id[RUN_ID_LEN + 1], example[RUN_NAME_MAX + 1] = "";
	int best = 0, ties = 0;
	DIR *dir;

	if (!index_valid_name(name))
		return -ENOENT;

	AUTO_FREE char *path = xasprintf("names/%s", name);
	int r = open_listing(state, path, &dir, err);
	if (r < 0)
		return r;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		const char *group = strcmp(entry->d_name, INDEX_NO_GROUP) ? entry->d_name : NULL;
		int rank = rank_named(state, group, name, id);

		if (rank > best) {
			best = rank;
			ties = 0;
			memcpy(best_id, id, sizeof(id));
			(void)snprintf(example, sizeof(example), "%.*s", RUN_NAME_MAX,
				       entry->d_name);
		}
		ties += rank == best;
	}
	closedir(dir);
	if (best == 0)
		return -ENOENT;
	if (ties > 1)
		return fail(err, ENOTUNIQ,
			    "%d groups have a run named '%s': say which, as in %s/%s", ties, name,
			    example, name);
	return run_open(run, state, best_id, err);
}

static int find_prefix(struct run *run, const struct state *state, const char *prefix,
		       struct error *err)
{
	char id[RUN_ID_LEN + 1];
	size_t len = strlen(prefix), matches = 0;
	DIR *dir;

	if (len == 0)
		return -ENOENT;
	if (len >= RUN_ID_LEN)
		return run_open(run, state, prefix, err);

	int r = open_listing(state, "runs", &dir, err);
	if (r < 0)
		return r;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (index_valid_id(entry->d_name) && strncmp(entry->d_name, prefix, len) == 0) {
			memcpy(id, entry->d_name, sizeof(id));
			matches++;
		}
	}
	closedir(dir);
	if (matches > 1)
		return fail(err, ENOTUNIQ,
			    "%zu runs begin with '%s', such as %s: give more of the id", matches,
			    prefix, id);
	return matches ? run_open(run, state, id, err) : -ENOENT;
}

int run_find(struct run *run, const struct state *state, const char *what, struct error *err)
{
	const char *slash = strchr(what, '/');

	if (strcmp(what, "last") == 0)
		return find_last(run, state, err);
	if (slash) {
		AUTO_FREE char *group = xasprintf("%.*s", (int)(slash - what), what);

		return run_open_named(run, state, group, slash + 1, err);
	}

	int r = find_name(run, state, what, err);
	if (r == -ENOENT)
		r = find_prefix(run, state, what, err);
	if (r == -ENOENT)
		return fail(err, ENOENT, "no run in %s has the name or id '%s'", state->path, what);
	return r;
}
