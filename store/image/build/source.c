#include "store/image/build/source.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/image/build/paths.h"

#define MATCHES_MAX (1U << 20)

struct lister {
	const struct source *source;
	const struct source_request *request;
	struct source_list *list;
	struct strv include; /* for --parents: patterns that match all else */
	const char *folder;  /* that is being walked, from the top */
	size_t kept;	     /* entries past these are folders that may yet prove empty */
	json_t *linked;	     /* by inode, the first path of a file that has several */
	bool failed;
	struct error problem;
};

static char *join(const char *folder, const char *name)
{
	return *folder ? path_join(folder, name) : xstrdup(name);
}

static bool is_omitted(const struct source *source, const char *path)
{
	for (size_t i = 0; i < source->omit.n; i++)
		if (path_below(path, source->omit.v[i]))
			return true;
	return false;
}

static bool is_hidden(const struct source *source, const char *path, bool folder)
{
	return is_omitted(source, path) ||
	       (*path && patterns_match(&source->ignore, path) &&
		!(folder && patterns_may_except(&source->ignore, path)));
}

static void take_owner(const struct owners *owners, const char *from, struct layer_entry *entry)
{
	const struct owner *owner = owners ? owners_find(owners, from) : NULL;

	if (!owner)
		return;
	entry->uid = owner->uid;
	entry->gid = owner->gid;
	entry->mode = owner->mode & ALLPERMS;
	entry->caps_len = owner->caps_len;
	memcpy(entry->caps, owner->caps, sizeof(entry->caps));
}

static int describe_file(struct lister *l, const struct node *node, const char *path,
			 struct layer_entry *entry)
{
	AUTO_FREE char *inode =
		xasprintf("%jx:%jx", (uintmax_t)node->st.st_dev, (uintmax_t)node->st.st_ino);
	AUTO_CLOSE int fd = -1;

	if (l->folder && node->st.st_nlink > 1 && json_object_get(l->linked, inode)) {
		entry->kind = LAYER_HARD_LINK;
		entry->target = xstrdup(json_get_text(l->linked, inode, ""));
		return 0;
	}
	if (l->folder && node->st.st_nlink > 1)
		json_object_set_new(l->linked, inode, json_string_nocheck(path));
	entry->kind = LAYER_FILE;
	entry->size = (uint64_t)node->st.st_size;
	if (!l->request->digests)
		return 0;
	fd = entry_open(node);
	return fd < 0 ? fd : entry_digest_file(fd, node->st.st_size, entry->digest);
}

/* Sockets and devices are left out. */
static int add(struct lister *l, const struct node *node, const char *from, const char *path)
{
	struct source_file file = {
		{ .mtime = node->st.st_mtim, .mode = node->st.st_mode & ALLPERMS },
		.top = l->source->top,
		.named = !l->folder,
	};
	AUTO_BUF struct buf target = { 0 };
	int r = 0;

	if (S_ISREG(node->st.st_mode)) {
		r = describe_file(l, node, path, &file.entry);
	} else if (S_ISLNK(node->st.st_mode)) {
		file.entry.kind = LAYER_SYMLINK;
		r = entry_read(node, PATH_MAX, &target);
		file.entry.target = r < 0 ? NULL : buf_take(&target);
	} else if (S_ISDIR(node->st.st_mode) || S_ISFIFO(node->st.st_mode)) {
		file.entry.kind = S_ISDIR(node->st.st_mode) ? LAYER_FOLDER : LAYER_FIFO;
	} else {
		return 0;
	}
	if (r < 0)
		return fail(&l->problem, -r, "cannot read %.200s in %s: %s", from, l->source->name,
			    strerror(-r));
	take_owner(l->source->owners, from, &file.entry);
	file.entry.path = xstrdup(path);
	file.from = xstrdup(from);
	ARRAY_PUSH(l->list->v, l->list->n, file);
	l->list->n_named += file.named;
	if (l->list->n > LAYER_ENTRIES_MAX)
		return fail(&l->problem, E2BIG, "more than %u files", LAYER_ENTRIES_MAX);
	return 0;
}

