/*
 * agentrun-history WORKSPACE GIT_FOLDER lists what some commits and their nearer ancestors hold at
 * held-back paths. The agent can write to the objects, so each is checked against its id, and this
 * is a program of its own, which can hang or crash without harm to the guard.
 *
 * Each line of the input is a commit's id. After "^", that history is left out; such lines come
 * first. Each record of the output is "MODE ID SIZE PATH", a NUL and the content, with a size of -1
 * where that cannot be had. The status is 1 if the list may be incomplete.
 */
#include <git2.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "overlay/changes/held_back.h"
#include "overlay/live/known.h"

#define ANCESTORS_MAX 50
#define COMMITS_MAX 5000
#define DEPTH_MAX 256
#define SECONDS_MAX 20

struct visit {
	git_oid id;
	unsigned int distance;
	bool left_out;
};

static struct held_back held_back;
static git_odb *objects;
static git_repository *repository;
static json_t *seen;
static struct visit *queue;
static size_t n_queued, content_bytes;
static bool incomplete;

static bool is_new(const git_oid *id, const char *path)
{
	AUTO_FREE char *key = xasprintf("%s %s", git_oid_tostr_s(id), path);

	return !json_object_get(seen, key) &&
	       json_object_set_new_nocheck(seen, key, json_true()) == 0;
}

static void list_file(const git_tree_entry *entry, const char *path)
{
	const git_oid *id = git_tree_entry_id(entry);
	git_odb_object *blob = NULL;
	git_object_t type;
	size_t size;

	if (git_odb_read_header(&size, &type, objects, id) == 0 && size <= KNOWN_FILE_MAX &&
	    content_bytes + size <= KNOWN_TOTAL_MAX && git_odb_read(&blob, objects, id) == 0)
		content_bytes += size = git_odb_object_size(blob);
	printf("%o %s %zd %s%c", git_tree_entry_filemode(entry), git_oid_tostr_s(id),
	       blob ? (ssize_t)size : -1, path, '\0');
	if (blob)
		(void)fwrite(git_odb_object_data(blob), 1, size, stdout);
	git_odb_object_free(blob);
}

static bool is_held(const char *path, bool symlink)
{
	const struct held_names *names = &held_back.names;

	return held_back_referred_to(&held_back, path, symlink) ||
	       ((symlink || held_names_may_end_in(names, basename(path))) &&
		held_names_reason(names, path, symlink));
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it */
static void list_tree(const git_oid *id, const char *folder, bool in_held, size_t depth)
{
	git_tree *tree;

	if (!is_new(id, folder))
		return;
	if (depth > DEPTH_MAX || git_tree_lookup(&tree, repository, id) < 0) {
		incomplete = true;
		return;
	}
	for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
		const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
		const git_filemode_t mode = git_tree_entry_filemode(entry);
		AUTO_FREE char *path =
			xasprintf("%s%s%s", folder, *folder ? "/" : "", git_tree_entry_name(entry));
		const bool held = in_held || is_held(path, mode == GIT_FILEMODE_LINK);

		if (mode == GIT_FILEMODE_TREE)
			list_tree(git_tree_entry_id(entry), path, held, depth + 1);
		else if (held && is_new(git_tree_entry_id(entry), path))
			list_file(entry, path);
	}
	git_tree_free(tree);
}

static void enqueue(const git_oid *id, unsigned int distance, bool left_out)
{
	if (distance <= ANCESTORS_MAX && is_new(id, "/"))
		ARRAY_PUSH(queue, n_queued, (struct visit){ *id, distance, left_out });
}

/* Nearer commits come first, so that the limit costs only the oldest. */
static void visit_queued(void)
{
	for (size_t i = 0; i < n_queued; i++) {
		const struct visit v = queue[i];
		git_commit *commit;

		if ((!v.left_out && i >= COMMITS_MAX) ||
		    git_commit_lookup(&commit, repository, &v.id) < 0) {
			incomplete |= !v.left_out;
			continue;
		}
		if (!v.left_out)
			list_tree(git_commit_tree_id(commit), "", false, 0);
		for (unsigned int k = 0; k < git_commit_parentcount(commit); k++)
			enqueue(git_commit_parent_id(commit, k), v.distance + 1, v.left_out);
		git_commit_free(commit);
	}
	n_queued = 0;
}

static void read_commits(void)
{
	for (char line[128]; fgets(line, sizeof(line), stdin);) {
		const bool left_out = *line == '^';
		git_oid id;

		if (!left_out && n_queued && queue->left_out)
			visit_queued();
		if (strlen(line + left_out) == GIT_OID_HEXSZ + 1 &&
		    git_oid_fromstrn(&id, line + left_out, GIT_OID_HEXSZ) == 0)
			enqueue(&id, 0, left_out);
		else
			incomplete = true;
	}
	visit_queued();
}

int main(int argc, char **argv)
{
	AUTO_FREE char *folder = argc == 3 ? path_join(argv[2], "objects") : NULL;

	alarm(SECONDS_MAX);
	if (!folder || git_libgit2_init() < 0 ||
	    git_libgit2_opts(GIT_OPT_ENABLE_STRICT_HASH_VERIFICATION, 1) < 0 ||
	    held_back_open_folder(&held_back, argv[1], &(struct strv){ 0 }, false, NULL) < 0 ||
	    git_odb_open(&objects, folder) < 0 || git_repository_wrap_odb(&repository, objects) < 0)
		return 1;
	seen = json_object();
	read_commits();
	return fflush(stdout) != 0 || incomplete;
}
