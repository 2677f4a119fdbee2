#include "overlay/changes/git/history.h"

#include <fcntl.h>
#include <git2/sys/mempack.h>
#include <git2/sys/odb_backend.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/changes/git/ref_files.h"

#define PRIORITY_GRAFTS 100

static bool parse_id(git_oid *oid, const char *id)
{
	return id && strnlen(id, REF_ID_HEX) == REF_ID_HEX &&
	       git_oid_fromstrn(oid, id, REF_ID_HEX) == 0;
}

static void graft(git_odb_backend *grafts, git_odb *plain, const git_oid *oid)
{
	AUTO_BUF struct buf commit = { 0 };
	AUTO_FREE char *text = NULL;
	git_odb_object *object;
	const char *rest;

	if (git_odb_read(&object, plain, oid) < 0)
		return;
	rest = text = xstrndup(git_odb_object_data(object), git_odb_object_size(object));
	git_odb_object_free(object);
	for (const char *end; (end = strchr(rest, '\n')) && end > rest; rest = end + 1)
		if (!text_after(rest, "parent "))
			buf_add(&commit, rest, (size_t)(end + 1 - rest));
	buf_add_char(&commit, '\n');
	(void)grafts->write(grafts, oid, commit.data, commit.len, GIT_OBJECT_COMMIT);
}

/* libgit2 before 1.7 fails at the end of a shallow clone, so it is shown no parents there. */
static void cut_shallow_ends(struct history *h, const char *git_dir, const char *objects)
{
	AUTO_FREE char *path = path_join(git_dir, "shallow");
	AUTO_BUF struct buf text = { 0 };
	git_odb_backend *grafts;
	git_odb *plain;
	git_oid oid;

	if (read_file(AT_FDCWD, path, REF_FILE_MAX, &text) < 0 || git_odb_open(&plain, objects) < 0)
		return;
	if (git_mempack_new(&grafts) < 0 ||
	    git_odb_add_backend(h->objects, grafts, PRIORITY_GRAFTS) < 0)
		out_of_memory();
	(void)git_libgit2_opts(GIT_OPT_ENABLE_STRICT_HASH_VERIFICATION, 0);
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
		if (parse_id(&oid, line))
			graft(grafts, plain, &oid);
	git_odb_free(plain);
}

int history_open(struct history *h, const char *git_dir, bool partial, struct error *err)
{
	AUTO_FREE char *objects = path_join(git_dir, "objects");

	*h = (struct history){ .partial = partial };
	if (git_odb_open(&h->objects, objects) < 0 ||
	    git_repository_wrap_odb(&h->repository, h->objects) < 0)
		return fail(err, EIO, "cannot read %s: %s", objects, git_error_last()->message);
	cut_shallow_ends(h, git_dir, objects);
	return 0;
}

void history_close(struct history *h)
{
	git_repository_free(h->repository);
	git_odb_free(h->objects);
	*h = (struct history){ 0 };
}

void history_add_loose(struct history *h, const char *folder)
{
	git_odb_backend *backend;

	if (git_odb_backend_loose(&backend, folder, -1, 0, 0, 0) == 0)
		(void)git_odb_add_alternate(h->objects, backend, 0);
}

void history_add_pack(struct history *h, const char *index)
{
	git_odb_backend *backend;

	if (git_odb_backend_one_pack(&backend, index) == 0)
		(void)git_odb_add_alternate(h->objects, backend, 0);
}

bool history_has(const struct history *h, const char *id)
{
	git_oid oid;

	return parse_id(&oid, id) && git_odb_exists(h->objects, &oid);
}

static git_object *peel(const struct history *h, const char *id, git_object_t type)
{
	git_object *object = NULL, *peeled = NULL;
	git_oid oid;

	if (parse_id(&oid, id) &&
	    git_object_lookup(&object, h->repository, &oid, GIT_OBJECT_ANY) == 0)
		(void)git_object_peel(&peeled, object, type);
	git_object_free(object);
	return peeled;
}

static bool find_commit(const struct history *h, const char *id, git_oid *oid)
{
	git_object *commit = peel(h, id, GIT_OBJECT_COMMIT);
	const bool found = commit;

	if (found)
		*oid = *git_object_id(commit);
	git_object_free(commit);
	return found;
}

git_tree *history_tree(const struct history *h, const char *id)
{
	return (git_tree *)peel(h, id, GIT_OBJECT_TREE);
}

