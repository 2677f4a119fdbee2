#include "cli/pair/project_settings.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/pair/document.h"
#include "cli/pair/user.h"
#include "overlay/git/locate.h"

#define ROOT "~/.project-settings"
#define SCRIPT ROOT "/.script"

/* An older version would refuse to start, and asking it would take longer than this. */
static bool has_option(const char *program, const char *option)
{
	AUTO_CLOSE int fd = *program == '/' ? open(program, O_RDONLY | O_CLOEXEC) : -1;
	struct stat st;
	bool found;
	void *map;

	if (fd < 0 || fstat(fd, &st) < 0 ||
	    (map = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0)) == MAP_FAILED)
		return false;
	found = memmem(map, (size_t)st.st_size, option, strlen(option));
	munmap(map, (size_t)st.st_size);
	return found;
}

/* The agent would read those of a subfolder, if it starts in one that has any. */
static bool has_own_settings(const struct session *s, const char *cwd)
{
	const char *settings = s->agent.project.settings.v[0];
	AUTO_FREE char *path = xasprintf("%s/%.*s", cwd, (int)strcspn(settings, "/"), settings);

	return strcmp(cwd, session_project(s)) != 0 && access(path, F_OK) == 0;
}

static void link_entries(struct session *s, const char *show)
{
	const char *source = session_project(s);
	AUTO_BUF struct buf pattern = { 0 };
	glob_t found = { 0 };

	for (const char *c = source; *c; c++)
		buf_printf(&pattern, *c == '/' ? "%c" : "\\%c", *c);
	buf_printf(&pattern, "/%s", show);
	(void)glob(pattern.data, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *path = found.gl_pathv[i];
		AUTO_FREE char *inside = NULL;

		if (text_ends_with(path, "/"))
			path[strlen(path) - 1] = '\0';
		inside = path_join(ROOT, path_below(path, source));
		if (!strv_contains(&s->agent.project.settings, path_below(path, source)))
			session_link(s, inside, path);
	}
	globfree(&found);
}

/* Lists of rules and hooks add up, as they do when the agent reads both files itself. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void add_up(json_t *into, json_t *more)
{
	const char *key;
	json_t *value;

	json_object_foreach(more, key, value) {
		json_t *old = json_object_get(into, key);

		if (json_is_object(old) && json_is_object(value))
			add_up(old, value);
		else if (json_array_extend(old, value) < 0)
			json_object_set(into, key, value);
	}
}

static int copy_settings(struct session *s, struct error *err)
{
	const struct strv *files = &s->agent.project.settings;
	AUTO_FREE char *inside = path_join(ROOT, files->v[0]);
	AUTO_JSON json_t *all = json_object();
	AUTO_BUF struct buf text = { 0 };

	for (size_t i = 0; i < files->n; i++) {
		AUTO_FREE char *path = path_join(session_project(s), files->v[i]);
		AUTO_JSON json_t *one = json_object();

		if (session_may_copy(s, path) &&
		    document_merge(one, path, document_format_of(path), err) < 0)
			return -EINVAL;
		add_up(all, one);
	}
	document_write(&text, all, document_format_of(inside));
	return session_write(s, inside, buf_str(&text), SESSION_REPLACE, err);
}

static int add_script(struct session *s, struct error *err)
{
	const struct agent_project *project = &s->agent.project;
	AUTO_FREE char *path = user_path(SCRIPT);
	AUTO_BUF struct buf text = { 0 };

	if (!project->script_variable)
		return 0;
	buf_add_str(&text, "#!/bin/sh\n");
	for (size_t i = 0; i < project->script.n; i++)
		buf_printf(&text, "%s\n", project->script.v[i]);
	session_set_variable(s, project->script_variable, path);
	return session_write(s, SCRIPT, text.data, SESSION_REPLACE, err);
}

int project_settings_move(struct session *s, struct error *err)
{
	const struct agent_project *project = &s->agent.project;
	AUTO_FREE char *cwd = getcwd(NULL, 0), *place = user_path(ROOT);

	if (!project->option || !cwd || !s->resolved->files.live || has_own_settings(s, cwd) ||
	    !has_option(s->command.v[0], project->option))
		return 0;
	for (size_t i = 0; i < project->show.n; i++)
		link_entries(s, project->show.v[i]);
	strv_take(&s->command, xasprintf("%s=%s", project->option, place));
	session_set_variable(s, "AGENTRUN_PROJECT", cwd);
	session_set_variable(s, "AGENTRUN_SETTINGS", place);
	return copy_settings(s, err) ?: add_script(s, err);
}

static void make_needed(const struct agent_project *project, int top, const char *folder)
{
	const char *name = basename(project->needs);
	AUTO_FREE char *path =
		xasprintf("./%s/%.*s", folder, (int)(name - project->needs), project->needs);
	AUTO_CLOSE int dir =
		kernel_open(top, path, O_PATH | O_DIRECTORY, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	AUTO_BUF struct buf text = { 0 };

	for (size_t i = 0; i < project->lines.n; i++)
		buf_printf(&text, "%s\n", project->lines.v[i]);
	if (dir >= 0)
		(void)!write_new(dir, name, 0644, buf_str(&text), text.len);
}

void project_settings_complete(const struct session *s)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	AUTO_FREE char *folder = xstrdup(path_below(cwd ?: "/", session_project(s)) ?: "");
	AUTO_CLOSE int top = -1;

	if (!s->agent.project.needs || !s->resolved->files.live)
		return;
	top = kernel_open(AT_FDCWD, session_project(s), O_PATH | O_DIRECTORY, 0);
	for (; *folder; *(strrchr(folder, '/') ?: folder) = '\0')
		make_needed(&s->agent.project, top, folder);
	make_needed(&s->agent.project, top, "");
}

void project_settings_list_places(const struct session *s, struct strv *places)
{
	AUTO_GIT_PLACE struct git_place git = { 0 };

	strv_take(places, user_path(ROOT));
	strv_push(places, session_project(s));
	if (git_place_around(&git, session_project(s)) && text_ends_with(git.common_dir, "/.git"))
		strv_take(places,
			  xstrndup(git.common_dir, strlen(git.common_dir) - strlen("/.git")));
}
