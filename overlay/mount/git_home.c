/*
 * The user's git settings for the empty home folder inside. The repository's own settings choose
 * nothing here, since an earlier agent may have written them.
 */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/git/carry.h"
#include "overlay/git/conditions.h"
#include "overlay/git/config.h"
#include "overlay/mount/mask.h"

#define FOLDER ".config/git"
#define LIST_MAX (1 << 20)

static bool is_hidden(const struct root *root, const char *path)
{
	AUTO_FREE char *real = root->request.policy->files.hide.n ? realpath(path, NULL) : NULL;

	return real && mask_is_hidden(root, real);
}

static void add_file(struct git_setup *setup, const char *name, struct buf *bytes)
{
	if (!bytes->len)
		return;
	ARRAY_PUSH(setup->in_home, setup->n_in_home,
		   (struct git_file){ path_join(FOLDER, name), .bytes = *bytes });
	*bytes = (struct buf){ 0 };
}

/* An agent could have turned a file in a folder that it writes into a link to a secret. */
static void carry_list(struct root *root, const char *named, const char *name)
{
	AUTO_FREE char *path = named ? git_expand_path(named, "/dev/null") : git_user_file(name);
	AUTO_STRV struct strv links = { 0 };
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *real = NULL;

	if (path && access(path, F_OK) == 0 &&
	    host_resolve(path, HOST_MUST_EXIST, &real, &links) == 0 &&
	    !mask_is_hidden(root, real) &&
	    mask_check_links(root, &(struct mount){ .source = real, .access = ACCESS_READ }, path,
			     &links, NULL) == 0 &&
	    git_read_file(real, LIST_MAX, &text) == 0)
		add_file(&root->git, name, &text);
}

/* Whether the sandbox has git-lfs, in its root or in a folder on PATH that the policy shows. */
static bool has_lfs(const struct root *root)
{
	const struct mount *top = plan_find(root, "/");
	AUTO_FREE char *folders = xasprintf("/usr/bin:/usr/local/bin:%s", getenv("PATH") ?: "");

	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		const bool system = path_below(folder, "/usr");
		AUTO_FREE char *path = xasprintf("%s%s/git-lfs", system ? top->source : "", folder);
		const struct mount *m = system ? top : plan_showing(root, path);

		if (m && (system || m->access != ACCESS_SYSTEM) && access(path, X_OK) == 0)
			return true;
	}
	return false;
}

static bool uses_filter(const struct buf *attributes, const char *name, size_t len)
{
	for (const char *at = buf_str(attributes); (at = strstr(at, "filter="));) {
		at += strlen("filter=");
		if (strncmp(at, name, len) == 0 && strchr(" \t\r\n", at[len]))
			return true;
	}
	return false;
}

/* LFS keeps a folder in the repository, which tells of attributes deeper in the tree. */
static bool needs_filter(const struct git_place *place, const char *name, size_t len)
{
	AUTO_FREE char *top = path_join(place->work_tree, ".gitattributes");
	AUTO_FREE char *own = path_join(place->common_dir, "info/attributes");
	AUTO_FREE char *store = xasprintf("%s/%.*s/objects", place->common_dir, (int)len, name);
	AUTO_BUF struct buf text = { 0 };

	(void)!git_read_file(top, LIST_MAX, &text);
	(void)!git_read_file(own, LIST_MAX, &text);
	return uses_filter(&text, name, len) || access(store, F_OK) == 0;
}

static void carry_filters(struct root *root, const struct git_place *place,
			  const struct git_settings *settings, struct buf *config)
{
	AUTO_STRV struct strv seen = { 0 };

	for (size_t i = 0; i < settings->n; i++) {
		const char *key = settings->v[i].key, *name = text_after(key, "filter.");
		AUTO_FREE char *filter = NULL;
		bool lfs;

		if (!text_glob("filter.*.clean", key) && !text_glob("filter.*.process", key))
			continue;
		filter = xstrndup(name, (size_t)(strrchr(name, '.') - name));
		if (strv_contains(&seen, filter))
			continue;
		strv_push(&seen, filter);
		lfs = !strcmp(filter, "lfs") && text_glob("*git*lfs *", settings->v[i].value);
		if (lfs && config && has_lfs(root))
			buf_add_str(config, git_carry_lfs_filter);
		else if (place->git_dir && plan_showing(root, place->common_dir) &&
			 needs_filter(place, filter, strlen(filter)))
			strv_take(
				&root->git.warnings,
				xasprintf("git's filter %s does not run inside, so its files would "
					  "be committed as they are; %s",
					  filter,
					  lfs && config ?
						  "install git-lfs, or --read its folder" :
						  "set it in the repository's own settings"));
	}
}

void git_setup_plan_home(struct root *root, struct git_place *place)
{
	AUTO_GIT_SETTINGS struct git_settings settings = { git_condition_holds, place, .n = 0 };
	const struct mount *home = plan_find(root, root->home);
	/* A replay has no such settings, and must do what the recorded run did. */
	bool carries =
		home && home->method == METHOD_TMPFS && !root->request.policy->records_or_replays;
	AUTO_BUF struct buf config = { 0 };

	if (home && home->source)
		return; /* the user's own is there */
	git_settings_read_user(&settings);
	for (size_t i = 0; i < settings.files.n; i++)
		carries &= !is_hidden(root, settings.files.v[i]);
	carry_filters(root, place, &settings, carries ? &config : NULL);
	if (!carries)
		return;
	git_carry_settings(&settings, &config);
	add_file(&root->git, "config", &config);
	carry_list(root, git_settings_get(&settings, "core.excludesfile"), "ignore");
	carry_list(root, git_settings_get(&settings, "core.attributesfile"), "attributes");
}

int git_setup_write_home(const struct root *root, int dir)
{
	const struct git_setup *setup = &root->git;
	int r = 0;

	if (setup->n_in_home &&
	    (mkdirat(dir, ".config", 0755) < 0 || mkdirat(dir, FOLDER, 0755) < 0))
		return -errno;
	for (size_t i = 0; r == 0 && i < setup->n_in_home; i++)
		r = write_new(dir, setup->in_home[i].path, 0644, setup->in_home[i].bytes.data,
			      setup->in_home[i].bytes.len);
	return r;
}