bool history_contains(const struct history *h, const char *tip, const char *id)
{
	git_oid newer, older;

	return find_commit(h, tip, &newer) && find_commit(h, id, &older) &&
	       (git_oid_equal(&newer, &older) ||
		git_graph_descendant_of(h->repository, &newer, &older) == 1);
}

/* A walk that leaves out the commits of `refs`. */
static git_revwalk *walk_beyond(const struct history *h, const json_t *refs)
{
	git_revwalk *walk;
	const char *name;
	json_t *value;
	git_oid oid;

	if (git_revwalk_new(&walk, h->repository) < 0)
		out_of_memory();
	json_object_foreach((json_t *)refs, name, value)
		if (parse_id(&oid, json_string_value(value)))
			(void)git_revwalk_hide(walk, &oid);
	return walk;
}

static bool is_a_value(const json_t *refs, const char *id)
{
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)refs, name, value)
		if (ref_equal(json_string_value(value), id))
			return true;
	return false;
}

bool history_reaches(const struct history *h, const json_t *refs, const char *id)
{
	git_revwalk *walk;
	git_oid oid;
	bool reached;

	if (is_a_value(refs, id))
		return true;
	if (!find_commit(h, id, &oid))
		return false;
	walk = walk_beyond(h, refs);
	reached = git_revwalk_push(walk, &oid) == 0 && git_revwalk_next(&oid, walk) == GIT_ITEROVER;
	git_revwalk_free(walk);
	return reached;
}

/* `from` may be NULL. For git_diff_free(), or NULL if a tree is missing. */
static git_diff *diff_commits(const struct history *h, const git_oid *from, const git_oid *to)
{
	char hex[REF_ID_HEX + 1];
	git_tree *old = from ? history_tree(h, git_oid_tostr(hex, sizeof(hex), from)) : NULL;
	git_tree *new = history_tree(h, git_oid_tostr(hex, sizeof(hex), to));
	git_diff *diff = NULL;

	if (new && (old || !from))
		(void)git_diff_tree_to_tree(&diff, h->repository, old, new, NULL);
	git_tree_free(old);
	git_tree_free(new);
	return diff;
}

/* What it shares with its first parent is checked with that one. */
static bool has_files_of(const struct history *h, const git_oid *oid)
{
	git_commit *commit = NULL;
	git_diff *diff = NULL;
	bool has;

	if (git_commit_lookup(&commit, h->repository, oid) == 0)
		diff = diff_commits(h, git_commit_parent_id(commit, 0), oid);
	has = diff;
	for (size_t i = 0; has && i < git_diff_num_deltas(diff); i++) {
		const git_diff_file *file = &git_diff_get_delta(diff, i)->new_file;

		has = !file->mode || file->mode == GIT_FILEMODE_COMMIT ||
		      git_odb_exists(h->objects, &file->id);
	}
	git_diff_free(diff);
	git_commit_free(commit);
	return has;
}

static bool is_there_and_no_commit(const struct history *h, const char *id)
{
	git_object *tree = peel(h, id, GIT_OBJECT_TREE), *blob = peel(h, id, GIT_OBJECT_BLOB);
	const bool there = tree || blob;

	git_object_free(tree);
	git_object_free(blob);
	return there;
}

bool history_is_complete(const struct history *h, const json_t *refs, const struct strv *ids)
{
	git_revwalk *walk = walk_beyond(h, refs);
	git_oid oid;
	int r = 0;

	for (size_t i = 0; r == 0 && i < ids->n; i++)
		if (find_commit(h, ids->v[i], &oid))
			r = git_revwalk_push(walk, &oid);
		else if (!is_there_and_no_commit(h, ids->v[i]))
			r = GIT_ENOTFOUND;
	while (r == 0 && (r = git_revwalk_next(&oid, walk)) == 0)
		r = h->partial || has_files_of(h, &oid) ? 0 : GIT_ENOTFOUND;
	git_revwalk_free(walk);
	return r == GIT_ITEROVER;
}

void history_each_change(const struct history *h, const char *other, const char *id,
			 void (*visit)(const git_diff_delta *delta, void *arg), void *arg)
{
	git_oid tip, other_tip, fork;
	git_diff *diff;

	if (!find_commit(h, id, &tip))
		return;
	diff = diff_commits(
		h,
		find_commit(h, other, &other_tip) &&
				!git_merge_base(&fork, h->repository, &tip, &other_tip) ?
			&fork :
			NULL,
		&tip);
	for (size_t i = 0; diff && i < git_diff_num_deltas(diff); i++)
		visit(git_diff_get_delta(diff, i), arg);
	git_diff_free(diff);
}
