#include "cli/pair/program.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/alloc.h"
#include "base/host_paths.h"
#include "base/io.h"
#include "base/path.h"
#include "base/script.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/pair/user.h"
#include "cli/policy_indexes.h"

#define SCRIPT_MAX (128U << 20)

/* Where package managers put programs, for a shell whose PATH lacks them. */
static const char *const usual_folders[] = {
	"~/.local/bin",	       "~/.npm-global/bin",	     "~/.bun/bin",
	"~/.local/share/pnpm", "~/.nvm/versions/node/*/bin",
};

/* The programs behind these shims need their manager's settings, so it is asked for the real one.
 */
static const struct {
	const char *shims, *manager;
} managers[] = {
	{ "*/mise/shims/*", "mise" },
	{ "*asdf/shims/*", "asdf" },
	{ "*volta/bin/*", "volta" },
};

/* Trees whose programs find their libraries in other packages of the same tree. */
static const char *const whole_trees[] = { "/nix/store", "/gnu/store",
					   "/home/linuxbrew/.linuxbrew" };

static bool is_usable(const char *path, const char *avoid)
{
	AUTO_FREE char *real = script_is_program(path) ? realpath(path, NULL) : NULL;

	return real && !(avoid && (path_below(path, avoid) || path_below(real, avoid)));
}

void program_narrow_path(const char *avoid)
{
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "");
	AUTO_BUF struct buf kept = { 0 };

	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *real = *folder == '/' ? realpath(folder, NULL) : NULL;

		if (real && !(avoid && (path_below(folder, avoid) || path_below(real, avoid))))
			buf_printf(&kept, "%s%s", kept.len ? ":" : "", folder);
	}
	if (setenv("PATH", kept.len ? kept.data : "/usr/bin:/bin", 1) < 0)
		out_of_memory();
}

static char *ask_manager(const char *manager, const char *path, const char *avoid)
{
	char *argv[] = { (char *)manager, "which", basename(path), NULL };
	AUTO_FREE char *whole_path = xstrdup(getenv("PATH") ?: "");
	AUTO_BUF struct buf answer = { 0 };
	struct error ignored;
	int r;

	program_narrow_path(avoid);
	r = indexes_ask(argv, &answer, &ignored);
	if (setenv("PATH", whole_path, 1) < 0)
		out_of_memory();
	return r == 0 && *buf_str(&answer) == '/' ?
		       xstrndup(answer.data, strcspn(answer.data, "\n")) :
		       xstrdup(path);
}

static char *behind_shim(const char *path, const char *avoid)
{
	for (size_t i = 0; i < ARRAY_LEN(managers); i++)
		if (text_glob(managers[i].shims, path))
			return ask_manager(managers[i].manager, path, avoid);
	return xstrdup(path);
}

char *program_on_path(const char *name, const char *avoid)
{
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "");

	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *path = path_join(folder, name);

		if (*folder == '/' && is_usable(path, avoid))
			return take_ptr(path);
	}
	return NULL;
}

static char *find_in(const char *folders, const char *name, const char *avoid)
{
	AUTO_FREE char *folder = user_path(folders), *pattern = path_join(folder, name);
	glob_t found = { 0 };
	char *path = NULL;

	(void)glob(pattern, 0, NULL, &found);
	for (size_t i = found.gl_pathc; i > 0 && !path; i--)
		if (is_usable(found.gl_pathv[i - 1], avoid))
			path = xstrdup(found.gl_pathv[i - 1]);
	globfree(&found);
	return path;
}

int program_find_agent(const struct agent *agent, const char *avoid, char **path, struct error *err)
{
	AUTO_FREE char *found = program_on_path(agent->program, avoid);

	for (size_t i = 0; !found && i < agent->search.n; i++)
		found = find_in(agent->search.v[i], agent->program, avoid);
	for (size_t i = 0; !found && i < ARRAY_LEN(usual_folders); i++)
		found = find_in(usual_folders[i], agent->program, avoid);
	if (!found)
		return fail(err, ENOENT, "cannot find %s%s; install %s, or put its folder on PATH",
			    agent->program, avoid ? " outside this project" : "", agent->title);
	*path = behind_shim(found, avoid);
	return 0;
}

char *program_read_constant(const char *path, const char *name)
{
	AUTO_FREE char *real = realpath(path, NULL), *lead = xasprintf("%s = \"", name);
	AUTO_FREE char *folder = real ? path_folder(real) : NULL;
	AUTO_CLOSE int dir = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	AUTO_STRV struct strv scripts = { 0 };

	if (dir < 0 || tree_list(dir, &scripts) < 0)
		return NULL;
	for (size_t i = 0; i < scripts.n; i++) {
		AUTO_BUF struct buf text = { 0 };
		const char *found;

		if (text_ends_with(scripts.v[i], ".js") &&
		    read_file(dir, scripts.v[i], SCRIPT_MAX, &text) == 0 &&
		    (found = strstr(buf_str(&text), lead)))
			return xstrndup(found + strlen(lead), strcspn(found + strlen(lead), "\""));
	}
	return NULL;
}

static char *parent_of(const char *path)
{
	return xstrndup(path, (size_t)MAX(strrchr(path, '/') - path, 1));
}

