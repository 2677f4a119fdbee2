#include "cli/pair/session.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/host_paths.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "cli/pair/user.h"
#include "cli/policy_options.h"
#include "evidence/project.h"
#include "policy/parse/syntax.h"

#define STRICTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

void session_add(struct session *s, const char *section, const char *key, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO_FREE char *value = xvasprintf(format, args);
	va_end(args);
	buf_printf(&s->policy, "[%s]\n%s = %s\n", section, key, value);
}

void session_mount(struct session *s, const char *key, const char *prefix, const char *source,
		   const char *inside)
{
	AUTO_FREE char *from = syntax_quote(source), *to = syntax_quote(inside);

	session_add(s, "files", key, "%s%s -> %s", prefix, from, to);
}

void session_set_variable(struct session *s, const char *name, const char *value)
{
	AUTO_FREE char *entry = xasprintf("%s=%s", name, value), *quoted = syntax_quote(entry);

	session_add(s, "env", "set", "%s", quoted);
}

int session_policy_file(const struct session *s, char **path, struct error *err)
{
	int fd = memory_file("policy", buf_str(&s->policy), s->policy.len);

	if (fd < 0 || fcntl(fd, F_SETFD, 0) < 0)
		return fail_errno(err, "cannot keep the policy in memory");
	*path = xstrdup(FD_PATH(fd));
	return fd;
}

int session_resolve(struct session *s, struct error *err)
{
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd = session_policy_file(s, &path, err);

	if (fd < 0)
		return fd;
	policy_free(s->resolved);
	s->resolved = policy_new(NULL);
	return policy_load(s->resolved, path, err) ?:
		       policy_flags_apply(&policy_flags_given, s->resolved, err);
}

const char *session_project(const struct session *s)
{
	const char *source = s->resolved->files.workspace.source;

	return source && *source == '/' ? source : s->resolved->cwd;
}

bool session_may_write(const struct session *s, const char *path)
{
	AUTO_STRV struct strv places = { 0 };
	char *real;

	if (host_resolve(path, HOST_MAY_BE_MISSING, &real, &places) == 0)
		strv_take(&places, real);
	for (size_t i = 0; i < places.n; i++)
		if (path_below(places.v[i], session_project(s)))
			return true;
	return false;
}

bool session_hides(const struct session *s, const char *path)
{
	const struct policy_hides *hide = &s->resolved->files.hide;

	for (size_t i = 0; i < hide->n; i++)
		if (path_below(path, hide->v[i].path))
			return true;
	return false;
}

bool session_may_copy(const struct session *s, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	return real && !session_hides(s, path) && !session_hides(s, real) &&
	       (!session_may_write(s, path) || path_below(real, session_project(s)));
}

/* No sandbox may see into the state directory, so the folder only takes its name from there. */
int session_open_home(struct session *s, const char *name, struct error *err)
{
	AUTO_FREE char *all = user_path_in("XDG_DATA_HOME", "~/.local/share", "agentrun/projects");
	AUTO_FREE char *project = NULL, *home = NULL;
	struct state state = STATE_INIT;
	int r = state_open(&state, true, err);

	r = r ?: project_folder(&state, session_project(s), false, &project, err);
	state_close(&state);
	if (r != 0)
		return r;
	s->folder = xasprintf("%s/%s/%s", all, basename(project), name);
	home = path_join(s->folder, "home");
	if (path_below(s->folder, session_project(s)))
		return fail(err, EPERM,
			    "the workspace %s would hold the agent's HOME; start in a project's "
			    "folder, or set XDG_DATA_HOME to a folder elsewhere",
			    session_project(s));
	if (make_folders(home) < 0)
		return fail_errno(err, "cannot make %s", home);
	session_mount(s, "write", "create:", home, "~");
	return 0;
}

/* The folder that holds `path`, made if need be. What is in the way of one is taken away. */
static int open_parent(const char *top, const char *path)
{
	AUTO_FREE char *names = xstrdup(path);
	int dir = kernel_open(AT_FDCWD, top, O_PATH | O_DIRECTORY, 0);
	struct stat st;

	for (char *rest = names, *name; dir >= 0 && (name = strsep(&rest, "/")) && rest;) {
		(void)unlinkat(dir, name, 0);
		(void)mkdirat(dir, name, 0700);
		replace_fd(&dir, kernel_open(dir, name, O_PATH | O_DIRECTORY, STRICTLY));
		if (fstat(dir, &st) == 0 && (st.st_mode & S_IRWXU) != S_IRWXU)
			(void)chmod(FD_PATH(dir), (st.st_mode & ALLPERMS) | S_IRWXU);
	}
	return dir;
}

