/* When a command has failed, looks for something that it would have found on the host. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/mount/build.h"
#include "overlay/mount/mask.h"

#define ENTRIES_MAX 5000 /* some milliseconds */
#define WORDS_MAX 64
#define BETWEEN_WORDS " \t\n;&|<>()'\"`="
#define STATUS_NOT_FOUND 127

struct search {
	const struct root *root;
	const struct mount *workspace;
	size_t visited;
	char *advice;
};

static bool was_left_out(const struct root *root, const char *path)
{
	return !plan_shows_as_is(root, path) && !mask_is_hidden(root, path) &&
	       !host_is_kernel_tree(&root->host, path) && !path_below(root->home, path) &&
	       access(path, R_OK) == 0;
}

static char *explain_word(const struct root *root, const char *word, int status,
			  const char *search_path)
{
	const char *name = path_below(word, "/etc");
	AUTO_FREE char *flags = NULL;

	if (name && *name && !etc_is_written(name) && was_left_out(root, word)) {
		flags = text_shell_quote(word);
		return xasprintf("%s is not in the sandbox; add --read %s", word, flags);
	}
	if (status == STATUS_NOT_FOUND)
		flags = root_explain_missing(root, word, search_path);
	return flags ? xasprintf("%s is not in the sandbox; add %s", word, flags) : NULL;
}

static char *explain_command(const struct root *root, char *const *command, int status,
			     const char *search_path)
{
	char *advice = NULL;
	size_t count = 0;

	for (; !advice && *command; command++) {
		AUTO_FREE char *text = xstrdup(*command);

		for (char *rest = text, *word; !advice && (word = strsep(&rest, BETWEEN_WORDS));)
			if (*word && ++count <= WORDS_MAX)
				advice = explain_word(root, word, status, search_path);
	}
	return advice;
}

/* An earlier agent may have made the link, so it is for the user to judge. */
static char *explain_link(const struct search *search, const char *name)
{
	AUTO_FREE char *path = path_join(search->workspace->source, name);
	AUTO_FREE char *target = realpath(path, NULL), *flags = NULL, *quoted = NULL;

	if (!target || path_below(target, search->workspace->source) ||
	    mask_is_hidden(search->root, path) || !was_left_out(search->root, target))
		return NULL;
	flags = root_explain_missing(search->root, target, NULL); /* a program needs more */
	if (!flags) {
		quoted = text_shell_quote(target);
		flags = xasprintf("--read %s", quoted);
	}
	return xasprintf("%.200s is a link that leads out of the sandbox; if the agent may see its "
			 "target, add %s",
			 name, flags);
}

static int check_link(const struct tree_entry *entry, void *arg)
{
	struct search *search = arg;

	if (S_ISLNK(entry->st.st_mode))
		search->advice = explain_link(search, entry->path);
	if (search->advice || ++search->visited > ENTRIES_MAX)
		return -ECANCELED;
	return S_ISDIR(entry->st.st_mode) && (strcmp(entry->name, ".git") == 0 ||
					      !kernel_may_list(entry->dir, entry->name)) ?
		       TREE_SKIP :
		       0;
}

char *root_explain_failure(const struct root *root, char *const *command, int status,
			   const char *search_path)
{
	static const struct tree_visitor visitor = { .visit = check_link };
	struct search search = { .root = root, .workspace = plan_workspace(root, false) };

	/* In a root of its own, a path does not mean the host's file. */
	if (root->mounts[0].method != METHOD_LIST)
		return NULL;
	search.advice = explain_command(root, command, status, search_path);
	if (!search.advice && search.workspace && !search.workspace->digest)
		(void)!tree_walk(AT_FDCWD, search.workspace->source, -1, &visitor, &search, NULL);
	return search.advice;
}