static bool has(const char *folder, const char *name)
{
	AUTO_FREE char *path = path_join(folder, name);

	return access(path, F_OK) == 0;
}

/* A folder that holds more than one package, and perhaps the user's logins. */
static bool is_too_wide(const char *folder)
{
	AUTO_FREE char *local = user_path("~/.local");

	return path_below(local, folder) || strcmp(folder, "/opt") == 0 ||
	       strcmp(folder, "/tmp") == 0;
}

/* Appends the folders, or else the one file, that a program is a part of. */
static void add_package(const char *path, struct strv *parts)
{
	static const char *const in_prefix[] = {
		"bin",	      "lib",	    "lib64",	       "libexec",
		"pyvenv.cfg", "codex-path", "codex-resources", "codex-package.json",
	};
	const char *modules = strstr(path, "/node_modules/");
	AUTO_FREE char *folder = parent_of(path), *prefix = parent_of(folder);

	for (size_t i = 0; i < ARRAY_LEN(whole_trees); i++) {
		if (path_below(path, whole_trees[i])) {
			strv_push(parts, whole_trees[i]);
			return;
		}
	}
	if (modules) {
		strv_take(parts, xasprintf("%.*s/node_modules", (int)(modules - path), path));
	} else if (text_ends_with(folder, "/bin") && !is_too_wide(prefix)) {
		/* Not the prefix itself, whose etc/ or own files may hold a login. */
		for (size_t i = 0; i < ARRAY_LEN(in_prefix); i++)
			if (has(prefix, in_prefix[i]))
				strv_take(parts, path_join(prefix, in_prefix[i]));
	} else {
		strv_push(parts, path);
		if (has(folder, "node_modules"))
			strv_take(parts, path_join(folder, "node_modules"));
	}
}

static bool is_shown_by(const struct policy_mounts *mounts, const char *path)
{
	for (size_t i = 0; i < mounts->n; i++)
		if (strcmp(mounts->v[i].source, mounts->v[i].inside) == 0 &&
		    path_below(path, mounts->v[i].inside))
			return true;
	return false;
}

static bool is_shown(const struct session *s, const char *path)
{
	const struct policy_files *files = &s->resolved->files;

	return script_is_in_system(path) || path_below(path, "/etc/alternatives") ||
	       path_below(path, session_project(s)) || is_shown_by(&files->read, path) ||
	       is_shown_by(&files->cache, path) || is_shown_by(&files->write, path);
}

/*
 * Appends what is needed to reach `path` and run it, and returns its real path. An agent could have
 * made a link or a script in the workspace, so nothing is brought in on the word of one: NULL.
 */
static char *add_program(const struct session *s, const char *path, bool with_links,
			 struct strv *parts)
{
	AUTO_STRV struct strv links = { 0 };
	AUTO_FREE char *real = NULL;

	if (session_may_write(s, path) || host_resolve(path, HOST_MUST_EXIST, &real, &links) < 0)
		return NULL;
	for (size_t i = 0; with_links && i < links.n; i++)
		if (script_is_program(links.v[i]) && !is_shown(s, links.v[i]))
			add_package(links.v[i], parts);
		else
			strv_push(parts, links.v[i]);
	add_package(real, parts);
	return take_ptr(real);
}

/* With "#!/usr/bin/env node", PATH inside must lead to the same node as it does here. */
static void add_interpreter(struct session *s, const char *script, struct strv *parts)
{
	AUTO_FREE char *name = script_interpreter(script);
	AUTO_FREE char *on_path = NULL, *found = NULL, *real = NULL, *folder = NULL, *path = NULL;

	if (name && *name == '/')
		free(add_program(s, name, true, parts));
	if (!name || strchr(name, '/') || !(on_path = program_on_path(name, session_project(s))))
		return;
	found = behind_shim(on_path, session_project(s));
	real = add_program(s, found, true, parts);
	if (!real || strcmp(found, on_path) == 0)
		return;
	folder = parent_of(found);
	path = xasprintf("%s:%s", folder, getenv("PATH"));
	session_set_variable(s, "PATH", path);
}

/* In a Python environment with a long path, a script's first line names only the shell. */
static void add_environments_python(const struct session *s, const char *script, struct strv *parts)
{
	AUTO_FREE char *folder = parent_of(script), *python = path_join(folder, "python");

	if (has(folder, "../pyvenv.cfg"))
		free(add_program(s, python, true, parts));
}

char *program_bring_in(struct session *s, const char *path)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_FREE char *real = add_program(s, path, false, &parts);
	const char *last = NULL;

	if (!real)
		return xstrdup(path);
	add_interpreter(s, real, &parts);
	add_environments_python(s, real, &parts);
	strv_sort_unique(&parts);
	for (size_t i = 0; i < parts.n; i++) {
		if (is_shown(s, parts.v[i]) || (last && path_below(parts.v[i], last)))
			continue;
		last = parts.v[i];
		session_mount(s, "read", "", last, last);
	}
	/* Some programs go by the name that they are called by. */
	return xstrdup(is_shown(s, path) && is_shown(s, real) ? path : real);
}