static char *path_in_folder(const char *inside)
{
	return *inside == '~' ? xasprintf("home%s", inside + 1) : xasprintf("settings%s", inside);
}

static bool has_text(const char *path, const char *text)
{
	AUTO_BUF struct buf bytes = { 0 };

	return read_file(AT_FDCWD, path, strlen(text), &bytes) == 0 &&
	       strcmp(buf_str(&bytes), text) == 0;
}

int session_write(struct session *s, const char *inside, const char *text, enum session_write how,
		  struct error *err)
{
	AUTO_FREE char *path = path_in_folder(inside), *whole = path_join(s->folder, path);
	AUTO_FREE char *draft = xasprintf(".agentrun-%d", getpid());
	AUTO_CLOSE int dir = open_parent(s->folder, path);
	const char *name = basename(path);
	struct stat st;

	if (*inside != '~')
		session_mount(s, "read", "", whole, inside);
	if (dir < 0)
		return fail(err, -dir, "cannot write %s: %s", whole, strerror(-dir));
	if (how == SESSION_IF_MISSING ? fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 :
					*inside != '~' && has_text(whole, text))
		return 0;
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode))
		(void)!tree_remove(dir, name, NULL);
	(void)!tree_remove(dir, draft, NULL);
	if (write_new(dir, draft, text_after(text, "#!") ? 0755 : 0644, text, strlen(text)) < 0 ||
	    renameat(dir, draft, dir, name) < 0)
		return fail_errno(err, "cannot write %s", whole);
	return 0;
}

static void remove_file(const struct session *s, const char *inside, bool if_empty)
{
	AUTO_FREE char *path = path_in_folder(inside);
	AUTO_FREE char *parent = path_folder(path);
	AUTO_CLOSE int top = kernel_open(AT_FDCWD, s->folder, O_PATH | O_DIRECTORY, 0);
	AUTO_CLOSE int dir = kernel_open(top, parent, O_PATH | O_DIRECTORY, STRICTLY);
	struct stat st;

	if (dir >= 0 && fstatat(dir, basename(path), &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (!if_empty || st.st_size == 0))
		(void)unlinkat(dir, basename(path), 0);
}

void session_remove(const struct session *s, const char *inside)
{
	remove_file(s, inside, false);
}

void session_remove_mount_point(const struct session *s, const char *inside)
{
	remove_file(s, inside, true);
}

/* In s->folder; NULL if it is not in HOME. */
static char *path_in_home(const char *inside)
{
	const char *rest =
		path_below(inside, "~") ?: path_below(inside, user_variable("HOME") ?: "~");

	return rest && *rest ? path_join("home", rest) : NULL;
}

void session_link(const struct session *s, const char *inside, const char *target)
{
	AUTO_FREE char *path = path_in_home(inside), *aside = NULL;
	AUTO_CLOSE int dir = path ? open_parent(s->folder, path) : -1;
	const char *name = path ? basename(path) : "";
	char old[PATH_MAX] = "";
	struct stat st;

	if (dir < 0)
		return;
	if (readlinkat(dir, name, old, sizeof(old) - 1) < 0) {
		if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_size == 0)
			(void)unlinkat(dir, name, 0);
		if (unlinkat(dir, name, AT_REMOVEDIR) < 0)
			(void)renameat(dir, name, dir, aside = xasprintf("%s.%d", name, getpid()));
	} else if (strcmp(old, target) != 0) {
		(void)unlinkat(dir, name, 0);
	}
	(void)!symlinkat(target, dir, name);
}

static void clear_way(const struct session *s, const struct policy_mount *mount)
{
	AUTO_FREE char *path = path_in_home(mount->inside);
	AUTO_CLOSE int dir = -1;
	struct stat st;

	if (!path || access(mount->source, F_OK) < 0)
		return;
	dir = open_parent(s->folder, path);
	if (fstatat(dir, basename(path), &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(st.st_mode))
		(void)unlinkat(dir, basename(path), 0);
}

void session_clear_mount_points(const struct session *s)
{
	const struct policy_files *files = &s->resolved->files;

	for (size_t i = 0; i < files->read.n; i++)
		clear_way(s, &files->read.v[i]);
	for (size_t i = 0; i < files->cache.n; i++)
		clear_way(s, &files->cache.v[i]);
}

void session_free(struct session *s)
{
	agent_free(&s->agent);
	buf_free(&s->policy);
	policy_free(s->resolved);
	free(s->folder);
	strv_free(&s->command);
	strv_free(&s->left_out);
}
