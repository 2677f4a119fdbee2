/*
 * The lists in RUN/files, framed as listing.h says, and the words of each record:
 *
 *   changes         the layer's index, flags, old and new mode, old inode and ctime, old digest
 *   changes.sizes   old mtime, old size, new size; in the same order, with empty paths
 *   inherited       like those two, for changes that --from brought along and the host had changed.
 *                   Version 0.1.0 stored only their paths, in `conflicts`
 *   LAYER.baseline  mode, inode and ctime of each entry of a copy, before the agent started
 *   survey          layer, kind of record, mode, inode, ctime, mtime, size, and an offset in
 *                   survey.contents; kept until the run ends
 *   applied         1 (started) or 2 (finished), and a merge's marks of the file before and
 *                   after. With --to, its name has a suffix
 *
 * survey.index and inherited.index are copies of git's index, kept while a base depends on one.
 * apply moves the files that it replaces to originals/, as NAME.replaced if a copy is there.
 */
#include "overlay/changes/stored_list.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "overlay/changes/listing.h"
#include "overlay/changes/originals.h"
#include "overlay/changes/survey.h"

#define SIZES "sizes"
#define INHERITED "inherited"
#define CONFLICTS "conflicts" /* what 0.1.0 stored for --from: only the paths */

static void add_change(struct buf *list, struct buf *sizes, const struct change *c)
{
	buf_printf(list, "%u %u %u %u %" PRIu64 " %" PRIu64 " %s %s", c->layer, c->flags,
		   c->old_mode, c->new_mode, c->old_ino, c->old_ctime_ns, c->old_digest, c->path);
	buf_add_char(list, '\0');
	listing_add(sizes, (uint64_t[]){ c->old_mtime_ns, c->old_size, c->new_size }, 3, "");
}

/* The sizes come first, so that a list is never without them. */
static int save(int dir, const char *name, const struct buf *list, const struct buf *sizes,
		struct error *err)
{
	AUTO_FREE char *sizes_name = xasprintf("%s." SIZES, name);

	return (memchr(sizes->data, '\0', sizes->len) ? listing_save(dir, sizes_name, sizes, err) : 0) ?:
		       listing_save(dir, name, list, err);
}

int changes_save(const struct changes *changes, struct error *err)
{
	AUTO_BUF struct buf list = { 0 }, sizes = { 0 };
	bool needs_git = false;
	int r;

	listing_start(&list, STORED_CHANGES);
	listing_start(&sizes, SIZES);
	for (const struct change *c = changes->v; c && c < changes->v + changes->n; c++) {
		add_change(&list, &sizes, c);
		if (c->new_mode && c->old_size <= ORIGINAL_SIZE_MAX)
			originals_keep(changes, c);
		needs_git |= (c->flags & CHANGE_TRUE_BASE) && S_ISREG(c->old_mode) &&
			     !originals_have(&changes->layers, c);
	}
	r = save(changes->layers.dir, STORED_CHANGES, &list, &sizes, err);
	if (r == 0)
		survey_discard(changes->layers.dir, needs_git);
	return r;
}

static bool parse_change(struct changes *changes, char *record)
{
	struct change change;
	const char *digest;
	uint64_t words[6];

	if (!listing_numbers(&record, words, ARRAY_LEN(words)) || words[0] > UINT_MAX)
		return false;
	digest = strsep(&record, " ");
	if (!record || strlen(digest) > CHANGE_DIGEST_HEX)
		return false;
	change = (struct change){ .path = xstrdup(record),
				  .layer = (unsigned int)words[0],
				  .flags = (unsigned int)words[1],
				  .old_mode = (mode_t)words[2],
				  .new_mode = (mode_t)words[3],
				  .old_ino = words[4],
				  .old_ctime_ns = words[5],
				  .old_size = SIZE_UNKNOWN,
				  .new_size = SIZE_UNKNOWN };
	memcpy(change.old_digest, digest, strlen(digest));
	ARRAY_PUSH(changes->v, changes->n, change);
	return true;
}

static int damaged(const char *name, struct error *err)
{
	return fail(err, EBADMSG, "its files/%s is damaged", name);
}

static int load_sizes(struct changes *changes, int dir, const char *list, struct error *err)
{
	AUTO_FREE char *name = xasprintf("%s." SIZES, list);
	AUTO_LISTING struct listing listing = { 0 };
	int r = listing_load(&listing, dir, name, SIZES, err);

	for (size_t i = 0; r == 0 && i < changes->n; i++) {
		char *record = listing_next(&listing);
		uint64_t words[3];

		if (!record || !listing_numbers(&record, words, ARRAY_LEN(words)))
			return damaged(name, err);
		changes->v[i].old_mtime_ns = words[0];
		changes->v[i].old_size = words[1];
		changes->v[i].new_size = words[2];
	}
	return r == -ENOENT ? 0 : r;
}

