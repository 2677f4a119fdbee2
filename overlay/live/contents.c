/* The rules that go by what a file holds, and not by its path. */
#include <string.h>

#include "base/alloc.h"
#include "base/host_paths.h"
#include "base/path.h"
#include "base/text.h"
#include "overlay/git/config.h"
#include "overlay/git/index_file.h"
#include "overlay/git/locate.h"
#include "overlay/git/programs.h"
#include "overlay/live/rules.h"

/* What git init, clone, worktree and submodule write. */
static const char *const harmless_settings[] = {
	"core.repositoryformatversion",
	"core.filemode",
	"core.bare",
	"core.logallrefupdates",
	"core.ignorecase",
	"core.symlinks",
	"core.autocrlf",
	"core.sparsecheckout*",
	"extensions.objectformat",
	"extensions.refstorage",
	"extensions.worktreeconfig",
	"remote.*.url",
	"remote.*.fetch",
	"remote.*.tagopt",
	"branch.*.remote",
	"branch.*.merge",
	"submodule.active",
	"submodule.*.url",
	"submodule.*.active",
	"user.name",
	"user.email",
	NULL,
};

static char *host_folder(const struct rules *rules, const char *path)
{
	AUTO_FREE char *folder = path_folder(path);

	return xasprintf("%s/%s", rules->layer->source, folder);
}

/*
 * Whether `target`, seen from the folder of the file at `path`, is a real path in the workspace or
 * its repository, where all is judged. A symlink on the way could be turned elsewhere later.
 */
static bool leads_within(const struct rules *rules, const char *path, const char *target,
			 bool to_git)
{
	AUTO_FREE char *folder = host_folder(rules, path);
	AUTO_FREE char *whole = *target == '/' ? xstrdup(target) : path_join(folder, target);
	AUTO_STRV struct strv links = { 0 };
	AUTO_FREE char *real = NULL;
	const char *after_parents = target;

	while (text_after(after_parents, "../"))
		after_parents += strlen("../");
	if (strstr(after_parents, "/..") ||
	    host_resolve(whole, HOST_MAY_BE_MISSING, &real, &links) < 0 || links.n)
		return false;
	for (const struct layer *l = rules->layers->v; l < rules->layers->v + rules->layers->n;
	     l++) {
		const char *rest = path_below(real, l->source);

		if (rest && (!to_git || l->repository || path_below(rest, ".git")))
			return true;
	}
	return false;
}

static bool tolerate_settings(const struct rules *rules, const char *path, const char *text)
{
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };

	git_settings_parse(&settings, text);
	for (const struct git_setting *s = settings.v; s && s < settings.v + settings.n; s++)
		if (!text_glob_any(harmless_settings, s->key) &&
		    (strcmp(s->key, "core.worktree") != 0 ||
		     !leads_within(rules, path, s->value, false)))
			return false;
	return true;
}

static bool tolerate_pointer(const struct rules *rules, const char *path, const char *text)
{
	AUTO_FREE char *line = xstrndup(text, strcspn(text, "\n"));
	const char *target = text_after(line, "gitdir: ");

	if (text[strlen(line)] && text[strlen(line) + 1])
		return false;
	if (strcasecmp(basename(path), ".git") == 0)
		return !*text || (target && leads_within(rules, path, target, true));
	return text_glob_any(GLOBS("worktrees/*/*", "*/worktrees/*/*"), path) &&
	       (!*text || strcmp(line, "../..") == 0);
}

static bool tolerate_index(const struct rules *rules, const char *path, const struct buf *index)
{
	AUTO_FREE char *folder = host_folder(rules, path);
	AUTO_GIT_SETTINGS struct git_settings settings = { 0 };
	AUTO_GIT_PLACE struct git_place place = { 0 };

	git_settings_read_repository(
		&settings, git_place_of(&place, folder) ? place.common_dir : folder, folder);
	return !index->len || git_index_paths_are_safe(index, git_settings_id_size(&settings));
}

