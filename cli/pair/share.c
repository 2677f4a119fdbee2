#include "cli/pair/share.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/pair/user.h"

#define DEPTH_MAX 4 /* of the symlinks that are looked for in a shared folder */
#define OWN_PREFIX "user-"

/* Where a symlink at `inside` leads in the sandbox, whose folders on the way are real ones. */
static char *target_inside(const char *inside, const char *target)
{
	AUTO_FREE char *whole =
		*target == '/' ? xstrdup(target) : xasprintf("%s/../%s", inside, target);

	return path_clean(whole);
}

/*
 * Makes `inside` show what `path` leads to. The agent has the project's files already, so those
 * take a symlink. True if it took a mount; the way to that is then not one that an agent could
 * change.
 */
static bool show(struct session *s, const char *path, const char *inside)
{
	AUTO_FREE char *real = realpath(path, NULL);

	if (!real)
		return false;
	if (!session_may_write(s, path) && !path_below(inside, session_project(s))) {
		session_mount(s, "read", "optional:", path, inside);
		return true;
	}
	if (path_below(real, session_project(s)) && strcmp(real, inside) != 0)
		session_link(s, inside, real);
	return false;
}

/*
 * A skill may be a stranger's, so a symlink within one cannot bring in just any file. It may lead
 * to a text, or to the same path in another tree, as those of a manager of dotfiles do. That path
 * starts with the shared folder's name, since the stranger chooses the skill's.
 */
static bool may_follow(const char *path, const char *below)
{
	AUTO_FREE char *real = realpath(path, NULL), *same = xasprintf("/%s", below);

	return real && (text_ends_with(real, ".md") || text_ends_with(real, same));
}

/* `below` is the folder's path, from the shared one's name on. */
/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it */
static void show_targets(struct session *s, const char *folder, const char *inside,
			 const char *below, int depth)
{
	AUTO_CLOSE int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FREE char *real_folder = realpath(folder, NULL);
	AUTO_STRV struct strv names = { 0 };

	if (dir < 0 || !real_folder || depth == DEPTH_MAX || tree_list(dir, &names) < 0)
		return;
	for (char **name = names.v; name && *name; name++) {
		AUTO_FREE char *path = path_join(folder, *name), *place = path_join(inside, *name);
		AUTO_FREE char *part = path_join(below, *name);
		AUTO_FREE char *led_to = NULL;
		char target[PATH_MAX] = "";

		if (strcmp(*name, ".git") == 0 || strcmp(*name, "node_modules") == 0)
			continue;
		if (readlinkat(dir, *name, target, sizeof(target) - 1) >= 0) {
			led_to = target_inside(place, target);
			if (path_below(led_to, inside) || (depth > 0 && !may_follow(path, part)) ||
			    !show(s, path, led_to))
				continue;
		}
		show_targets(s, path, led_to ?: place, part, depth + 1);
	}
}

static void share_one(struct session *s, const char *path, const char *inside, bool is_entry)
{
	AUTO_FREE char *place = user_path(inside);
	const char *below = basename(path);

	if (is_entry && below > path)
		for (below--; below > path && below[-1] != '/';)
			below--;
	if (access(path, F_OK) < 0)
		session_remove_mount_point(s, inside);
	else if (show(s, path, place))
		show_targets(s, path, place, below, is_entry);
}

/* With a final "*", the agent can add its own files to the folder. */
static void share_entries(struct session *s, const char *pattern, const char *inside)
{
	const int folder = (int)strlen(inside) - 1;
	glob_t found = { 0 };

	(void)glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = basename(found.gl_pathv[i]);
		AUTO_FREE char *same = xasprintf("%.*s%s", folder, inside, name);
		AUTO_FREE char *other = xasprintf("%.*s" OWN_PREFIX "%s", folder, inside, name);

		share_one(s, found.gl_pathv[i], strv_contains(&s->agent.saves, same) ? other : same,
			  true);
	}
	globfree(&found);
}

void share_all(struct session *s)
{
	for (char **inside = s->agent.share.v; inside && *inside; inside++) {
		AUTO_FREE char *path = agent_host_path(&s->agent, *inside);

		if (text_ends_with(*inside, "/*"))
			share_entries(s, path, *inside);
		else
			share_one(s, path, *inside, false);
	}
}
