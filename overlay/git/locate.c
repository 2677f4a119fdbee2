#include "overlay/git/locate.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/git/config.h"

char *git_read_line(const char *folder, const char *name, const char *prefix)
{
	AUTO_FREE char *path = path_join(folder, name);
	AUTO_BUF struct buf text = { 0 };
	const char *rest;

	if (git_read_file(path, PATH_MAX, &text) < 0 || !text.len)
		return NULL;
	text.data[strcspn(text.data, "\r\n")] = '\0';
	rest = text_after(text.data, prefix);
	return rest ? xstrdup(rest) : NULL;
}

static char *resolve(const char *folder, const char *name)
{
	AUTO_FREE char *path = *name == '/' ? xstrdup(name) : path_join(folder, name);

	return realpath(path, NULL);
}

/* Where one of git's one-line files leads, or NULL. */
static char *follow(const char *folder, const char *name, const char *prefix)
{
	AUTO_FREE char *line = git_read_line(folder, name, prefix);

	return line ? resolve(folder, line) : NULL;
}

static bool has(const char *folder, const char *name)
{
	AUTO_FREE char *path = path_join(folder, name);
	struct stat st;

	return lstat(path, &st) == 0;
}

static bool open_folders(struct git_place *place, const char *git_dir)
{
	AUTO_FREE char *common = NULL;

	if (!git_dir || !has(git_dir, "HEAD"))
		return false;
	common = follow(git_dir, "commondir", "") ?: xstrdup(git_dir);
	if (!has(common, "objects/") || !has(common, "refs/"))
		return false;
	*place = (struct git_place){ NULL, xstrdup(git_dir), take_ptr(common) };
	return true;
}

bool git_place_at(struct git_place *place, const char *folder)
{
	AUTO_FREE char *git_dir = NULL;

	if (!has(folder, ".git"))
		return false;
	git_dir = follow(folder, ".git", "gitdir: ") ?: resolve(folder, ".git");
	if (!open_folders(place, git_dir))
		return false;
	place->work_tree = xstrdup(folder);
	return true;
}

bool git_place_around(struct git_place *place, const char *folder)
{
	AUTO_FREE char *path = xstrdup(folder);

	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0')
		if (git_place_at(place, path))
			return true;
	return false;
}

/* The folder that holds `dot_git`, if that is its name. */
static char *folder_above(const char *dot_git)
{
	return dot_git && text_ends_with(dot_git, "/.git") ?
		       xstrndup(dot_git, MAX(strlen(dot_git) - strlen("/.git"), 1)) :
		       NULL;
}

bool git_place_of(struct git_place *place, const char *git_dir)
{
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };
	AUTO_FREE char *dot_git = NULL;
	const char *named;

	if (!open_folders(place, git_dir))
		return false;
	if (strcmp(git_dir, place->common_dir) != 0) {
		dot_git = follow(git_dir, "gitdir", "");
		place->work_tree = folder_above(dot_git);
		return true;
	}
	git_settings_read_repository(&settings, git_dir, git_dir);
	named = git_settings_get(&settings, "core.worktree");
	place->work_tree = named ? resolve(git_dir, named) : folder_above(git_dir);
	return true;
}

bool git_place_is_mutual(const struct git_place *place)
{
	AUTO_GIT_PLACE struct git_place back = { 0 };

	return place->work_tree && git_place_at(&back, place->work_tree) &&
	       strcmp(back.git_dir, place->git_dir) == 0;
}

void git_place_free(struct git_place *place)
{
	free(place->work_tree);
	free(place->git_dir);
	free(place->common_dir);
	*place = (struct git_place){ 0 };
}
