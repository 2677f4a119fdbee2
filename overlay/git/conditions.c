#include "overlay/git/conditions.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "overlay/git/config.h"

static const char *next_name(const char *path)
{
	const char *slash = strchr(path, '/');

	return slash ? slash + 1 : NULL;
}

static bool name_matches(const char *pattern, const char *path, int flags)
{
	AUTO_FREE char *wanted = xstrndup(pattern, strcspn(pattern, "/"));
	AUTO_FREE char *name = xstrndup(path, strcspn(path, "/"));

	return fnmatch(wanted, name, flags) == 0;
}

/* "**" stands for any number of names, and a final "/" for all beneath. */
static bool path_matches(const char *given, const char *path, int flags)
{
	AUTO_FREE char *whole = xasprintf("%s%s", given, text_ends_with(given, "/") ? "**" : "");
	const char *pattern = whole, *retry_pattern = NULL, *retry_path = NULL;

	while (path) {
		if (pattern && strcmp(pattern, "**") == 0)
			return true;
		if (pattern && text_after(pattern, "**/")) {
			retry_pattern = pattern = next_name(pattern);
			retry_path = path;
		} else if (pattern && name_matches(pattern, path, flags)) {
			pattern = next_name(pattern);
			path = next_name(path);
		} else if (retry_path) {
			pattern = retry_pattern;
			path = retry_path = next_name(retry_path);
		} else {
			return false;
		}
	}
	return !pattern;
}

static bool is_in_folder(const char *git_dir, const char *given, const char *file, int flags)
{
	AUTO_FREE char *pattern = NULL, *folder = NULL, *real = NULL;
	const char *rest = text_after(given, "./");

	if (rest) {
		folder = xstrndup(file, (size_t)((strrchr(file, '/') ?: file) - file));
	} else if ((rest = text_after(given, "~/"))) {
		folder = git_expand_path("~", "/");
	}
	real = folder ? realpath(folder, NULL) : NULL;
	pattern = real ? xasprintf("%s/%s", real, rest) :
			 xasprintf("%s%s", *given == '/' ? "" : "**/", given);
	return path_matches(pattern, git_dir, flags);
}

static bool has_remote(const struct git_place *place, const char *pattern)
{
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };

	git_settings_read_repository(&settings, place->common_dir, place->git_dir);
	for (size_t i = 0; i < settings.n; i++)
		if (text_glob("remote.*.url", settings.v[i].key) &&
		    path_matches(pattern, settings.v[i].value, 0))
			return true;
	return false;
}

bool git_condition_holds(const char *condition, const char *file, void *arg)
{
	const struct git_place *place = arg;
	AUTO_FREE char *branch = NULL;
	const char *pattern;

	if (!place->git_dir)
		return false;
	if ((pattern = text_after(condition, "gitdir:")))
		return is_in_folder(place->git_dir, pattern, file, 0);
	if ((pattern = text_after(condition, "gitdir/i:")))
		return is_in_folder(place->git_dir, pattern, file, FNM_CASEFOLD);
	if ((pattern = text_after(condition, "hasconfig:remote.*.url:")))
		return has_remote(place, pattern);
	pattern = text_after(condition, "onbranch:");
	branch = pattern ? git_read_line(place->git_dir, "HEAD", "ref: refs/heads/") : NULL;
	return branch && path_matches(pattern, branch, 0);
}
