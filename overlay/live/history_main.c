/*
 * agentrun-history WORKSPACE GIT_FOLDER lists what some commits and their nearer ancestors hold at
 * held-back paths. The agent can write to the objects, so each is checked against its id, and this
 * is a program of its own, which can hang or crash without harm to the guard.
 *
 * Each line of the input is a commit's id. After "^", that history is left out. A first line of
 * KNOWN_LIST_WHOLE asks for all ancestors. Each record of the output is "MODE ID AGE SIZE PATH", a
 * NUL and the content, with a size of -1 where that cannot be had. AGE is 0 for what the commits
 * themselves hold. The status is 1 if the list may be incomplete.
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
	git_commit *commit;
	unsigned int distance;
	bool left_out;
};

static struct held_back held_back;
static git_odb *objects;
static git_repository *repository;
static json_t *seen, *old; /* the second has the commits that are left out */
static struct visit *queue;
static size_t n_queued, content_bytes;
static unsigned int age; /* the distance of the commit that is being listed */
static bool whole, incomplete;

static char *key_of(const git_oid *id, const char *path)
{
	return xasprintf("%s %s", git_oid_tostr_s(id), path);
}

static bool has(const json_t *set, const git_oid *id, const char *path)
{
	AUTO_FREE char *key = key_of(id, path);

	return json_object_get(set, key);
}

static bool is_new(json_t *set, const git_oid *id, const char *path)
{
	AUTO_FREE char *key = key_of(id, path);

	return !json_object_get(set, key) &&
	       json_object_set_new_nocheck(set, key, json_true()) == 0;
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
	printf("%o %s %u %zd %s%c", git_tree_entry_filemode(entry), git_oid_tostr_s(id), age,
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
	AUTO_BUF struct buf joined = { 0 };
	git_tree *tree;
	size_t prefix;

	if (!is_new(seen, id, folder))
		return;
	if (depth > DEPTH_MAX || git_tree_lookup(&tree, repository, id) < 0) {
		incomplete = true;
		return;
	}
	buf_printf(&joined, "%s%s", folder, *folder ? "/" : "");
	prefix = joined.len;
	for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
		const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
		const git_filemode_t mode = git_tree_entry_filemode(entry);
		const char *path;
		bool held;

		buf_truncate(&joined, prefix);
		buf_add_str(&joined, git_tree_entry_name(entry));
		path = buf_str(&joined);
		held = in_held || is_held(path, mode == GIT_FILEMODE_LINK);
		if (mode == GIT_FILEMODE_TREE)
			list_tree(git_tree_entry_id(entry), path, held, depth + 1);
		else if (held && is_new(seen, git_tree_entry_id(entry), path))
			list_file(entry, path);
	}
	git_tree_free(tree);
}

/* The agent's commits may lie at any depth, so only a list of the user's may stop short. */
static void enqueue(const git_oid *id, unsigned int distance, bool left_out)
{
	struct visit v = { .distance = distance, .left_out = left_out };

	if ((!whole && distance > ANCESTORS_MAX) || !is_new(left_out ? old : seen, id, "/"))
		return;
	if (git_commit_lookup(&v.commit, repository, id) == 0)
		ARRAY_PUSH(queue, n_queued, v);
	else
		incomplete |= !left_out;
}

/*
 * By date, what is left out is found before the other walk gets there. A false date only makes the
 * list longer. Otherwise nearer commits come first, so that the limit costs only the oldest.
 */
static bool comes_before(const struct visit *a, const struct visit *b)
{
	const git_time_t ours = git_commit_time(a->commit), theirs = git_commit_time(b->commit);

	if (!whole)
		return a->distance < b->distance;
	return ours == theirs ? a->left_out : ours > theirs;
}

/* False once all that is queued is left out. */
static bool take_next(struct visit *next)
{
	bool wanted = false;
	size_t first = 0;

	for (size_t i = 0; i < n_queued; i++) {
		wanted |= !queue[i].left_out;
		if (comes_before(&queue[i], &queue[first]))
			first = i;
	}
	if (wanted) {
		*next = queue[first];
		queue[first] = queue[--n_queued];
	}
	return wanted;
}

static void visit_queued(void)
{
	size_t listed = 0;

	for (struct visit v; take_next(&v); git_commit_free(v.commit)) {
		if (!v.left_out && has(old, git_commit_id(v.commit), "/"))
			continue;
		if (!v.left_out && listed++ >= COMMITS_MAX) {
			incomplete = true;
			continue;
		}
		age = v.distance;
		if (!v.left_out)
			list_tree(git_commit_tree_id(v.commit), "", false, 0);
		for (unsigned int k = 0; k < git_commit_parentcount(v.commit); k++)
			enqueue(git_commit_parent_id(v.commit, k), v.distance + 1, v.left_out);
	}
}

static void read_commits(void)
{
	for (char line[128]; fgets(line, sizeof(line), stdin);) {
		const bool left_out = *line == '^';
		git_oid id;

		if (strcmp(line, KNOWN_LIST_WHOLE) == 0)
			whole = true;
		else if (strlen(line + left_out) == GIT_OID_HEXSZ + 1 &&
			 git_oid_fromstrn(&id, line + left_out, GIT_OID_HEXSZ) == 0)
			enqueue(&id, 0, left_out);
		else
			incomplete = true;
	}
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
	old = json_object();
	read_commits();
	visit_queued();
	return fflush(stdout) != 0 || incomplete;
}