static int visit(const struct tree_entry *at, void *arg)
{
	struct lister *l = arg;
	AUTO_FREE char *from = join(l->folder, at->path);
	AUTO_ENTRY struct node node = ENTRY_INIT;
	const struct {
		const struct strv *patterns;
		const char *path;
	} filters[] = { { &l->source->ignore, from },
			{ l->request->exclude, at->path },
			{ &l->include, at->path } };
	bool wanted = true;
	int r;

	if (strv_contains(&l->source->omit, from))
		return TREE_SKIP;
	for (size_t i = 0; i < ARRAY_LEN(filters); i++) {
		if (!patterns_match(filters[i].patterns, filters[i].path))
			continue;
		if (!S_ISDIR(at->st.st_mode) ||
		    !patterns_may_except(filters[i].patterns, filters[i].path))
			return TREE_SKIP;
		wanted = false;
	}
	if (strlen(from) >= PATH_MAX)
		r = fail(&l->problem, ENAMETOOLONG, "%.200s...: the path is too long", from);
	else if ((r = entry_find(&node, at->dir, at->name, false)) == -ENOENT)
		return TREE_SKIP;
	else if (r < 0 || (S_ISDIR(node.st.st_mode) && !kernel_may_list(at->dir, at->name)))
		r = fail(&l->problem, EACCES, "cannot read %.200s in %s; name it in .dockerignore",
			 from, l->source->name);
	else
		r = add(l, &node, from, at->path);
	l->failed = r < 0;
	if (wanted)
		l->kept = l->list->n;
	return r;
}

static void file_free(struct source_file *file)
{
	free(file->entry.path);
	free(file->entry.target);
	free(file->from);
}

/* A folder that was entered only in search of exceptions goes again if it had none. */
static int leave(const struct tree_entry *at, void *arg)
{
	struct lister *l = arg;

	if (l->list->n > l->kept)
		file_free(&l->list->v[--l->list->n]);
	return 0;
}

static int walk(struct lister *l, const struct node *folder, const char *from, struct error *err)
{
	static const struct tree_visitor visitor = { .visit = visit, .leave = leave };
	int r;

	l->folder = from;
	l->kept = l->list->n;
	json_object_clear(l->linked);
	r = tree_walk(folder->fd, ".", -1, &visitor, l, err);
	l->folder = NULL;
	return l->failed ? fail(err, -r, "%s", l->problem.text) : r;
}

/* Follows symlinks as if the top were the root. *from is the real path, from the top. */
static int resolve(const struct source *source, const char *path, struct node *node, char **from)
{
	AUTO_FREE char *top = realpath(FD_PATH(source->top), NULL), *real = NULL;
	AUTO_FREE char *absolute = xasprintf("/%s", path);
	AUTO_CLOSE int fd =
		kernel_open(source->top, absolute, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
	int r;

	if (fd < 0)
		return fd;
	real = realpath(FD_PATH(fd), NULL);
	if (!top || !real || !path_below(real, top))
		return -ENOENT;
	*from = xstrdup(path_below(real, top));
	r = entry_find(node, source->top, *from, false);
	if (r == 0 && (is_hidden(source, path, S_ISDIR(node->st.st_mode)) ||
		       is_hidden(source, *from, S_ISDIR(node->st.st_mode))))
		return -ENOKEY;
	return r;
}

static int list_one(struct lister *l, const char *path, bool matched, struct error *err)
{
	const char *name = paths_last_name(path), *where = l->source->name;
	AUTO_ENTRY struct node node = ENTRY_INIT;
	AUTO_FREE char *from = NULL;
	int r = resolve(l->source, path, &node, &from);

	if (matched && (r == -ENOKEY || r == -ENOENT || r == -ENOTDIR))
		return 0;
	if (r == -ENOKEY)
		return fail(err, ENOENT,
			    "%.200s is left out of %s by .dockerignore, or is agentrun's own", path,
			    where);
	if (r == -ENOENT || r == -ENOTDIR)
		return fail(err, ENOENT, "there is no %.200s in %s%s", path, where,
			    l->source->owners ? "" : "; neither .. nor a symlink leads out of it");
	if (r != 0)
		return fail(err, -r, "cannot open %.200s in %s: %s", path, where, strerror(-r));
	if (!S_ISDIR(node.st.st_mode) && patterns_match(l->request->exclude, name))
		return 0;
	r = add(l, &node, from, S_ISDIR(node.st.st_mode) ? "" : name);
	if (r < 0)
		return fail(err, -r, "%s", l->problem.text);
	return S_ISDIR(node.st.st_mode) && !l->request->shallow ? walk(l, &node, from, err) : 0;
}

static bool has_wildcard(const char *path)
{
	return strpbrk(path, "*?[") != NULL;
}

static void match_in(const struct source *source, const char *folder, const char *pattern,
		     struct strv *matches)
{
	AUTO_ENTRY struct node node = ENTRY_INIT;
	AUTO_STRV struct strv names = { 0 };
	AUTO_FREE char *from = NULL, *glob = paths_glob(pattern, strlen(pattern));

	if (resolve(source, folder, &node, &from) < 0 || tree_list(node.fd, &names) < 0)
		return;
	strv_sort_unique(&names);
	for (size_t i = 0; i < names.n; i++)
		if (fnmatch(glob, names.v[i], 0) == 0)
			strv_take(matches, join(folder, names.v[i]));
}

static int list_matches(struct lister *l, const char *pattern, bool matched, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(pattern);
	AUTO_STRV struct strv paths = { 0 };
	size_t total = 0;
	int r = 0;

	if (l->request->literal || !has_wildcard(pattern))
		return list_one(l, pattern, matched, err);
	strv_push(&paths, "");
	for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
		struct strv longer = { 0 };

		for (size_t i = 0; i < paths.n && total + longer.n <= MATCHES_MAX; i++)
			match_in(l->source, paths.v[i], name, &longer);
		strv_free(&paths);
		paths = longer;
		if ((total += paths.n) > MATCHES_MAX)
			return fail(err, E2BIG, "%.200s matches more than %u paths", pattern,
				    MATCHES_MAX);
	}
	for (size_t i = 0; r == 0 && i < paths.n; i++)
		r = list_one(l, paths.v[i], true, err);
	return r;
}

