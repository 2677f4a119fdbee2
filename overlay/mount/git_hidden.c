/*
 * Git would take a hidden file that it tracks for a deleted one, and `git add -A` would commit
 * that. So the sandbox gets a copy of the index that tells git not to look for the file.
 */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "overlay/git/config.h"
#include "overlay/git/index_file.h"
#include "overlay/git/locate.h"
#include "overlay/mount/mask.h"

#define INDEX_MAX (256 << 20)

static void warn(struct root *root, const struct strv *paths, const char *tracked, bool skipped)
{
	strv_take(&root->git.warnings,
		  xasprintf("%s%s hidden, but git %s, so the history shows the content%s; "
			    "--set files.hide=.git hides that too",
			    paths->v[0], paths->n > 1 ? " and more are" : " is", tracked,
			    skipped ? "" : ", and a commit may record a deletion"));
}

static void plan_index(struct root *root, const struct git_place *place)
{
	AUTO_FREE char *path = path_join(place->git_dir, "index");
	const struct mount *m = plan_showing(root, path);
	AUTO_STRV struct strv hidden = { 0 }, tracked = { 0 };
	AUTO_BUF struct buf old = { 0 }, new = { 0 };
	struct stat st;

	if (!m || mask_is_hidden(root, path) || lstat(path, &st) < 0 || !S_ISREG(st.st_mode) ||
	    git_read_file(path, INDEX_MAX, &old) < 0)
		return;
	mask_hidden_in(root, &(struct mount){ .source = place->work_tree }, &hidden);
	if (git_index_skip_paths(&old, &hidden, &new, &tracked) < 0) {
		warn(root, &hidden, "may track it", false);
	} else if (tracked.n &&
		   (!mount_is_layered(m) || root->request.policy->records_or_replays)) {
		warn(root, &tracked, "tracks it", false);
	} else if (tracked.n) {
		warn(root, &tracked, "tracks it", true);
		ARRAY_PUSH(root->git.indexes, root->git.n_indexes,
			   (struct git_file){ take_ptr(path), new, st.st_mtim });
		new = (struct buf){ 0 };
	}
}

void git_setup_plan_hidden(struct root *root, const char *workspace)
{
	AUTO_STRV struct strv seen = { 0 };

	for (size_t i = 0; root->request.policy->files.hide.n && i < root->hidden.n; i++) {
		const char *path = root->hidden.v[i];
		AUTO_GIT_PLACE struct git_place place = { 0 };
		AUTO_FREE char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path));
		struct stat st;

		if (!path_below(folder, workspace) || lstat(path, &st) < 0 ||
		    !git_place_around(&place, folder) || strv_contains(&seen, place.git_dir))
			continue;
		strv_push(&seen, place.git_dir);
		plan_index(root, &place);
	}
}

const char *git_setup_index_in(const struct git_file *index, const struct mount *m)
{
	const char *rest = mount_is_layered(m) ? path_below(index->path, m->source) : NULL;

	return rest && (m->method != METHOD_SPLIT || !strchr(rest, '/')) ? rest : NULL;
}

/* It keeps its time, by which git knows the entries that may have changed unnoticed. */
int git_setup_write_index(const struct git_file *index, int dir, const char *path)
{
	AUTO_CLOSE int fd =
		kernel_open(dir, path, O_WRONLY | O_TRUNC, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

	if (fd < 0 || write_all(fd, index->bytes.data, index->bytes.len) < 0 ||
	    futimens(fd, (struct timespec[]){ index->changed, index->changed }) < 0)
		return error_code(-errno);
	return 0;
}
