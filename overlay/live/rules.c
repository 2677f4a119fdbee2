#include "overlay/live/rules.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

static const struct {
	const char *path;
	enum rule rule;
} git_parts[] = {
	{ "config", RULE_SETTINGS },
	{ "config.worktree", RULE_SETTINGS },
	{ "commondir", RULE_POINTER },
	{ "hooks", RULE_HELD },
	{ "info/attributes", RULE_HELD },
	{ "info/grafts", RULE_HELD },
	{ "objects/info/alternates", RULE_HELD },
	{ "objects/info/http-alternates", RULE_HELD },
	{ "refs/replace", RULE_HELD },
	{ "lazygit.yml", RULE_HELD },
	{ "index", RULE_INDEX },
	{ "sequencer/opts", RULE_REBASE },
	{ "rebase-merge/git-rebase-todo", RULE_REBASE },
	{ "rebase-merge/strategy", RULE_REBASE },
};

/* Each ends so that no tool takes it for the real file. */
static const char *const drafts[] = { "*~",    "*.tmp",	 "*.new", "*.bak",  "*.swp",	   "*.swo",
				      "*.swx", "*.swpx", "4913",  "*.lock", "*___jb_*___", NULL };

int rules_open(struct rules *rules, const struct layers *layers, const struct layer *layer,
	       struct error *err)
{
	*rules = (struct rules){ .layers = layers, .layer = layer, .top = layer_open_base(layer) };
	if (rules->top < 0)
		return fail_errno(err, "cannot open %s", layer->source);
	return held_back_open_folder(&rules->held_back, layer->source, &layers->policies,
				     !layer->repository, err);
}

