#include "policy/parse/named.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/install.h"
#include "policy/parse/suggest.h"

#define SUFFIX ".ini"

static int list_folders(const struct policy *p, struct strv *out, struct error *err)
{
	const char *config = getenv("XDG_CONFIG_HOME");
	AUTO_FREE char *user_dir = NULL;
	char *shipped;
	int r = install_path(INSTALL_SHARE "policies", &shipped, err);

	if (r < 0)
		return r;
	if (config && *config == '/')
		user_dir = xasprintf("%s/agentrun", config);
	else if (p->home)
		user_dir = xasprintf("%s/.config/agentrun", p->home);
	if (user_dir) {
		strv_take(out, xasprintf("%s/policies", user_dir));
		strv_push(out, user_dir);
	}
	strv_take(out, shipped);
	return 0;
}

static void list_names(const char *folder, struct strv *out)
{
	DIR *dir = opendir(folder);

	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		const char *dot = strrchr(entry->d_name, '.');

		if (dot && strcmp(dot, SUFFIX) == 0)
			strv_take(out, xstrndup(entry->d_name, (size_t)(dot - entry->d_name)));
	}
	closedir(dir);
}

static int not_found(const struct strv *folders, const char *name, struct error *err)
{
	struct suggestion nearest = { .word = name };
	AUTO_STRV struct strv names = { 0 };

	for (size_t i = 0; i < folders->n; i++)
		list_names(folders->v[i], &names);
	for (size_t i = 0; i < names.n; i++)
		suggest_offer(&nearest, names.v[i]);
	if (nearest.best && nearest.distance <= 2)
		return fail(err, ENOENT, "no policy named \"%.80s\"; did you mean \"%s\"?", name,
			    nearest.best);
	return fail(err, ENOENT, "no policy named \"%.80s\"; for a file here, write ./%.80s", name,
		    name);
}

int named_find(const struct policy *p, const char *name, struct strv *paths, struct error *err)
{
	AUTO_STRV struct strv folders = { 0 };
	size_t before = paths->n;
	int r;

	if (!*name)
		return fail(err, EINVAL, "the policy's name is empty");
	r = list_folders(p, &folders, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < folders.n; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s" SUFFIX, folders.v[i], name);
		struct stat st;

		/* lstat(), so that a dangling link is an error and not a reason to use another. */
		if (lstat(path, &st) == 0)
			strv_take(paths, take_ptr(path));
	}
	return paths->n > before ? 0 : not_found(&folders, name, err);
}
