/* When a command is missing inside, works out the --read flags that would bring it in. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/script.h"
#include "base/text.h"
#include "overlay/mount/mask.h"
#include "overlay/mount/plan.h"

#define HOPS_MAX 16
#define STORE_HASH_LEN 32

/* `path` from `base`, without "." and "..". A mount's path inside is taken as text too. */
static char *absolute(const char *base, const char *path)
{
	AUTO_FREE char *whole = path_join(path[0] == '/' ? "/" : base, path);
	AUTO_FREE char *clean = path_clean(whole);

	return xstrdup(*clean ? clean : "/");
}

static char *find_program(const char *cwd, const char *command, const char *search_path)
{
	AUTO_FREE char *folders = xstrdup(search_path ? search_path : "");
	AUTO_FREE char *given = cwd && strchr(command, '/') ? absolute(cwd, command) : NULL;
	char *rest = folders, *folder;

	if (strchr(command, '/'))
		return given && script_is_program(given) ? take_ptr(given) : NULL;
	while ((folder = strsep(&rest, ":"))) {
		AUTO_FREE char *path = path_join(folder, command);

		if (folder[0] == '/' && script_is_program(path))
			return absolute("/", path);
	}
	return NULL;
}

bool plan_shows_as_is(const struct root *root, const char *path)
{
	AUTO_FREE char *place = home_resolve(root, path);
	const struct mount *nearest = root->mounts;

	FOR_EACH_MOUNT(m, root)
		if (path_below(place, m->inside))
			nearest = m;
	if (nearest->method != METHOD_LIST)
		return nearest->source && strcmp(nearest->source, nearest->inside) == 0;
	return script_is_in_system(path) || system_files_show(&root->system, path);
}

static char *folder_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return xasprintf("%.*s", slash == path ? 1 : (int)(slash - path), path);
}

/* Too much to suggest: it would cover one of the sandbox's own folders, or show personal data. */
static bool is_too_wide(const struct root *root, const char *folder)
{
	AUTO_FREE char *place = home_resolve(root, folder);
	const char *in_home = path_below(place, root->home);

	FOR_EACH_MOUNT(m, root)
		if (m->access <= ACCESS_SYSTEM && path_below(m->inside, place))
			return true;
	return in_home && strcmp(in_home, ".local") == 0;
}

/* In Nix and Guix, a program in /NAME/store needs many others there. */
static char *store_of(const char *path)
{
	const char *slash = strchr(path + 1, '/');

	return slash && text_after(slash, "/store/") &&
			       strcspn(slash + strlen("/store/"), "-/") == STORE_HASH_LEN ?
		       xstrndup(path, (size_t)(slash - path) + strlen("/store")) :
		       NULL;
}

/* A program in PREFIX/bin usually needs PREFIX/lib, and one in PREFIX/shims all of PREFIX. */
static char *what_to_read(const struct root *root, const char *path)
{
	AUTO_FREE char *folder = folder_of(path), *prefix = folder_of(folder);
	AUTO_FREE char *lib = path_join(prefix, "lib"), *store = store_of(path);

	if (store)
		return take_ptr(store);
	if (((text_ends_with(folder, "/bin") && access(lib, F_OK) == 0) ||
	     text_ends_with(folder, "/shims")) &&
	    !is_too_wide(root, prefix))
		return take_ptr(prefix);
	return is_too_wide(root, folder) ? xstrdup(path) : take_ptr(folder);
}

static void need(const struct root *root, const char *path, struct strv *reads)
{
	AUTO_FREE char *wanted = NULL;

	if (plan_shows_as_is(root, path) || mask_is_hidden(root, path))
		return;
	for (size_t i = 0; i < reads->n; i++)
		if (path_below(path, reads->v[i]))
			return;
	wanted = what_to_read(root, path);
	strv_push(reads, wanted);
}

/* The path itself, each symlink that it leads through, and the file at the end. */
static void need_program(const struct root *root, const char *program, struct strv *reads)
{
	AUTO_FREE char *path = xstrdup(program), *real = realpath(program, NULL);
	char target[PATH_MAX];

	for (int hop = 0; hop < HOPS_MAX; hop++) {
		AUTO_FREE char *folder = folder_of(path);
		ssize_t len = readlink(path, target, sizeof(target) - 1);

		need(root, path, reads);
		if (len < 0)
			break;
		target[len] = '\0';
		free(path);
		path = absolute(folder, target);
	}
	if (real)
		need(root, real, reads);
}

char *root_explain_missing(const struct root *root, const char *command, const char *search_path)
{
	const char *cwd = root->request.policy->cwd;
	AUTO_FREE char *program = find_program(cwd, command, search_path), *interpreter = NULL;
	AUTO_FREE char *named = NULL;
	AUTO_STRV struct strv reads = { 0 };
	char *flags = NULL;

	/* The host's programs would not find their libraries in an image. */
	if (!program || root->image)
		return NULL;
	need_program(root, program, &reads);
	named = script_interpreter(program);
	interpreter = named ? find_program(cwd, named, search_path) : NULL;
	if (interpreter)
		need_program(root, interpreter, &reads);

	for (size_t i = 0; i < reads.n; i++) {
		AUTO_FREE char *before = flags, *quoted = text_shell_quote(reads.v[i]);

		flags = xasprintf("%s%s--read %s", before ? before : "", before ? " " : "", quoted);
	}
	return flags;
}