/* The first `len` bytes of `path` are a folder and its slash, here and below. */
static bool has(const struct rules *rules, const char *path, size_t len, const char *name)
{
	AUTO_FREE char *whole = xasprintf("%.*s%s", (int)len, path, name);

	/* Without AT_EACCESS, a folder that the agent has closed would keep us out. */
	return faccessat(rules->top, whole, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0;
}

/* If the first `len` bytes of the path end with these names: the length before them. Else -1. */
static ssize_t folder_before(const char *path, size_t len, const char *names)
{
	const ssize_t at = (ssize_t)len - (ssize_t)strlen(names);

	return at >= 0 && (!at || path[at - 1] == '/') &&
			       strncasecmp(path + at, names, len - (size_t)at) == 0 ?
		       at :
		       -1;
}

/* Git takes any folder for one, and a folder that commondir names needs no HEAD. */
static bool is_git_folder(const struct rules *rules, const char *path, ssize_t length)
{
	const size_t len = (size_t)length;

	return length >= 0 &&
	       ((!len && rules->layer->repository) || folder_before(path, len, ".git/") >= 0 ||
		(has(rules, path, len, "objects") && has(rules, path, len, "refs")) ||
		(has(rules, path, len, "HEAD") && has(rules, path, len, "commondir")));
}

static bool is_in_dot_git(const struct rules *rules, const char *path)
{
	return rules->layer->repository || text_after_nocase(path, ".git/") ||
	       (strstr(path, "/.") && strcasestr(path, "/.git/"));
}

/* git init makes one, to learn whether the filesystem has them. */
static bool is_trial_symlink(const struct rules *rules, const char *path, const char *name)
{
	char target[sizeof("testing")] = "";

	return *name == 't' && strlen(name) == strlen("tXXXXXX") &&
	       readlinkat(rules->top, path, target, sizeof(target)) == sizeof(target) - 1 &&
	       strcmp(target, "testing") == 0;
}

static enum rule find_git_rule(const struct rules *rules, const char *path, mode_t type,
			       bool at_start)
{
	const char *name = basename(path);
	const size_t len = strlen(path), folder = (size_t)(name - path);

	if (strcasecmp(name, ".git") == 0 && !S_ISDIR(type))
		return S_ISREG(type) ? RULE_POINTER : RULE_HELD;
	/* The host's git would write through it. */
	if (S_ISLNK(type) &&
	    (is_in_dot_git(rules, path) || is_git_folder(rules, path, (ssize_t)folder)))
		return is_trial_symlink(rules, path, name) ? RULE_FREE : RULE_HELD;
	if (is_git_folder(rules, path, folder_before(path, folder, "hooks/")))
		return text_ends_with(name, ".sample") ? RULE_FREE : RULE_HELD;
	if (S_ISREG(type) && text_after(name, "sharedindex.") &&
	    is_git_folder(rules, path, (ssize_t)folder))
		return RULE_INDEX;
	for (size_t i = 0; i < ARRAY_LEN(git_parts); i++) {
		if (!is_git_folder(rules, path, folder_before(path, len, git_parts[i].path)))
			continue;
		if (!at_start && S_ISDIR(type) && strcasecmp(name, "hooks") == 0)
			return RULE_FREE;
		return S_ISREG(type) ? git_parts[i].rule : RULE_HELD;
	}
	return RULE_FREE;
}

/* The length of the path up to the end of its first folder of this name, or 0. */
static size_t through_folder(const char *path, const char *name)
{
	const size_t len = strlen(name);

	for (const char *at = path; (at = strstr(at, name)); at++)
		if ((at == path || at[-1] == '/') && at[len] == '/')
			return (size_t)(at - path) + len;
	return 0;
}

/*
 * For a path in ENV/lib/python3.N/site-packages, the length of ENV; or 0. Only ENV's own Python
 * reads that, unless ENV is ~/.local. Some tools write pyvenv.cfg last, so it cannot be asked for.
 */
static size_t python_environment(const char *path)
{
	AUTO_FREE char *folder = xstrndup(path, through_folder(path, "site-packages"));

	if (!text_glob_any(GLOBS("*/lib/py*/site-packages", "*/lib64/py*/site-packages"), folder))
		return 0;
	for (int i = 0; i < 3; i++)
		*strrchr(folder, '/') = '\0';
	return strcmp(basename(folder), ".local") == 0 ? 0 : strlen(folder);
}

/*
 * Packages ship their authors' settings, which no tool reads there. And whoever runs a project's
 * own Python runs what the agent has installed, with or without a .pth file.
 */
bool rules_is_in_package(const char *path)
{
	const size_t python = through_folder(path, "site-packages");

	return through_folder(path, "node_modules") ||
	       (python && (strchr(path + python + 1, '/') || python_environment(path)));
}

char *rules_environment_of(const struct rules *rules, const char *path)
{
	const size_t folder = (size_t)(basename(path) - path);
	const ssize_t bin = folder_before(path, folder, "bin/");
	size_t len = through_folder(path, "node_modules");

	if (text_glob_any(
		    GLOBS("*/__pycache__/*.pyc", "*node_modules/.cache/*", "*node_modules/.vite*"),
		    path))
		return NULL;
	len = len ?: python_environment(path) ?: through_folder(path, "site-packages");
	if (!len && bin > 0 &&
	    (has(rules, path, (size_t)bin, "pyvenv.cfg") ||
	     has(rules, path, (size_t)bin, "conda-meta")))
		len = (size_t)bin - 1;
	if (!len && folder && strcmp(basename(path), "pyvenv.cfg") == 0)
		len = folder - 1;
	return len ? xstrndup(path, len) : NULL;
}

bool rules_is_object(const char *path)
{
	return fnmatch("*objects/[0-9a-f][0-9a-f]/[0-9a-f]*[0-9a-f]", path, 0) == 0 ||
	       text_glob_any(GLOBS("*objects/pack/pack-*.pack", "*objects/pack/pack-*.idx"), path);
}

bool rules_is_draft(const char *path, mode_t type)
{
	return S_ISREG(type) && text_glob_any(drafts, basename(path));
}

bool rules_is_copy_of_hidden(const struct rules *rules, const char *path, mode_t type)
{
	const struct strv *hidden = &rules->layer->hidden;
	const char *name = basename(path);
	const size_t folder = (size_t)(name - path);

	for (size_t i = 0; S_ISREG(type) && i < hidden->n; i++) {
		const char *own = basename(hidden->v[i]), *rest;

		if (own != hidden->v[i] + folder || strncmp(hidden->v[i], path, folder) != 0)
			continue;
		rest = text_after(name, own) ?:
					       text_after(name + (*name == '.' || *name == '#'), own);
		if (rest && text_glob_any(GLOBS("~", "#", ".swp", ".swo", ".*tmp", ".new", ".bak",
						"___jb_*"),
					  rest))
			return true;
	}
	return false;
}

enum rule live_rules_find(const struct rules *rules, const char *path, mode_t type, bool at_start)
{
	const struct held_names *names = &rules->held_back.names;
	enum rule rule;

	if (strv_contains(&rules->layer->mounts, path))
		return RULE_COVERED;
	if (strv_contains(&rules->layer->hidden, path))
		return RULE_HIDDEN;
	if ((rule = find_git_rule(rules, path, type, at_start)) != RULE_FREE)
		return rule;
	if (held_back_referred_to(&rules->held_back, path, S_ISLNK(type)))
		return RULE_HELD;
	if ((!S_ISLNK(type) && !held_names_may_end_in(names, basename(path))) ||
	    is_in_dot_git(rules, path) || rules_is_in_package(path) ||
	    !held_names_reason(names, path, S_ISLNK(type)))
		return RULE_FREE;
	if (rules_is_draft(path, type))
		return RULE_DRAFT;
	return S_ISREG(type) && text_ends_with(path, ".pth") ? RULE_SEARCH_PATH : RULE_HELD;
}

const char *const *rules_git_parts(const char *name)
{
	static const char *paths[ARRAY_LEN(git_parts) + 1];

	if (strcasecmp(name, "HEAD") != 0 && strcasecmp(name, "objects") != 0 &&
	    strcasecmp(name, "refs") != 0 && strcasecmp(name, "commondir") != 0)
		return NULL;
	for (size_t i = 0; i < ARRAY_LEN(git_parts); i++)
		paths[i] = git_parts[i].path;
	return paths;
}
