/* Every include counts, whatever its condition, since a change of branch can make it true. */
#include "overlay/git/programs.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/host_paths.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/git/config.h"
#include "overlay/git/locate.h"

#define WORD_BREAKS " \t\n!\"';&|<>()=`"

static const char *const path_keys[] = { "core.fsmonitor", "init.templatedir", "*tool.*.path",
					 NULL };

static const char *const command_keys[] = {
	"*.clean",	"*.smudge",	"*.process",	 "*.textconv",	  "*.driver",
	"*.external",	"*.helper",	"*.program",	 "*.editor",	  "*.pager",
	"pager.*",	"*.askpass",	"*.fsmonitor",	 "*cmd",	  "*command",
	"*.difffilter", "*.uploadpack", "*.receivepack", "core.gitproxy", "submodule.*.update",
	NULL,
};

static const char *const hook_names[] = {
	"applypatch-msg",
	"pre-applypatch",
	"post-applypatch",
	"pre-commit",
	"pre-merge-commit",
	"prepare-commit-msg",
	"commit-msg",
	"post-commit",
	"pre-rebase",
	"post-checkout",
	"post-merge",
	"pre-push",
	"pre-receive",
	"update",
	"proc-receive",
	"post-receive",
	"post-update",
	"push-to-checkout",
	"pre-auto-gc",
	"post-rewrite",
	"sendemail-validate",
	"post-index-change",
	"reference-transaction",
	NULL,
};

struct search {
	const char *folder;
	struct git_programs *found;
	struct git_settings user;
	struct strv repositories; /* their common folders; the list grows while it is visited */
};

bool git_setting_names_program(const char *key)
{
	return strcmp(key, "core.hookspath") == 0 || text_glob_any(path_keys, key) ||
	       text_glob_any(command_keys, key);
}

static void add(struct search *s, const char *real)
{
	const char *rest = path_below(real, s->folder);

	if (rest && *rest)
		strv_push(&s->found->paths, rest);
}

/* Adds the symlinks on the way to `name`, seen from `from`. Returns where they lead, or NULL. */
static char *add_links(struct search *s, const char *from, const char *name)
{
	AUTO_FREE char *path = git_expand_path(name, from);
	AUTO_STRV struct strv links = { 0 };
	char *real = NULL;
	int r = host_resolve(path, HOST_MAY_BE_MISSING, &real, &links);

	for (size_t i = 0; i < links.n; i++)
		add(s, links.v[i]);
	return r == 0 ? real : NULL;
}

static void add_path(struct search *s, const char *from, const char *name)
{
	AUTO_FREE char *real = add_links(s, from, name);

	if (real)
		add(s, real);
}

/* A folder that holds more than hooks, such as the work tree itself, is not added whole. */
static void add_hooks(struct search *s, const struct git_place *place, const char *from,
		      const char *name)
{
	AUTO_FREE char *real = add_links(s, from, name);
	AUTO_FREE char *usual = path_join(place->common_dir, "hooks");
	AUTO_STRV struct strv names = { 0 };
	AUTO_CLOSE int dir = -1;

	if (!real)
		return;
	if (path_below(s->folder, real) || path_below(from, real)) {
		for (const char *const *hook = hook_names; *hook; hook++)
			add_path(s, real, *hook);
		return;
	}
	if (strcmp(real, usual) != 0)
		add(s, real);
	dir = kernel_open(AT_FDCWD, real, O_PATH | O_DIRECTORY, 0);
	(void)!tree_list(dir, &names);
	for (size_t i = 0; i < names.n; i++)
		if (!text_ends_with(names.v[i], ".sample"))
			add_path(s, real, names.v[i]);
}

/* A word of a command counts if it names a file, or reads as the path of one. */
static void add_command(struct search *s, const char *from, const char *command)
{
	AUTO_FREE char *copy = xstrdup(command);

	for (char *rest = copy, *word; (word = strsep(&rest, WORD_BREAKS));) {
		AUTO_FREE char *path = git_expand_path(word, from);
		struct stat st;

		if (stat(path, &st) == 0 ? !S_ISDIR(st.st_mode) : strchr(word, '/') != NULL)
			add_path(s, from, word);
	}
}

