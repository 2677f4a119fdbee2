/* The list of changes, and finding things in it. */
#include "overlay/changes/changes.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "overlay/changes/stored_list.h"
#include "overlay/live/compare.h"

#define DIGESTED_MAX (1 << 20)

const char *const change_kind_names[] = {
	[CHANGE_ADDED] = "added",
	[CHANGE_MODIFIED] = "modified",
	[CHANGE_DELETED] = "deleted",
};

enum change_kind change_kind(const struct change *change)
{
	if (!change->old_mode)
		return CHANGE_ADDED;
	return change->new_mode ? CHANGE_MODIFIED : CHANGE_DELETED;
}

/* The first whose path does not sort before this one. */
static const struct change *first_from(const struct changes *changes, const char *path)
{
	size_t low = 0, high = changes->n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (strcmp(changes->v[middle].path, path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < changes->n ? &changes->v[low] : NULL;
}

const struct change *changes_find(const struct changes *changes, const char *path)
{
	const struct change *change = first_from(changes, path);

	return change && strcmp(change->path, path) == 0 ? change : NULL;
}

const struct change *changes_first_in(const struct changes *changes, const char *folder)
{
	AUTO_FREE char *prefix = xasprintf("%s/", folder);
	const struct change *change = first_from(changes, prefix);

	return change && text_after(change->path, prefix) ? change : NULL;
}

bool change_counts(const struct changes *changes, const struct change *change)
{
	return change_kind(change) == CHANGE_MODIFIED ||
	       !S_ISDIR(change->old_mode | change->new_mode) ||
	       !changes_first_in(changes, change->path);
}

bool change_base_is_known(const struct change *change)
{
	return !(change->flags & CHANGE_STALE) || (change->flags & CHANGE_TRUE_BASE);
}

bool change_in_git(const struct change *change)
{
	for (const char *at = change->path; (at = strcasestr(at, ".git")); at++)
		if ((at == change->path || at[-1] == '/') && (!at[4] || at[4] == '/'))
			return true;
	return false;
}

const char *change_layer_path(const struct changes *changes, const struct change *change)
{
	size_t len = strlen(changes->layers.v[change->layer].prefix);

	return change->path + len + (len > 0);
}

void change_digest(const struct node *entry, char out[static CHANGE_DIGEST_HEX + 1])
{
	uint8_t digest[ENTRY_DIGEST_SIZE];

	*out = '\0';
	if (entry->st.st_size <= DIGESTED_MAX && entry_digest(entry, digest) == 0)
		sodium_bin2hex(out, CHANGE_DIGEST_HEX + 1, digest, CHANGE_DIGEST_HEX / 2);
}

bool change_digest_matches(const struct change *change, const struct node *entry)
{
	char digest[CHANGE_DIGEST_HEX + 1];

	if (!*change->old_digest || !change_base_is_known(change))
		return false;
	change_digest(entry, digest);
	return strcmp(digest, change->old_digest) == 0;
}

static int load_or_scan(struct changes *changes, bool whole_workspace, struct error *err)
{
	int r = whole_workspace ? stored_list_load(changes, STORED_CHANGES, err) : -ENOENT;

	changes->saved = r == 0;
	return r == -ENOENT ? changes_scan(changes, err) : r;
}

int changes_open(struct changes *changes, const char *run_dir, const char *inside, bool live,
		 struct error *err)
{
	struct changes opened = { .layers = LAYERS_INIT, .at_rest = !live };
	int r = layers_open(&opened.layers, run_dir, inside, err);

	if (r == 0 && !opened.layers.workspace &&
	    faccessat(opened.layers.dir, opened.layers.v[0].name, F_OK, 0) < 0)
		r = fail(err, ENOENT,
			 "its cache at %s was dropped when it ended; run with --keep-caches",
			 inside);
	if (r == 0)
		r = opened.layers.live ? live_changes_open(&opened, run_dir, err) :
					 load_or_scan(&opened, !inside, err);
	if (r < 0)
		changes_close(&opened);
	else
		*changes = opened;
	return r;
}

void changes_close(struct changes *changes)
{
	for (size_t i = 0; i < changes->n; i++)
		free(changes->v[i].path);
	free(changes->v);
	live_changes_close(changes->live);
	layers_close(&changes->layers);
	*changes = (struct changes)CHANGES_INIT;
}

int change_find_new(const struct changes *changes, const struct change *change, struct node *entry)
{
	const int top = layer_top(&changes->layers, &changes->layers.v[change->layer]);
	int r = entry_find(entry, top, change_layer_path(changes, change), changes->at_rest);

	return r == 0 && ((entry->st.st_mode ^ change->new_mode) & S_IFMT) ? -ESTALE : r;
}