/* The folders above "/./", or else none, are not kept. The rest selects among what they hold. */
static int list_with_parents(struct lister *l, struct error *err)
{
	const char *path = l->request->path, *pivot = strstr(path, "/./");
	AUTO_FREE char *above = xstrndup(path, pivot ? (size_t)(pivot - path) : 0);
	AUTO_FREE char *folder = paths_absolute("/", above), *whole = paths_absolute("/", path);
	AUTO_FREE char *below = paths_absolute("/", pivot ? pivot + 3 : path);
	AUTO_FREE char *exception = xasprintf("!%s", below), *from = NULL;
	AUTO_ENTRY struct node node = ENTRY_INIT;
	int r = 0;

	if (!has_wildcard(path) && resolve(l->source, whole + 1, &node, &from) < 0)
		return list_one(l, whole + 1, false, err); /* which says why */
	if (below[1])
		r = patterns_add(&l->include, "*", err) ?:
							  patterns_add(&l->include, exception, err);
	return r ?: list_matches(l, folder + 1, false, err);
}

int source_list(const struct source *source, const struct source_request *request,
		struct source_list *list, struct error *err)
{
	AUTO_FREE char *path = paths_absolute("/", request->path);
	struct lister l = { source, request, list, .linked = json_object() };
	int r = request->parents ? list_with_parents(&l, err) :
				   list_matches(&l, path + 1, false, err);

	json_decref(l.linked);
	strv_free(&l.include);
	return r;
}

static int compare_files(const void *a, const void *b)
{
	return memcmp(a, b, SHA256_SIZE);
}

/* A folder's files come in the order that the disk has them in, which must not count. */
void source_list_hash(const struct source_list *list, struct sha256 *hash)
{
	AUTO_FREE uint8_t *each = xcalloc(list->n + 1, SHA256_SIZE);
	size_t named = 0;

	for (size_t i = 0; i < list->n; i++) {
		const struct layer_entry *e = &list->v[i].entry;
		AUTO_BUF struct buf text = { 0 };

		named += list->v[i].named;
		buf_printf(&text, "%zu %c %o %u %u %s%c%s%c", named, e->kind, e->mode, e->uid,
			   e->gid, e->path, 0, e->target ?: "", 0);
		buf_add(&text, e->digest, sizeof(e->digest));
		sha256(text.data, text.len, each + i * SHA256_SIZE);
	}
	qsort(each, list->n, SHA256_SIZE, compare_files);
	sha256_add(hash, each, list->n * SHA256_SIZE);
}

int source_open(const struct source_file *file, struct error *err)
{
	AUTO_ENTRY struct node node = ENTRY_INIT;
	int r = entry_find(&node, file->top, file->from, false);

	if (r == -ENOENT || r == -ENOTDIR || (r == 0 && !S_ISREG(node.st.st_mode)))
		return fail(err, ESTALE, "%.200s keeps changing", file->from);
	r = r ?: entry_open(&node);
	return r < 0 ? fail(err, -r, "cannot read %.200s: %s", file->from, strerror(-r)) : r;
}

void source_list_free(struct source_list *list)
{
	for (size_t i = 0; i < list->n; i++)
		file_free(&list->v[i]);
	free(list->v);
	*list = (struct source_list){ 0 };
}
