/* agentrun snapshot */
#include "store/snapshot.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/store.h"
#include "overlay/changes/run_files.h"

/* The store has names with a colon too, which belong to images. */
static int check_name(const char *name, struct error *err)
{
	return strchr(name, ':') ? fail(err, EINVAL, "'%.200s': a name has no ':'", name) : 0;
}

static int create(struct invocation *call, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot snapshot = SNAPSHOT_INIT;
	const char *name = call->operands[0];
	int r = check_name(name, err) ?:
			snapshot_create(&snapshot, call->state.path, name, call->operands[1], err);

	if (r == 0)
		store_print_stored(name, &snapshot);
	return r;
}

/* As the flag that mounted it would have been read. NULL is the workspace. */
static char *place_inside(const char *text)
{
	const char *in_home = text_after(text, "~/");
	char *path;

	if (strcmp(text, ".") == 0)
		return NULL;
	if (in_home)
		path = path_join(getenv("HOME") ?: "/", in_home);
	else
		path = *text == '/' ? xstrdup(text) : realpath(text, NULL) ?: xstrdup(text);
	for (size_t len = strlen(path); len > 1 && path[len - 1] == '/'; len--)
		path[len - 1] = '\0';
	return path;
}

static int commit(struct invocation *call, struct error *err)
{
	AUTO_SNAPSHOT struct snapshot snapshot = SNAPSHOT_INIT;
	AUTO_CHANGES struct changes changes = CHANGES_INIT;
	AUTO_FREE char *inside = place_inside(call->operands[1]);
	const char *name = call->operands[2];
	int r = check_name(name, err) ?:
			run_changes_open(&changes, call->operands[0], inside, NULL, err);

	r = r ?: snapshot_commit(&snapshot, call->state.path, name, &changes, err);
	if (r == 0)
		store_print_stored(name, &snapshot);
	return r;
}

static int list(struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *all = NULL, *rows = json_array();
	int r = snapshot_list(call->state.path, &all, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < json_array_size(all); i++)
		if (check_name(json_get_text(json_array_get(all, i), "name", ""), NULL) == 0)
			json_array_append(rows, json_array_get(all, i));
	store_print_list(rows);
	return 0;
}

static int remove_named(struct invocation *call, struct error *err)
{
	const char *name = call->operands[0];
	int r = check_name(name, err) ?: snapshot_remove(call->state.path, name, err);

	if (r == 0)
		store_print_removed(name);
	return r ?: snapshot_sweep(call->state.path, &(size_t){ 0 }, err);
}

static const struct command subcommands[] = {
	{ "create", "NAME DIR", "store a folder as it is now", create, .operands = { 2, 2 } },
	{ "commit", "RUN PATH NAME", "store what a run made of one", commit, .operands = { 3, 3 } },
	{ "ls", "", "list the snapshots", list, .operands = { 0, 0 } },
	{ "rm", "NAME", "remove one", remove_named, .operands = { 1, 1 } },
	{ 0 },
};

const struct command cmd_snapshot = {
	"snapshot",
	"COMMAND",
	"A snapshot never changes. Mount one as the workspace, a cache or a read-only folder:\n"
	"--cache 'snapshot:NAME -> PATH'. For commit, PATH is the place inside of the run's\n"
	"workspace ('.' will do), or of a cache of a run that is live or had --keep-caches.",
	.options = store_options,
	.subcommands = subcommands,
	.state = STATE_CREATED,
};
