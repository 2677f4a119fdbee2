/*
 * Layers are applied to a tree in memory. They are hostile: every path is resolved with that tree
 * as its root, so no name, symlink or hard link leads out of it.
 */
#include <limits.h>
#include <malloc.h>
#include <search.h>
#include <string.h>

#include "base/alloc.h"
#include "store/image/layer/flat.h"

#define NODES_MAX (8U << 20)
#define PATHS_MAX (1U << 30) /* bytes, of all nodes' paths */
#define SYMLINKS_MAX 40	     /* in one path, as in Linux */

struct tree_node {
	struct tree_node *parent;
	const char *name; /* in an entry's path or a symlink's text, so with no final NUL */
	uint16_t name_len, path_len;
	bool removed;
	/* The last layers that made it or something in it, and that emptied it of earlier ones. */
	uint16_t made_by, swept_by;
	struct tree_node *children, *next;
	struct layer_entry *entry;
	const struct layer *layer;
	const char *path; /* set when it is listed */
};

struct tree {
	struct tree_node top;
	void *index;		/* a search tree, by parent and name */
	struct tree_node **all; /* parents come before their children */
	size_t n, paths_size;
	const struct layer *layer; /* the one that is being applied */
	uint16_t number;	   /* and its number, from 1 */
};

/* A folder that a layer uses without listing it. Nothing writes to this. */
static struct layer_entry implied = { .kind = LAYER_FOLDER,
				      .mode = 0755,
				      .mtime.tv_nsec = UTIME_OMIT };

static int compare_nodes(const void *left, const void *right)
{
	const struct tree_node *a = left, *b = right;

	if (a->parent != b->parent)
		return (uintptr_t)a->parent < (uintptr_t)b->parent ? -1 : 1;
	return a->name_len - b->name_len ?: memcmp(a->name, b->name, a->name_len);
}

static bool is_folder(const struct tree_node *node)
{
	return node->entry->kind == LAYER_FOLDER;
}

static struct tree_node *find(const struct tree *t, struct tree_node *folder, const char *name,
			      size_t len)
{
	const struct tree_node key = { .parent = folder, .name = name, .name_len = (uint16_t)len };
	struct tree_node **found = len > NAME_MAX ? NULL : tfind(&key, &t->index, compare_nodes);

	return found && !(*found)->removed ? *found : NULL;
}

static void mark_made(const struct tree *t, struct tree_node *node)
{
	for (; node && node->made_by != t->number; node = node->parent)
		node->made_by = t->number;
}

/* Adds a node to the folder *at, in place of any with its name, and moves *at to it. */
static int add(struct tree *t, struct tree_node **at, const char *name, size_t len,
	       struct layer_entry *entry)
{
	struct tree_node *folder = *at, *node, **slot;
	const size_t path_len = folder->path_len + (folder != &t->top) + len;

	if (len > NAME_MAX || path_len >= PATH_MAX)
		return -ENAMETOOLONG;
	if (t->n == NODES_MAX || (t->paths_size += path_len) > PATHS_MAX)
		return -E2BIG;
	node = xmalloc(sizeof(*node));
	*node = (struct tree_node){ folder,
				    name,
				    (uint16_t)len,
				    (uint16_t)path_len,
				    .next = folder->children,
				    .entry = entry,
				    .layer = t->layer };
	ARRAY_PUSH(t->all, t->n, node);
	slot = tsearch(node, &t->index, compare_nodes);
	if (!slot)
		out_of_memory();
	(*slot)->removed = *slot != node;
	*at = *slot = folder->children = node;
	mark_made(t, node);
	return 0;
}

/* Moves *at along the path, to a folder. What a symlink names must be there, even with `create`. */
/* NOLINTNEXTLINE(misc-no-recursion): SYMLINKS_MAX bounds the depth */
static int descend(struct tree *t, struct tree_node **at, const char *path, const char *end,
		   bool create, int *symlinks)
{
	int r = 0;

	if (path < end && *path == '/')
		*at = &t->top;
	for (size_t len; r == 0 && (path += strspn(path, "/")) < end; path += len) {
		struct tree_node *child;
		const char *target;

		len = strcspn(path, "/");
		if (len <= 2 && strspn(path, ".") == len) {
			*at = len == 2 && (*at)->parent ? (*at)->parent : *at;
		} else if (!(child = find(t, *at, path, len))) {
			r = create ? add(t, at, path, len, &implied) : -ENOENT;
		} else if (is_folder(child)) {
			*at = child;
		} else if (child->entry->kind != LAYER_SYMLINK) {
			r = -ENOTDIR;
		} else if (++*symlinks > SYMLINKS_MAX) {
			r = -ELOOP;
		} else {
			target = child->entry->target;
			r = descend(t, at, target, strchr(target, '\0'), false, symlinks);
		}
	}
	return r;
}

static int find_folder(struct tree *t, const char *path, const char *end, bool create,
		       struct tree_node **folder)
{
	*folder = &t->top;
	return descend(t, folder, path, end, create, &(int){ 0 });
}

static const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* The node at the path, which may be a symlink; or NULL. */
static struct tree_node *find_path(struct tree *t, const char *path)
{
	const char *name = last_name(path);
	struct tree_node *folder;

	return find_folder(t, path, name, false, &folder) < 0 ? NULL :
								find(t, folder, name, strlen(name));
}

