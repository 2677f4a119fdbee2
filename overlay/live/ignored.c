#include "overlay/live/ignored.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/git/config.h"
#include "overlay/git/index_file.h"
#include "overlay/git/locate.h"

#define RULES_MAX (1 << 20)
#define INDEX_MAX (1 << 30)

static char *path_in(const char *folder, const char *name)
{
	return *folder ? path_join(folder, name) : xstrdup(name);
}

static void add_rules(struct ignored *folder, const char *folder_path, const char *name)
{
	const struct inventory_request *request = folder->request;
	AUTO_FREE char *path = path_in(folder_path, name);
	const struct item *before = inventory_find(request->previous, path);
	AUTO_CONTENT struct content content = CONTENT_INIT;
	AUTO_BUF struct buf text = { 0 };
	struct stat st;
	int r = -ENOENT;

	if (request->during_run && before && S_ISREG(before->mode)) {
		r = content_open(&content, request->previous, before);
	} else if (!request->during_run &&
		   fstatat(request->top, path, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		   S_ISREG(st.st_mode)) {
		const struct item now = item_of(&st);

		folder->changed |= !before || !item_is_untouched(before, &now);
		r = content_open_host(&content, request->top, path);
	}
	if (r == 0 && content_read(&content, RULES_MAX, &text) == 0)
		git_ignore_add(&folder->rules, buf_str(&text));
}

static void add_user_rules(struct git_ignore *rules)
{
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *path = NULL;
	const char *named;

	git_settings_read_user(&settings);
	named = git_settings_get(&settings, "core.excludesfile");
	path = named ? git_expand_path(named, "/dev/null") : git_user_file("ignore");
	if (path && git_read_file(path, RULES_MAX, &text) == 0)
		git_ignore_add(rules, buf_str(&text));
}

static bool has_entry(const struct inventory_request *request, const char *folder,
		      const struct strv *names, const char *name)
{
	AUTO_FREE char *path = request->during_run ? path_in(folder, name) : NULL;

	return path ? inventory_find(request->previous, path) != NULL :
		      strv_sorted_contains(names, name);
}

void ignored_enter(struct ignored *folder, struct ignored *above,
		   const struct inventory_request *request, const char *path,
		   const struct strv *names)
{
	*folder = (struct ignored){
		.request = request,
		.rules.base = *path ? strlen(path) + 1 : 0,
		.in_git = above ? above->in_git || strcmp(basename(path), ".git") == 0 :
				  request->layer->repository,
	};
	if (folder->in_git)
		return;
	if (above && !has_entry(request, path, names, ".git")) {
		folder->rules.above = &above->rules;
		folder->repository = above->repository;
		folder->all = above->all || git_ignore_matches(&above->rules, path, true);
		folder->changed = above->changed;
	} else {
		folder->repository = folder;
		add_user_rules(&folder->rules);
		add_rules(folder, path, ".git/info/exclude");
	}
	if (has_entry(request, path, names, ".gitignore"))
		add_rules(folder, path, ".gitignore");
}

void ignored_leave(struct ignored *folder)
{
	git_ignore_free(&folder->rules);
	strv_free(&folder->tracked);
}

/* A split index has most of its paths in a second file. */
static void read_indexes(const struct git_place *place, const char *prefix, struct strv *tracked)
{
	AUTO_CLOSE int dir = kernel_open(AT_FDCWD, place->git_dir, O_PATH | O_DIRECTORY, 0);
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };
	AUTO_STRV struct strv names = { 0 };

	git_settings_read_repository(&settings, place->common_dir, place->git_dir);
	(void)!tree_list(dir, &names);
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *path = path_join(place->git_dir, names.v[i]);
		AUTO_BUF struct buf index = { 0 };

		if ((!strcmp(names.v[i], "index") || text_after(names.v[i], "sharedindex.")) &&
		    git_read_file(path, INDEX_MAX, &index) == 0)
			git_index_list_paths(&index, git_settings_id_size(&settings), prefix,
					     tracked);
	}
	strv_sort_unique(tracked);
}

static void read_tracked(struct ignored *top, const char *path)
{
	AUTO_FREE char *rest = xstrndup(path, top->rules.base - (top->rules.base > 0));
	AUTO_FREE char *folder = path_join(top->request->layer->source, rest);
	AUTO_GIT_PLACE struct git_place place = { 0 };

	top->index_read = true;
	if (git_place_around(&place, folder))
		read_indexes(&place, path_below(folder, place.work_tree), &top->tracked);
}

static bool has_prefix(const struct strv *sorted, const char *prefix)
{
	size_t low = 0;

	for (size_t high = sorted->n; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (strcmp(sorted->v[middle], prefix) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < sorted->n && text_after(sorted->v[low], prefix);
}

static bool is_tracked(struct ignored *top, const char *path)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	AUTO_FREE char *beneath = xasprintf("%s/", path + top->rules.base);

	pthread_mutex_lock(&lock);
	if (!top->index_read)
		read_tracked(top, path);
	pthread_mutex_unlock(&lock);
	return strv_sorted_contains(&top->tracked, path + top->rules.base) ||
	       has_prefix(&top->tracked, beneath);
}

bool ignored_has(struct ignored *folder, const char *path, bool is_folder)
{
	const bool during_run = folder->request->during_run;
	const char *name = basename(path);

	/* A lock that came back would stop git. */
	if (folder->in_git)
		return !during_run && !is_folder && text_ends_with(name, ".lock");
	if (strcmp(name, ".git") == 0 || (!during_run && strcmp(name, ".gitignore") == 0))
		return false;
	return (folder->all || git_ignore_matches(&folder->rules, path, is_folder)) &&
	       (during_run || !is_tracked(folder->repository, path));
}
