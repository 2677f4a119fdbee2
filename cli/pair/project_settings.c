#include "cli/pair/project_settings.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/pair/document.h"
#include "cli/pair/user.h"

#define ROOTS "~/.project-settings"
#define SCRIPT ROOTS "/script"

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

/* The nearest folder, from the working directory up to the project's, that has the settings' own.
 */
static char *find_source(const struct session *s, const char *cwd)
{
	const char *settings = s->agent.project.settings.v[0];
	char *folder = xstrdup(path_below(cwd, session_project(s)) ? cwd : session_project(s));

	for (; strcmp(folder, session_project(s)) != 0; *strrchr(folder, '/') = '\0') {
		AUTO_FREE char *path =
			xasprintf("%s/%.*s", folder, (int)strcspn(settings, "/"), settings);

		if (access(path, F_OK) == 0)
			break;
	}
	return folder;
}

static char *root_for(const struct session *s, const char *source)
{
	char *root = xasprintf(ROOTS "/top%s", source + strlen(session_project(s)));

	for (char *slash = root + strlen(ROOTS "/"); (slash = strchr(slash, '/'));)
		*slash = '-';
	return root;
}

static void link_entries(struct session *s, const char *source, const char *root, const char *show)
{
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
		inside = path_join(root, path_below(path, source));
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

static int copy_settings(struct session *s, const char *source, const char *root, struct error *err)
{
	const struct strv *files = &s->agent.project.settings;
	AUTO_FREE char *inside = path_join(root, files->v[0]);
	AUTO_JSON json_t *all = json_object();
	AUTO_BUF struct buf text = { 0 };

	for (size_t i = 0; i < files->n; i++) {
		AUTO_FREE char *path = path_join(source, files->v[i]);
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
	AUTO_FREE char *cwd = getcwd(NULL, 0), *source = NULL, *root = NULL, *place = NULL;

	if (!project->option || !cwd || !s->resolved->files.live ||
	    !has_option(s->command.v[0], project->option))
		return 0;
	source = find_source(s, cwd);
	root = root_for(s, source);
	for (size_t i = 0; i < project->show.n; i++)
		link_entries(s, source, root, project->show.v[i]);
	strv_take(&s->command, xasprintf("%s=%s", project->option, place = user_path(root)));
	session_set_variable(s, "AGENTRUN_PROJECT", cwd);
	session_set_variable(s, "AGENTRUN_SETTINGS", place);
	return copy_settings(s, source, root, err) ?: add_script(s, err);
}
