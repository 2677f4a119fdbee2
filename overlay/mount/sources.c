/* Finds mount sources that are not plain host paths: images, snapshots, a worktree's repository. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/git/locate.h"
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

/*
 * An agent may have written the workspace's .git file. So it counts only if the folder that it
 * names lies outside the workspace, and names the workspace in turn.
 */
char *source_repository(const char *workspace)
{
	AUTO_GIT_PLACE struct git_place named = { 0 }, back = { 0 };
	AUTO_FREE char *linked = NULL;

	if (!git_place_at(&named, workspace) || path_below(named.git_dir, workspace) ||
	    !git_place_of(&back, named.git_dir) || !back.work_tree ||
	    strcmp(back.work_tree, workspace) != 0)
		return NULL;
	linked = path_join(named.common_dir, "worktrees");
	if (strcmp(named.git_dir, named.common_dir) != 0 && !path_below(named.git_dir, linked))
		return NULL;
	return take_ptr(named.common_dir);
}

char *source_resolve_in_root(const struct root *root, const char *inside)
{
	const struct mount *top = plan_find(root, "/");
	AUTO_CLOSE int tree = top ? plan_open_source(top, &(struct error){ "" }) : -1;
	AUTO_FREE char *folder = xstrdup(inside);

	for (char *slash; tree >= 0 && (slash = strrchr(folder, '/')) > folder;) {
		*slash = '\0';

		AUTO_CLOSE int fd =
			kernel_open(tree, folder, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT);
		AUTO_FREE char *real = fd < 0 ? NULL : realpath(FD_PATH(fd), NULL);
		const char *below = real ? path_below(real, top->source) : NULL;

		if (below)
			return xasprintf("%s%s%s", *below ? "/" : "", below,
					 inside + strlen(folder));
	}
	return xstrdup(inside);
}