/* Removes what earlier layers have in a folder. A layer walks no folder twice. */
/* NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds the depth */
static void sweep(const struct tree *t, struct tree_node *folder)
{
	if (folder->swept_by == t->number)
		return;
	folder->swept_by = t->number;
	for (struct tree_node **link = &folder->children, *child; (child = *link);) {
		child->removed |= child->made_by != t->number;
		if (child->removed) {
			*link = child->next;
		} else {
			sweep(t, child);
			link = &child->next;
		}
	}
}

/* A whiteout hides only what earlier layers made, wherever it stands in its own. */
static void white_out(const struct tree *t, struct tree_node *node)
{
	if (node && node->made_by == t->number)
		sweep(t, node);
	else if (node)
		node->removed = true;
}

/* A sandbox with one user sees a file as it is on disk. What it could not see, it did not change.
 */
static void keep_owner(struct layer_entry *entry, const struct layer_entry *old)
{
	entry->uid = old->uid;
	entry->gid = old->gid;
	if (memcmp(entry->digest, old->digest, sizeof(old->digest)) != 0 ||
	    layer_true_mode(entry) != layer_disk_mode(old))
		return;
	entry->mode = old->mode;
	entry->caps_len = old->caps_len;
	memcpy(entry->caps, old->caps, sizeof(old->caps));
}

static int make(struct tree *t, struct layer_entry *entry, struct error *err)
{
	const char *name = last_name(entry->path);
	struct tree_node *at, *old, *linked = NULL;
	int r = find_folder(t, entry->path, name, true, &at);

	if (r < 0)
		return fail(err, -r, "cannot open its folder: %s", strerror(-r));
	old = find(t, at, name, strlen(name));
	if (entry->kind == LAYER_HARD_LINK &&
	    (!(linked = find_path(t, entry->target)) || is_folder(linked)))
		return fail(err, EBADMSG,
			    "it is a hard link to %.200s, which is not a file of the image",
			    entry->target);
	if (old && entry->keeps_owner && old->entry->kind == entry->kind)
		keep_owner(entry, old->entry);
	if (old && is_folder(old) && entry->kind == LAYER_FOLDER) {
		old->entry = entry;
		mark_made(t, old);
		return 0;
	}
	r = add(t, &at, name, strlen(name), linked ? linked->entry : entry);
	if (r < 0)
		return fail(err, -r, "cannot make it: %s",
			    r == -E2BIG ? "the image has too many files" : strerror(-r));
	if (linked)
		at->layer = linked->layer;
	return 0;
}

static int apply(struct tree *t, struct layer_entry *entry, struct error *err)
{
	const char *end = strchr(entry->path, '\0');
	struct tree_node *folder;
	int r;

	switch (entry->kind) {
	case LAYER_WHITEOUT:
		white_out(t, find_path(t, entry->path));
		return 0;
	case LAYER_OPAQUE:
		if (find_folder(t, entry->path, end, false, &folder) == 0)
			sweep(t, folder);
		return 0;
	case LAYER_NEEDED_FOLDER:
		r = find_folder(t, entry->path, end, true, &folder);
		return r < 0 ? fail(err, -r, "cannot make this folder: %s", strerror(-r)) : 0;
	default:
		return *entry->path ? make(t, entry, err) : 0;
	}
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp(((const struct flat_entry *)left)->path,
		      ((const struct flat_entry *)right)->path);
}

static void list(const struct tree *t, struct flat *flat)
{
	for (size_t i = 0; i < t->n; i++) {
		struct tree_node *node = t->all[i];
		const char *above = node->parent->path;
		struct flat_entry listed = { .entry = node->entry, .layer = node->layer };

		if (node->removed || !above || node->entry->kind == LAYER_DEVICE)
			continue;
		listed.path =
			xasprintf("%s%s%.*s", above, *above ? "/" : "", node->name_len, node->name);
		listed.owns_path =
			!node->entry->path || strcmp(listed.path, node->entry->path) != 0;
		if (!listed.owns_path) {
			free(listed.path);
			listed.path = node->entry->path;
		}
		node->path = listed.path;
		ARRAY_PUSH(flat->v, flat->n, listed);
	}
	if (flat->n)
		qsort(flat->v, flat->n, sizeof(*flat->v), compare_paths);
	for (size_t i = 0; i < flat->n; i++)
		if (flat->v[i].entry->kind != LAYER_FOLDER && !flat->v[i].entry->placed)
			flat->v[i].entry->placed = flat->v[i].path;
}

static void keep_node(void *node)
{
}

int flat_build(struct flat *flat, struct layer *const *layers, size_t n_layers, struct error *err)
{
	struct tree t = { .top = { .entry = &implied, .path = "" } };
	int r = 0;

	while (r == 0 && t.number < n_layers) {
		t.layer = layers[t.number++];
		for (size_t i = 0; r == 0 && i < t.layer->n; i++)
			if ((r = apply(&t, &t.layer->v[i], err)) < 0)
				error_prefix(err, "%.200s", t.layer->v[i].path);
		if (r < 0 && t.layer->reusable)
			error_prefix(err, "layer %s", t.layer->digest);
	}
	tdestroy(t.index, keep_node);
	if (r == 0)
		list(&t, flat);
	for (size_t i = 0; i < t.n; i++)
		free(t.all[i]);
	free(t.all);
	malloc_trim(0); /* what follows allocates in large blocks, which would not reuse this */
	return r;
}

void flat_free(struct flat *flat)
{
	for (size_t i = 0; i < flat->n; i++)
		if (flat->v[i].owns_path)
			free(flat->v[i].path);
	free(flat->v);
	*flat = (struct flat){ 0 };
}
