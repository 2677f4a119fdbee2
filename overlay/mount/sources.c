/* Finds mount sources that are not plain host paths: images, snapshots, a worktree's repository. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree_entry.h"
#include "overlay/mount/plan.h"
#include "store/image/image.h"

int source_open_image(struct root *root, struct error *err)
{
	const char *name = root->request.policy->sandbox.root;
	struct snapshot snapshot = SNAPSHOT_INIT;
	int r;

	if (!name || !text_after(name, POLICY_IMAGE))
		return 0;
	r = image_open(&snapshot, &root->image, root->request.state_dir, name, err);
	if (r == 0)
		ARRAY_PUSH(root->bases, root->n_bases, snapshot);
	return r;
}

/* `what` is the image's name, or a path in it. Its symlinks lead nowhere but into the image. */
static int locate_in_image(struct root *root, const char *what, char **path, const char **digest,
			   struct error *err)
{
	AUTO_FREE char *files = path_join(root->bases[0].tree, IMAGE_ROOT);
	AUTO_CLOSE int top = kernel_open(AT_FDCWD, files, O_PATH | O_DIRECTORY, 0);
	AUTO_CLOSE int fd = top < 0 ? -1 :
				      kernel_open(top, *what == '/' ? what : "/",
						  O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT);

	if (fd < 0 || !(*path = realpath(FD_PATH(fd), NULL)))
		return fail_errno(err, "cannot open the folder %s of %s", *what == '/' ? what : "/",
				  root->request.policy->sandbox.root);
	*digest = plan_copy_string(root, root->bases[0].digest);
	return 0;
}

int source_locate(struct root *root, const struct policy_mount *wanted, char **path,
		  const char **digest, struct error *err)
{
	const char *name = text_after(wanted->source, POLICY_SNAPSHOT);
	struct snapshot snapshot = SNAPSHOT_INIT;
	int r;

	if (root->image && text_after(wanted->source, POLICY_IMAGE))
		return locate_in_image(root, text_after(wanted->source, POLICY_IMAGE), path, digest,
				       err);
	if (!name) {
		*path = xstrdup(wanted->source);
		*digest = NULL;
		return 0;
	}
	r = snapshot_open(&snapshot, root->request.state_dir, name, err);
	if (r < 0)
		return r;
	ARRAY_PUSH(root->bases, root->n_bases, snapshot);
	*path = xstrdup(snapshot.tree);
	*digest = plan_copy_string(root, snapshot.digest);
	return 0;
}

/* The path in one of git's one-line files, made absolute; or NULL. */
static char *read_pointer(const char *folder, const char *name, const char *prefix)
{
	AUTO_CLOSE int dir = kernel_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0);
	AUTO_ENTRY struct node file = ENTRY_INIT;
	AUTO_BUF struct buf text = { 0 };
	const char *path;

	if (entry_find(&file, dir, name, false) < 0 || !S_ISREG(file.st.st_mode) ||
	    entry_read(&file, PATH_MAX, &text) < 0 || !text.len)
		return NULL;
	text.data[strcspn(text.data, "\r\n")] = '\0';
	path = text_after(text.data, prefix);
	if (!path)
		return NULL;
	return *path == '/' ? xstrdup(path) : path_join(folder, path);
}

static bool is_git_folder(const char *folder)
{
	AUTO_FREE char *head = read_pointer(folder, "HEAD", "");
	AUTO_FREE char *objects = path_join(folder, "objects/"), *refs = path_join(folder, "refs/");

	return head && access(objects, F_OK) == 0 && access(refs, F_OK) == 0;
}

/*
 * An agent may have written the workspace's .git file. So it counts only if the folder that it
 * names lies outside the workspace, points back, and belongs to a repository.
 */
char *source_repository(const char *workspace)
{
	AUTO_FREE char *named = read_pointer(workspace, ".git", "gitdir: ");
	AUTO_FREE char *git_path = named ? realpath(named, NULL) : NULL;
	AUTO_FREE char *back = git_path ? read_pointer(git_path, "gitdir", "") : NULL;
	AUTO_FREE char *real_back = back ? realpath(back, NULL) : NULL;
	AUTO_FREE char *expected = path_join(workspace, ".git");

	if (!real_back || strcmp(real_back, expected) != 0 || path_below(git_path, workspace))
		return NULL;
	*strrchr(git_path, '/') = '\0';
	if (!text_ends_with(git_path, "/worktrees"))
		return NULL;
	*strrchr(git_path, '/') = '\0';
	return *git_path && is_git_folder(git_path) ? take_ptr(git_path) : NULL;
}