static void add_settings(struct search *s, const struct git_place *place,
			 const struct git_settings *settings)
{
	const char *from = place->work_tree ?: place->git_dir;

	for (size_t i = 0; i < settings->n; i++) {
		const char *key = settings->v[i].key, *value = settings->v[i].value;

		if (!*value || strcmp(value, "true") == 0 || strcmp(value, "false") == 0)
			continue;
		if (strcmp(key, "core.hookspath") == 0)
			add_hooks(s, place, from, value);
		if (text_glob_any(path_keys, key))
			add_path(s, from, value);
		if (text_glob_any(command_keys, key))
			add_command(s, from, value);
	}
}

static void add_files(struct search *s, const struct git_settings *settings)
{
	for (size_t i = 0; i < settings->files.n; i++)
		add_path(s, "/", settings->files.v[i]);
}

static void add_repository(struct search *s, const char *common_dir)
{
	if (!strv_contains(&s->repositories, common_dir))
		strv_push(&s->repositories, common_dir);
}

static void visit_place(struct search *s, const struct git_place *place)
{
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };

	git_settings_read_repository(&settings, place->common_dir, place->git_dir);
	add_files(s, &settings);
	add_settings(s, place, &settings);
	add_settings(s, place, &s->user);
	add_hooks(s, place, place->common_dir, "hooks");
	add_repository(s, place->common_dir);
}

/* Visits the git folders beneath `top`. With `work`, that is any folder, and may hold .gits. */
static void visit_below(struct search *s, const char *top, bool work)
{
	FTS *walk = allocated(fts_open((char *[]){ (char *)top, NULL },
				       FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL));

	for (FTSENT *e; (e = fts_read(walk));) {
		AUTO_GIT_PLACE struct git_place place = { 0 };
		AUTO_FREE char *folder = NULL;

		if (e->fts_info == FTS_DP || e->fts_level == FTS_ROOTLEVEL)
			continue;
		if (work && (!strcmp(e->fts_name, ".git") || !strcmp(e->fts_name, "HEAD")))
			folder = xstrndup(e->fts_path, strlen(e->fts_path) - e->fts_namelen - 1);
		if (folder && *e->fts_name == 'H') {
			if (git_place_of(&place, folder))
				add_repository(s, place.common_dir);
		} else if (folder) {
			(void)fts_set(walk, e, FTS_SKIP);
			if (git_place_at(&place, folder)) {
				visit_place(s, &place);
				strv_push(&s->found->work_trees, folder);
			}
		} else if (!work && e->fts_info == FTS_D && git_place_of(&place, e->fts_path)) {
			(void)fts_set(walk, e, FTS_SKIP);
			visit_place(s, &place);
		}
	}
	(void)fts_close(walk);
}

static void visit_repository(struct search *s, const char *common_dir)
{
	AUTO_FREE char *worktrees = path_join(common_dir, "worktrees");
	AUTO_FREE char *modules = path_join(common_dir, "modules");
	AUTO_GIT_PLACE struct git_place place = { 0 };

	if (git_place_of(&place, common_dir))
		visit_place(s, &place);
	visit_below(s, worktrees, false);
	visit_below(s, modules, false);
}

static void visit_around(struct search *s)
{
	AUTO_FREE char *path = xstrdup(s->folder);

	for (char *end = strchr(path, '\0'); end; end = strrchr(path, '/')) {
		AUTO_GIT_PLACE struct git_place place = { 0 };

		*end = '\0';
		if (git_place_at(&place, *path ? path : "/"))
			visit_place(s, &place);
	}
}

void git_programs_find(struct git_programs *found, const char *folder, bool nested)
{
	struct search s = { .folder = folder, .found = found };
	char *top = (char *)folder;

	git_settings_read_user(&s.user);
	add_files(&s, &s.user);
	/* The folder may become a repository later. */
	add_settings(&s, &(struct git_place){ top, top, top }, &s.user);
	visit_around(&s);
	if (nested)
		visit_below(&s, folder, true);
	for (size_t i = 0; i < s.repositories.n; i++)
		visit_repository(&s, s.repositories.v[i]);
	strv_sort_unique(&found->paths);
	git_settings_free(&s.user);
	strv_free(&s.repositories);
}

void git_programs_free(struct git_programs *found)
{
	strv_free(&found->paths);
	strv_free(&found->work_trees);
}
