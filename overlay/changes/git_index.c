#include "overlay/changes/git_index.h"

#include <git2.h>

bool git_index_is_clean(const char *folder)
{
	git_repository *repository = NULL;
	git_object *tree = NULL;
	git_diff *staged = NULL;
	bool clean;

	if (git_libgit2_init() < 0)
		return false;
	clean = git_repository_open_ext(&repository, folder, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL) ==
			0 &&
		git_revparse_single(&tree, repository, "HEAD^{tree}") == 0 &&
		git_diff_tree_to_index(&staged, repository, (git_tree *)tree, NULL, NULL) == 0 &&
		git_diff_num_deltas(staged) == 0;
	git_diff_free(staged);
	git_object_free(tree);
	git_repository_free(repository);
	(void)git_libgit2_shutdown();
	return clean;
}
