/*
 * In a git folder, only what is known to be data passes. Elsewhere there is a list of names, which
 * cannot be complete. Case is ignored, as some filesystems do.
 */
#include "overlay/changes/held_back.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/host_paths.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/git/programs.h"

#define GIT "git hooks or settings"
#define REPLACED "it would disguise a commit"
#define SHALLOW "git would drop the commits before those that it lists"
#define PACKED_REFS_MAX (256 << 20)
#define GIT_DEPTH_MAX 64
#define SETTINGS_DEPTH_MAX 3

const char held_back_for_history[] = "git's objects never change";

/* Paths in a git folder. Here "*" matches "/" too. */
static const char *const git_data[] = {
	"objects",	  "objects/*",	"refs",		 "refs/*",	  "logs",
	"logs/*",	  "reftable",	"reftable/*",	 "packed-refs",	  "HEAD",
	"*_HEAD",	  "index",	"sharedindex.*", "shallow",	  "AUTO_MERGE",
	"MERGE_MODE",	  "MERGE_RR",	"*_MSG",	 "*_EDITMSG",	  "description",
	"info",		  "info/refs",	"info/exclude",	 "branches",	  "hooks",
	"hooks/*.sample", "lfs",	"lfs/objects",	 "lfs/objects/*", "lfs/tmp",
	"rr-cache",	  "rr-cache/*", "worktrees",	 "modules",	  NULL
};
static const char *const git_never[] = {
	"objects/info/*alternates", "config",	 "*/config",	"config.worktree",
	"*/config.worktree",	    "commondir", "*/commondir", NULL
};

/* These entries identify a git folder that is not named .git. */
static const char *const git_parts[] = { "HEAD",      "objects", "refs",      "info", "rebase-*",
					 "sequencer", "modules", "worktrees", NULL };

static bool matches(const char *const *patterns, const char *text, int flags)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, text, flags) == 0)
			return true;
	return false;
}

/* The first `len` bytes of `path` are a folder and its slash. */
static bool host_has(const struct held_back *h, const char *path, size_t len, const char *name)
{
	AUTO_FREE char *whole = xasprintf("%.*s%s", (int)len, path, name);
	AUTO_ENTRY struct node here = ENTRY_INIT;

	return entry_find(&here, h->top, whole, false) == 0;
}

static bool would_have(const struct held_back *h, const char *path, size_t len, const char *name)
{
	AUTO_FREE char *whole = xasprintf("%.*s%s", (int)len, path, name);

	return changes_find(h->changes, whole) || host_has(h, path, len, name);
}

/* Git takes any folder for a repository if it has these and refs, whatever its name. */
static bool would_be_repository(const struct held_back *h, const char *path, size_t len)
{
	return would_have(h, path, len, "HEAD") &&
	       (would_have(h, path, len, "objects") || would_have(h, path, len, "commondir"));
}

static bool is_repository(const struct held_back *h, const char *path, size_t len)
{
	return host_has(h, path, len, "HEAD") && host_has(h, path, len, "objects") &&
	       host_has(h, path, len, "refs");
}

/* `rest` is its path in a git folder. */
static const char *in_git_folder(const struct change *change, const char *rest)
{
	const char *worktree = text_after(rest, "worktrees/");

	if (change->new_mode && !S_ISREG(change->new_mode) && !S_ISDIR(change->new_mode))
		return GIT;
	if (worktree && !strchr(worktree, '/'))
		return S_ISDIR(change->new_mode) ? NULL : GIT;
	if (worktree)
		rest = strchr(worktree, '/') + 1;
	if (S_ISREG(change->old_mode) &&
	    matches(GLOBS("objects/[0-9a-f]?/*", "objects/pack/pack-*", "lfs/objects/*"), rest, 0))
		return held_back_for_history;
	/* Git can do without these, and would believe them about the objects that it has. */
	if (S_ISREG(change->new_mode) &&
	    matches(GLOBS("objects/info/commit-graph*", "objects/pack/multi-pack-index*"), rest,
		    FNM_CASEFOLD))
		return held_back_for_history;
	if (S_ISREG(change->new_mode) && matches(GLOBS("refs/replace/*"), rest, FNM_CASEFOLD))
		return REPLACED;
	if (strcmp(rest, "HEAD") == 0 && !S_ISREG(change->new_mode))
		return GIT;
	/* A branch may have any name. */
	if (matches(GLOBS("refs/*", "logs/*"), rest, 0))
		return NULL;
	return matches(git_data, rest, 0) && !matches(git_never, rest, FNM_CASEFOLD) ? NULL : GIT;
}

