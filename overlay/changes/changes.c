/* The list of changes: storing it, and finding things in it. */
#include "overlay/changes/changes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/changes/listing.h"

#define LIST_NAME "changes"
#define ORIGINALS_NAME "originals"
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

int changes_save(const struct changes *changes, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	listing_start(&text, LIST_NAME);
	for (size_t i = 0; i < changes->n; i++) {
		const struct change *c = &changes->v[i];

		buf_printf(&text, "%u %u %u %u %" PRIu64 " %" PRIu64 " %s %s", c->layer, c->flags,
			   c->old_mode, c->new_mode, c->old_ino, c->old_ctime_ns, c->old_digest,
			   c->path);
		buf_add_char(&text, '\0');
		if (*c->old_digest)
			change_keep_old(changes, c);
	}
	return listing_save(changes->layers.dir, LIST_NAME, &text, err);
}

static bool parse_change(struct changes *changes, char *record)
{
	const char *digest, *prefix, *rest;
	struct change change;
	uint64_t words[6];

	if (!listing_numbers(&record, words, ARRAY_LEN(words)) || words[0] >= changes->layers.n)
		return false;
	digest = strsep(&record, " ");
	prefix = changes->layers.v[words[0]].prefix;
	rest = record ? text_after(record, prefix) : NULL;
	if (!rest || !*rest || (*prefix && *rest != '/') || strlen(digest) > CHANGE_DIGEST_HEX)
		return false;
	change = (struct change){ .path = xstrdup(record),
				  .layer = (unsigned int)words[0],
				  .flags = (unsigned int)words[1],
				  .old_mode = (mode_t)words[2],
				  .new_mode = (mode_t)words[3],
				  .old_ino = words[4],
				  .old_ctime_ns = words[5] };
	memcpy(change.old_digest, digest, strlen(digest));
	ARRAY_PUSH(changes->v, changes->n, change);
	return true;
}

static int load_or_scan(struct changes *changes, bool whole_workspace, struct error *err)
{
	AUTO_LISTING struct listing listing = { 0 };
	int r = -ENOENT;

	if (whole_workspace)
		r = listing_load(&listing, changes->layers.dir, LIST_NAME, LIST_NAME, err);
	if (r == -ENOENT)
		return changes_scan(changes, err);
	changes->saved = true;
	for (char *record; r == 0 && (record = listing_next(&listing));)
		if (!parse_change(changes, record))
			r = fail(err, EBADMSG, "its files/" LIST_NAME " is damaged");
	return r;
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
	r = r ?: load_or_scan(&opened, !inside, err);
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
	layers_close(&changes->layers);
	*changes = (struct changes)CHANGES_INIT;
}

int change_find_new(const struct changes *changes, const struct change *change, struct node *entry)
{
	AUTO_CLOSE int top = layer_open(&changes->layers, &changes->layers.v[change->layer]);
	int r = top < 0 ? top :
			  entry_find(entry, top, change_layer_path(changes, change),
				     changes->at_rest);

	return r == 0 && ((entry->st.st_mode ^ change->new_mode) & S_IFMT) ? -ESTALE : r;
}

static int find_in_base(const struct changes *changes, const struct change *change,
			struct node *entry)
{
	const struct layer *layer = &changes->layers.v[change->layer];
	AUTO_CLOSE int top = layer_open_base(layer);

	return top < 0 ? top : entry_find(entry, top, change_layer_path(changes, change), false);
}

static char *original_path(const struct change *change)
{
	return xasprintf(ORIGINALS_NAME "/%u-%" PRIu64 "-%" PRIu64, change->layer, change->old_ino,
			 change->old_ctime_ns);
}

int change_find_old(const struct changes *changes, const struct change *change, struct node *entry)
{
	AUTO_FREE char *kept = original_path(change);

	if (change->flags & CHANGE_HIDDEN)
		return -ENOENT;
	if (entry_find(entry, changes->layers.dir, kept, false) == 0)
		return 0;
	return find_in_base(changes, change, entry);
}

static bool has_original(const struct changes *changes, const struct change *change)
{
	AUTO_FREE char *kept = original_path(change);

	return faccessat(changes->layers.dir, kept, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool change_is_old(const struct changes *changes, const struct change *change,
		   const struct node *entry)
{
	return changes->layers.v[change->layer].digest || has_original(changes, change) ||
	       (entry->st.st_ino == change->old_ino &&
		timespec_ns(&entry->st.st_ctim) == change->old_ctime_ns);
}

void change_keep_old(const struct changes *changes, const struct change *change)
{
	static const char draft[] = ORIGINALS_NAME "/new";
	AUTO_FREE char *kept = original_path(change);
	AUTO_ENTRY struct node old = ENTRY_INIT;
	AUTO_BUF struct buf target = { 0 };
	int dir = changes->layers.dir, r;

	if (!(S_ISREG(change->old_mode) || S_ISLNK(change->old_mode)) ||
	    changes->layers.v[change->layer].digest || change_in_git(change) ||
	    has_original(changes, change) || find_in_base(changes, change, &old) < 0 ||
	    !change_is_old(changes, change, &old))
		return;
	(void)mkdirat(dir, ORIGINALS_NAME, 0700);
	(void)unlinkat(dir, draft, 0);
	if (S_ISLNK(old.st.st_mode))
		r = entry_read(&old, PATH_MAX, &target) ?: symlinkat(buf_str(&target), dir, draft);
	else
		r = tree_copy(old.fd, dir, draft, &(struct tree_copy_options){ 0 }, NULL);
	if (r < 0 || renameat(dir, draft, dir, kept) < 0)
		(void)unlinkat(dir, draft, 0);
}
