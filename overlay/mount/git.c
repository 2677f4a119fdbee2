/* Where git inside cannot act as it does outside, or is not guarded, the user is told. */
#include "overlay/mount/git.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/git/locate.h"
#include "overlay/mount/mask.h"

static void warn_of_hooks(struct root *root, const struct mount *m)
{
	AUTO_GIT_PLACE struct git_place place = { 0 };
	const struct mount *over;
	AUTO_FREE char *dot_git = path_join(m->source, ".git");

	if (!git_place_at(&place, m->source) && !git_place_of(&place, m->source))
		return;
	over = plan_showing(root, dot_git);
	if (over != m || mask_is_hidden(root, dot_git))
		return;
	strv_take(
		&root->git.warnings,
		xasprintf("write %s: git's hooks and settings are not guarded there, so your next "
			  "git command may run the agent's code; without write, apply holds them "
			  "back",
			  m->source));
}

/* The history shows all of a repository's files, so it comes in only if the user asks for it. */
static void warn_of_repository(struct root *root, const struct git_place *place,
			       const struct mount *workspace)
{
	const struct mount *shown = plan_showing(root, place->common_dir);
	AUTO_FREE char *git = text_shell_quote(place->common_dir), *top = NULL, *cwd = NULL;
	AUTO_FREE char *home = getenv("HOME") ? realpath(getenv("HOME"), NULL) : NULL;
	AUTO_FREE char *dot_git = path_join(place->work_tree, ".git");
	AUTO_FREE char *link = git_read_line(place->work_tree, ".git", "gitdir: ");
	const bool at_top = strcmp(place->work_tree, workspace->source) == 0;
	struct strv *warnings = &root->git.warnings;

	if (mask_is_hidden(root, place->common_dir) || mask_is_hidden(root, dot_git))
		return;
	if (shown && shown->repository && link && *link != '/' &&
	    strcmp(workspace->inside, workspace->source) != 0) {
		strv_push(warnings,
			  "git will not work inside, because .git gives a relative path to "
			  "its repository; leave \"->\" out of files.workspace");
	} else if (shown && shown->repository && shown->access == ACCESS_READ) {
		strv_take(
			warnings,
			xasprintf(
				"git can read its repository, but not commit: that takes --write %s",
				git));
	} else if (!shown && at_top) {
		strv_take(warnings,
			  xasprintf("git will not work inside, because its repository lies outside "
				    "the workspace; to show it, pass --read %s",
				    git));
	} else if (!shown && !(home && path_below(home, place->work_tree))) {
		top = text_shell_quote(place->work_tree);
		cwd = text_shell_quote(workspace->source);
		strv_take(
			warnings,
			xasprintf("git will not work inside, because the workspace is only a part "
				  "of a repository; to show all of it, pass --set "
				  "files.workspace=%s --set sandbox.cwd=%s",
				  top, cwd));
	}
}

void git_setup_plan(struct root *root)
{
	const struct mount *workspace = plan_work_folder(root);
	AUTO_GIT_PLACE struct git_place place = { 0 };

	FOR_EACH_MOUNT(m, root)
		if (m->access == ACCESS_WRITE && !m->live && S_ISDIR(m->st.st_mode))
			warn_of_hooks(root, m);
	if (!workspace)
		return;
	git_setup_plan_hidden(root, workspace->source);
	if (workspace->digest)
		return;
	if (git_place_around(&place, workspace->source))
		warn_of_repository(root, &place, workspace);
	git_setup_plan_home(root, &place);
}

const struct strv *git_setup_warnings(const struct root *root)
{
	return &root->git.warnings;
}

const char *root_written_workspace(const struct root *root, bool *whole)
{
	const struct mount *work = plan_work_folder(root);

	*whole = work && work->access == ACCESS_WRITE;
	FOR_EACH_MOUNT(m, root)
		if (work && m->access == ACCESS_WRITE &&
		    (path_below(m->inside, work->inside) || path_below(m->source, work->source) ||
		     path_below(work->source, m->source)))
			return m->source;
	return NULL;
}

static void free_files(struct git_file *v, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		free(v[i].path);
		buf_free(&v[i].bytes);
	}
	free(v);
}

void git_setup_free(struct git_setup *setup)
{
	free_files(setup->in_home, setup->n_in_home);
	free_files(setup->indexes, setup->n_indexes);
	strv_free(&setup->warnings);
}