/* Whether a part of the path is a repository's settings, or completes one that may have any. */
static bool configures_repository(const struct held_back *h, const struct change *change, size_t at,
				  const char *name)
{
	const char *path = change->path;

	if (strcasecmp(name, "hooks") == 0) {
		if (S_ISDIR(change->new_mode) || text_ends_with(path, ".sample"))
			return false;
	} else if (matches(GLOBS("HEAD", "objects", "refs"), name, FNM_CASEFOLD)) {
		if (path[at + strlen(name)] || S_ISDIR(change->old_mode) ||
		    is_repository(h, path, at))
			return false;
		/* A new one in a .git is harmless, unless an earlier run left it settings. */
		if (change_in_git(change) && !host_has(h, path, at, "config") &&
		    !host_has(h, path, at, "hooks") &&
		    (host_has(h, path, at, "HEAD") || !host_has(h, path, at, "commondir")))
			return false;
	} else if (!matches(GLOBS("config", "config.worktree", "commondir"), name, FNM_CASEFOLD)) {
		return false;
	}
	return would_be_repository(h, path, at);
}

/* Every git folder in the path is checked, so a fake one cannot hide a real one beneath it. */
static const char *reason_by_components(const struct held_back *h, const struct change *change)
{
	AUTO_FREE char *copy = xstrdup(change->path);
	bool in_dot_git = false, in_modules = false, at_modules = false;
	const char *why = NULL;
	size_t depth = 0;

	for (char *rest = copy, *name; !why && (name = strsep(&rest, "/"));) {
		const size_t at = (size_t)(name - copy);

		depth += in_modules;
		if (depth > GIT_DEPTH_MAX || configures_repository(h, change, at, name))
			return GIT;
		if (!rest && S_ISREG(change->new_mode) && strcasecmp(name, "shallow") == 0 &&
		    is_repository(h, change->path, at))
			return SHALLOW;
		if (in_dot_git || (in_modules && would_be_repository(h, change->path, at)) ||
		    (matches(git_parts, name, FNM_CASEFOLD) &&
		     is_repository(h, change->path, at))) {
			at_modules = rest && strcmp(name, "modules") == 0;
			in_modules |= at_modules;
			why = at_modules ? NULL : in_git_folder(change, change->path + at);
		}
		in_dot_git = strcasecmp(name, ".git") == 0;
	}
	if (!why && (in_dot_git || at_modules) &&
	    (!S_ISDIR(change->new_mode) || S_ISREG(change->old_mode)))
		return GIT;
	return why;
}

/* With packed-refs held back, the loose refs that were packed into it must stay. */
static bool packs_replacement(const struct held_back *h, const struct change *change)
{
	for (size_t i = 0; i < h->disguised.n; i++) {
		const char *rest = text_after(change->path, h->disguised.v[i]);

		if (rest && (strcmp(rest, "packed-refs") == 0 ||
			     (!change->new_mode && text_after(rest, "refs/"))))
			return true;
	}
	return false;
}

static bool is_within(const char *path, const char *folder)
{
	size_t len = strlen(folder);

	return strncasecmp(path, folder, len) == 0 && (!path[len] || path[len] == '/');
}

/* A symlink in place of a folder above one of the paths would do as well. */
static bool touches(const struct strv *paths, const char *path, bool symlink)
{
	for (size_t i = 0; i < paths->n; i++)
		if (is_within(path, paths->v[i]) || (symlink && is_within(paths->v[i], path)))
			return true;
	return false;
}

/* Another user could then put a hook there. */
static bool opens_git_to_all(const struct change *change)
{
	return S_ISDIR(change->new_mode) && (change->new_mode & ~change->old_mode & S_IWOTH) &&
	       (change->old_mode || text_ends_with(change->path, "/hooks")) &&
	       change_in_git(change);
}

/* A folder that the list exempts needs the folders above it, if it has anything to bring. */
static bool makes_way(const struct held_back *h, const struct change *folder)
{
	const struct change *end = h->changes->v + h->changes->n;

	if (!S_ISDIR(folder->new_mode) || !held_names_exempt_folder(&h->names, folder->path))
		return false;
	for (const struct change *c = changes_first_in(h->changes, folder->path);
	     c && c < end && path_below(c->path, folder->path); c++)
		if (!held_names_reason(&h->names, c->path, false))
			return true;
	return false;
}

/* Unless init intercepts link(), an overlay shows two links as two files, and `cp` empties both. */
static bool is_emptied_link(const struct held_back *h, const struct change *change)
{
	AUTO_ENTRY struct node new = ENTRY_INIT;

	return S_ISREG(change->old_mode) && S_ISREG(change->new_mode) && change->new_size == 0 &&
	       change->old_size > 0 && !h->changes->layers.live &&
	       h->changes->layers.v[change->layer].overlay &&
	       change_find_new(h->changes, change, &new) == 0 && new.st.st_nlink > 1;
}

const char *held_back_referred_to(const struct held_back *h, const char *path, bool symlink)
{
	if (touches(&h->policies, path, symlink))
		return "the run's own policy";
	if (touches(&h->by_git, path, symlink))
		return GIT;
	return touches(&h->by_link, path, symlink) ? "a settings file links to it" : NULL;
}

const char *held_back_path(const struct held_back *h, const char *path, bool symlink)
{
	if (!h->names.text)
		return "agentrun's held-back.list cannot be read";
	return held_back_referred_to(h, path, symlink) ?:
							 held_names_reason(&h->names, path, symlink);
}

