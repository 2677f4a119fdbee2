#include "overlay/changes/git/staged.h"

#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "base/text.h"
#include "overlay/changes/git/ref_files.h"
#include "overlay/git/index_file.h"

struct listing_of_held {
	const struct plan *plan;
	const char *work_tree; /* with its slash, or "" */
	struct strv entries;   /* "ID PATH" */
};

static void list_held(const struct git_staged *staged, void *arg)
{
	struct listing_of_held *list = arg;
	AUTO_FREE char *path = xasprintf("%s%s", list->work_tree, staged->path);
	char id[SHA256_HEX + 1];

	if (held_back_path(&list->plan->held_back, path, S_ISLNK(staged->mode)))
		strv_take(&list->entries,
			  xasprintf("%s %s",
				    sodium_bin2hex(id, sizeof(id), staged->id, staged->id_size),
				    path));
}

void staged_warn_of_paths(struct plan *plan, const struct change *index, const struct buf *run,
			  size_t id_size)
{
	const char *own = ".git/index";
	AUTO_FREE char *work_tree =
		xstrndup(index->path,
			 text_ends_with(index->path, own) ? strlen(index->path) - strlen(own) : 0);
	struct listing_of_held old = { plan, work_tree, { 0 } }, new = old;
	const bool whole = git_index_visit(run, id_size, list_held, &new);
	AUTO_BUF struct buf host = { 0 };
	const char *example = NULL;
	size_t count = 0;

	if (ref_read_file(plan->held_back.top, index->path, &host) == 0)
		(void)git_index_visit(&host, id_size, list_held, &old);
	strv_sort_unique(&old.entries);
	for (size_t i = 0; i < new.entries.n; i++)
		if (!strv_sorted_contains(&old.entries, new.entries.v[i]) && !count++)
			example = strchr(new.entries.v[i], ' ') + 1;
	if (example || !whole)
		plan_note(
			plan,
			"%s is taken whole, and %s%s%s; git restore would write that, so read git "
			"diff --cached first",
			index->path,
			example ? "stages the held-back " : "may stage a held-back path",
			example ?: "", count > 1 ? " and more" : "");
	strv_free(&old.entries);
	strv_free(&new.entries);
}
