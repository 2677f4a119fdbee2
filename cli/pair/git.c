#include "cli/pair/git.h"

#include <string.h>

#include "base/alloc.h"
#include "cli/pair/program.h"
#include "overlay/git/carry.h"
#include "overlay/git/conditions.h"
#include "overlay/git/locate.h"

#define FOLDER "~/.config/git/"
#define LIST_MAX (1 << 20)

static int bring_list(struct session *s, const char *named, const char *name, struct error *err)
{
	AUTO_FREE char *path = named ? git_expand_path(named, "/dev/null") : git_user_file(name);
	AUTO_FREE char *inside = xasprintf(FOLDER "%s", name);
	AUTO_BUF struct buf text = { 0 };

	if (path && session_may_copy(s, path) && git_read_file(path, LIST_MAX, &text) == 0)
		return session_write(s, inside, buf_str(&text), SESSION_REPLACE, err);
	session_remove(s, inside);
	return 0;
}

static bool is_hidden(const struct session *s, const struct strv *files)
{
	for (size_t i = 0; i < files->n; i++)
		if (session_hides(s, files->v[i]))
			return true;
	return false;
}

int git_bring_in(struct session *s, struct error *err)
{
	AUTO_GIT_PLACE struct git_place place = { 0 };
	AUTO_GIT_SETTINGS struct git_settings settings = { git_condition_holds, &place, .n = 0 };
	AUTO_FREE char *lfs = program_on_path("git-lfs", session_project(s));
	AUTO_BUF struct buf config = { 0 };

	(void)git_place_at(&place, session_project(s));
	git_settings_read_user(&settings);
	if (is_hidden(s, &settings.files))
		return session_write(s, FOLDER "config", "", SESSION_REPLACE, err);
	git_carry_settings(&settings, &config);
	if (lfs && git_settings_get(&settings, "filter.lfs.clean")) {
		free(program_bring_in(s, lfs));
		buf_add_str(&config, git_carry_lfs_filter);
	}
	return session_write(s, FOLDER "config", buf_str(&config), SESSION_REPLACE, err) ?:
		       bring_list(s, git_settings_get(&settings, "core.excludesfile"), "ignore", err) ?:
		       bring_list(s, git_settings_get(&settings, "core.attributesfile"),
				  "attributes", err);
}