const char *held_back_reason(const struct held_back *h, const struct change *change)
{
	const char *why;

	if (change->flags & CHANGE_HIDDEN)
		return "the policy hid this path";
	if (opens_git_to_all(change))
		return GIT;
	if (is_emptied_link(h, change))
		return "emptied, perhaps by a copy onto its own hard link";
	why = held_back_path(h, change->path, S_ISLNK(change->new_mode));
	if (why && !makes_way(h, change))
		return why;
	return packs_replacement(h, change) ? REPLACED : reason_by_components(h, change);
}

/* Adds what `name`, seen from the folder `from`, leads to and through within `folder`. */
static void add_resolved(struct strv *paths, const char *folder, const char *from, const char *name)
{
	AUTO_FREE char *path = *name == '/' ? xstrdup(name) : path_join(from, name);
	AUTO_STRV struct strv links = { 0 };
	AUTO_FREE char *real = NULL;

	if (host_resolve(path, HOST_MAY_BE_MISSING, &real, &links) == 0)
		strv_push(&links, real);
	for (size_t i = 0; i < links.n; i++) {
		const char *rest = path_below(links.v[i], folder);

		if (rest && *rest && !path_below(rest, ".git"))
			strv_push(paths, rest);
	}
}

struct link_search {
	struct held_back *held_back;
	const char *folder, *from;
};

/* A link that only might lead to settings, such as one named .config, holds just those. */
static int follow_link(const struct tree_entry *entry, void *arg)
{
	const struct link_search *search = arg;
	const struct held_names *names = &search->held_back->names;
	AUTO_STRV struct strv below = { 0 };

	if (!held_names_reason(names, entry->path, true))
		return TREE_SKIP;
	if (S_ISLNK(entry->st.st_mode))
		held_names_complete(names, entry->path, &below);
	for (size_t i = 0; i < below.n; i++)
		add_resolved(&search->held_back->by_link, search->folder, search->from, below.v[i]);
	return entry->depth < SETTINGS_DEPTH_MAX && kernel_may_list(entry->dir, entry->name) ?
		       0 :
		       TREE_SKIP;
}

static void follow_links(struct held_back *h, const char *folder, const char *from)
{
	static const struct tree_visitor links = { .visit = follow_link };

	(void)!tree_walk(AT_FDCWD, from, -1, &links, &(struct link_search){ h, folder, from },
			 NULL);
}

static void examine_packed_refs(struct held_back *h, const struct change *change)
{
	const size_t len = strlen(change->path) - strlen("packed-refs");
	AUTO_ENTRY struct node new = ENTRY_INIT;
	AUTO_BUF struct buf text = { 0 };

	if (strcmp(change->path, ".git/packed-refs") != 0 && !is_repository(h, change->path, len))
		return;
	if (change_find_new(h->changes, change, &new) < 0 ||
	    entry_read(&new, PACKED_REFS_MAX, &text) < 0 || strlen(buf_str(&text)) != text.len ||
	    strcasestr(buf_str(&text), "refs/replace/"))
		strv_take(&h->disguised, xstrndup(change->path, len));
}

int held_back_open_folder(struct held_back *h, const char *folder, const struct strv *policies,
			  bool nested, struct error *err)
{
	AUTO_GIT_PROGRAMS struct git_programs programs = { 0 };
	const int r = held_names_load(&h->names, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < policies->n; i++)
		add_resolved(&h->policies, folder, folder, policies->v[i]);
	git_programs_find(&programs, folder, nested);
	for (size_t i = 0; i < programs.paths.n; i++)
		strv_push(&h->by_git, programs.paths.v[i]);
	if (!strv_contains(&programs.work_trees, folder))
		strv_push(&programs.work_trees, folder);
	for (size_t i = 0; i < programs.work_trees.n; i++)
		follow_links(h, folder, programs.work_trees.v[i]);
	return 0;
}

void held_back_open(struct held_back *h, const struct changes *changes, const char *folder)
{
	const struct layers *layers = &changes->layers;
	/* Git never runs in a stored tree, and a diff of one costs only what the run changed. */
	const bool nested = !layers->v[0].digest || strcmp(folder, layers->v[0].source) != 0;

	*h = (struct held_back){ .changes = changes,
				 .top = kernel_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0) };
	if (!changes->n || held_back_open_folder(h, folder, &layers->policies, nested, NULL) < 0)
		return;
	for (const struct change *c = changes->v; c < changes->v + changes->n; c++)
		if (S_ISREG(c->new_mode) && strcmp(basename(c->path), "packed-refs") == 0)
			examine_packed_refs(h, c);
}

void held_back_close(struct held_back *h)
{
	if (h->changes)
		close_fd(&h->top);
	held_names_free(&h->names);
	strv_free(&h->by_git);
	strv_free(&h->by_link);
	strv_free(&h->policies);
	strv_free(&h->disguised);
}