static int load(struct changes *changes, int dir, const char *name, struct error *err)
{
	AUTO_LISTING struct listing listing = { 0 };
	int r = listing_load(&listing, dir, name, STORED_CHANGES, err);

	for (char *record; r == 0 && (record = listing_next(&listing));)
		if (!parse_change(changes, record))
			r = damaged(name, err);
	return r ?: load_sizes(changes, dir, name, err);
}

static bool lies_in_its_layer(const struct layers *layers, const struct change *change)
{
	const char *prefix = change->layer < layers->n ? layers->v[change->layer].prefix : NULL;
	const char *rest = prefix ? text_after(change->path, prefix) : NULL;

	return rest && *rest && (!*prefix || *rest == '/');
}

int stored_list_load(struct changes *changes, const char *name, struct error *err)
{
	int r = load(changes, changes->layers.dir, name, err);

	for (size_t i = 0; r == 0 && i < changes->n; i++)
		if (!lies_in_its_layer(&changes->layers, &changes->v[i]))
			r = damaged(name, err);
	return r;
}

/* Whether the host still has the very entry that the change was made against. */
static bool is_current(const struct changes *changes, const struct change *change)
{
	AUTO_ENTRY struct node now = ENTRY_INIT;

	if (originals_find_on_host(changes, change, &now) < 0)
		return !change->old_mode && change_base_is_known(change);
	return change_is_on_host(change, &now.st);
}

int changes_bequeath(const struct changes *changes, int dir, struct error *err)
{
	AUTO_BUF struct buf list = { 0 }, sizes = { 0 };

	listing_start(&list, STORED_CHANGES);
	listing_start(&sizes, SIZES);
	for (const struct change *c = changes->v; c && c < changes->v + changes->n; c++) {
		if (changes->layers.v[c->layer].digest || is_current(changes, c))
			continue;
		add_change(&list, &sizes, c);
		originals_link(changes->layers.dir, c, dir, c);
	}
	survey_bequeath_index(changes->layers.dir, dir);
	return save(dir, INHERITED, &list, &sizes, err);
}

static void inherit_base(const struct changes *changes, struct change *change,
			 const struct change *earlier)
{
	struct change merged = *earlier;
	AUTO_ENTRY struct node now = ENTRY_INIT, old = ENTRY_INIT;
	const bool known = change_base_is_known(earlier);

	merged.path = change->path;
	merged.layer = change->layer;
	merged.new_mode = change->new_mode;
	merged.new_size = change->new_size;
	merged.flags = change->flags & (CHANGE_HIDDEN | CHANGE_TOO_DEEP);
	if (!merged.old_mode && !merged.new_mode) {
		change->flags = merged.flags | CHANGE_STALE; /* it removed the host's, unseen */
		return;
	}
	originals_link(changes->layers.dir, earlier, changes->layers.dir, &merged);
	if (!known || originals_find_on_host(changes, &merged, &now) < 0 ||
	    now.st.st_mode != merged.old_mode || change_find_old(changes, &merged, &old) < 0 ||
	    !entry_same(&old, &now))
		merged.flags |= CHANGE_STALE | (known ? CHANGE_TRUE_BASE : 0);
	*change = merged;
}

static struct change *find_to_edit(struct changes *changes, const char *path)
{
	const struct change *change = changes_find(changes, path);

	return change ? &changes->v[change - changes->v] : NULL;
}

static int inherit_conflicts(struct changes *changes, struct error *err)
{
	AUTO_LISTING struct listing listing = { 0 };
	int r = listing_load(&listing, changes->layers.dir, CONFLICTS, CONFLICTS, err);

	for (const char *path; r == 0 && (path = listing_next(&listing));) {
		struct change *change = find_to_edit(changes, path);

		if (change)
			change->flags = (change->flags | CHANGE_STALE) & ~CHANGE_TRUE_BASE;
	}
	return r == -ENOENT ? 0 : r;
}

int stored_list_inherit(struct changes *changes, struct error *err)
{
	AUTO_CHANGES struct changes earlier = CHANGES_INIT;
	int r = load(&earlier, changes->layers.dir, INHERITED, err);

	for (size_t i = 0; r == 0 && i < earlier.n; i++) {
		struct change *change = find_to_edit(changes, earlier.v[i].path);

		if (change)
			inherit_base(changes, change, &earlier.v[i]);
	}
	return r == -ENOENT ? inherit_conflicts(changes, err) : r;
}