/* Git runs git-merge-STRATEGY, which with a slash in it is a path in the work tree. */
static bool tolerate_options(const char *text)
{
	AUTO_GIT_SETTINGS struct git_settings options = { 0 };

	git_settings_parse(&options, text);
	return !strchr(git_settings_get(&options, "options.strategy") ?: "", '/') &&
	       !strcasestr(text, "[include");
}

static bool tolerate_rebase(const char *path, const char *text)
{
	if (strcasecmp(basename(path), "opts") == 0)
		return tolerate_options(text);
	if (strcasecmp(basename(path), "strategy") == 0)
		return !strchr(text, '/');
	for (const char *line = text; *(line += strspn(line, " \t\r\n"));
	     line = strchrnul(line, '\n'))
		if (*line == 'x' || text_after(line, "exec"))
			return false;
	return true;
}

bool rules_tolerate(const struct rules *rules, enum rule rule, const char *path,
		    const struct buf *text)
{
	if (rule == RULE_INDEX)
		return tolerate_index(rules, path, text);
	if (strlen(buf_str(text)) != text->len)
		return false;
	if (rule == RULE_SETTINGS)
		return tolerate_settings(rules, path, buf_str(text));
	if (rule == RULE_POINTER)
		return tolerate_pointer(rules, path, buf_str(text));
	if (rule == RULE_REBASE)
		return tolerate_rebase(path, buf_str(text));
	return rule == RULE_SEARCH_PATH && !strstr(buf_str(text), "import");
}

static bool has_setting(const struct git_settings *settings, const struct git_setting *wanted)
{
	for (size_t i = 0; i < settings->n; i++)
		if (!strcmp(settings->v[i].key, wanted->key) &&
		    !strcmp(settings->v[i].value, wanted->value))
			return true;
	return false;
}

static bool leads_to_program(const struct git_setting *s)
{
	return git_setting_names_program(s->key) ||
	       text_glob_any(GLOBS("include*.path", "core.worktree", "protocol.*allow",
				   "*.mergeoptions", "pull.twohead", "pull.octopus", "*.insteadof",
				   "*.pushinsteadof", "remote.*.vcs", "alias.*", "hook.*",
				   "core.*hook"),
			     s->key);
}

bool rules_settings_gained_program(const struct buf *before, const struct buf *after)
{
	AUTO_GIT_SETTINGS struct git_settings old = { 0 }, new = { 0 };

	git_settings_parse(&old, buf_str(before));
	git_settings_parse(&new, buf_str(after));
	for (size_t i = 0; i < new.n; i++)
		if (leads_to_program(&new.v[i]) && !has_setting(&old, &new.v[i]))
			return true;
	return strlen(buf_str(after)) != after->len;
}

void rules_settings_drop_gained(const struct buf *before, const struct buf *after, struct buf *out)
{
	AUTO_GIT_SETTINGS struct git_settings old = { 0 }, new = { 0 };
	size_t done = 0;

	git_settings_parse(&old, buf_str(before));
	git_settings_parse(&new, buf_str(after));
	for (const struct git_setting *s = new.v; s &&s < new.v + new.n; s++) {
		if (!leads_to_program(s) || has_setting(&old, s))
			continue;
		buf_add(out, after->data + done, s->from - done);
		done = s->to;
	}
	buf_add_str(out, buf_str(after) + done);
}

void rules_settings_list_gained(const struct buf *before, const struct buf *after, struct buf *out)
{
	AUTO_GIT_SETTINGS struct git_settings old = { 0 }, new = { 0 };

	git_settings_parse(&old, buf_str(before));
	git_settings_parse(&new, buf_str(after));
	for (const struct git_setting *s = new.v; s &&s < new.v + new.n; s++)
		if (leads_to_program(s) && !has_setting(&old, s))
			git_setting_write(out, s->key, s->value);
}
