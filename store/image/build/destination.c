#include "store/image/build/destination.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"

#define SYMLINKS_MAX 40
#define TABLE_MAX (16U << 20)

int destination_open(struct destination *to, const char *state, const struct snapshot *image,
		     struct error *err)
{
	int r = image_draft_open(&to->draft, state, err);

	to->added = json_object();
	if (r == 0 && image->pin >= 0 && (r = image_draft_add_image(&to->draft, image, err)) == 0)
		to->root = to->draft.layers[0]->root;
	return r ?: image_draft_add_layer(&to->draft, &to->layer, err);
}

void destination_close(struct destination *to)
{
	image_draft_close(&to->draft);
	json_decref(to->added);
	strv_free(&to->cleared);
}

static const struct layer_entry *find_added(struct destination *to, const char *real)
{
	const json_t *index;

	for (; to->n_added < to->layer->n; to->n_added++)
		json_object_set_new_nocheck(to->added, to->layer->v[to->n_added].path,
					    json_integer((json_int_t)to->n_added));
	index = json_object_get(to->added, real);
	return index ? &to->layer->v[json_integer_value(index)] : NULL;
}

static int find_in_image(const struct destination *to, const char *real, struct node *node)
{
	for (size_t i = 0; i < to->cleared.n; i++)
		if (path_below(real, to->cleared.v[i]))
			return -ENOENT;
	return to->root < 0 ? -ENOENT : entry_find(node, to->root, real, false);
}

/* The type of what is at a real path, or 0. A symlink's text is appended to `target`. */
static mode_t look_up(struct destination *to, const char *real, struct buf *target)
{
	const struct layer_entry *entry = find_added(to, real);
	AUTO_ENTRY struct node node = ENTRY_INIT;

	if (!*real)
		return S_IFDIR;
	if (entry && entry->kind == LAYER_SYMLINK)
		buf_add_str(target, entry->target);
	if (entry && (entry->kind == LAYER_WHITEOUT || entry->kind == LAYER_DEVICE))
		return 0;
	if (entry)
		return entry->kind == LAYER_HARD_LINK ? S_IFREG : layer_true_mode(entry) & S_IFMT;
	if (find_in_image(to, real, &node) < 0 ||
	    (S_ISLNK(node.st.st_mode) && entry_read(&node, PATH_MAX, target) < 0))
		return 0;
	return node.st.st_mode & S_IFMT;
}

static void go_up(struct buf *path)
{
	const char *slash = path->len ? memrchr(path->data, '/', path->len) : NULL;

	buf_truncate(path, slash ? (size_t)(slash - path->data) : 0);
}

int destination_find(struct destination *to, const char *path, bool follow, char **real,
		     struct error *err)
{
	AUTO_FREE char *names = xstrdup(path);
	AUTO_BUF struct buf at = { 0 };
	mode_t type = S_IFDIR;
	int symlinks = 0;

	for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
		AUTO_BUF struct buf target = { 0 };

		if (!*name || strcmp(name, ".") == 0)
			continue;
		if (type && type != S_IFDIR)
			return fail(err, ENOTDIR, "/%.200s is a file in the image", at.data);
		if (strcmp(name, "..") == 0)
			go_up(&at);
		else
			buf_printf(&at, "%s%s", at.len ? "/" : "", name);
		if (at.len >= PATH_MAX || symlinks > SYMLINKS_MAX)
			return fail(err, ELOOP, "%.200s is too long, or has too many symlinks",
				    path);
		type = look_up(to, buf_str(&at), &target);
		if (type != S_IFLNK || (!rest && !follow))
			continue;
		symlinks++;
		go_up(&at);
		if (*buf_str(&target) == '/')
			buf_truncate(&at, 0);
		buf_printf(&target, "/%s", rest ?: "");
		free(names);
		rest = names = buf_take(&target);
		type = S_IFDIR;
	}
	*real = buf_take(&at);
	return (int)type;
}

int destination_make_folders(struct destination *to, const char *real,
			     const struct layer_entry *model, struct strv *made, struct error *err)
{
	int r = 0;

	for (const char *end = real; r == 0 && *end;) {
		struct layer_entry folder = *model;
		AUTO_BUF struct buf ignored = { 0 };
		AUTO_FREE char *path = NULL;
		mode_t type;

		end = strchrnul(end + 1, '/');
		folder.path = path = xstrndup(real, (size_t)(end - real));
		folder.kind = LAYER_FOLDER;
		type = look_up(to, path, &ignored);
		if (type && type != S_IFDIR)
			return fail(err, ENOTDIR, "/%.200s is a file in the image", path);
		if (!type)
			r = layer_add(to->layer, &folder, -1, err);
		if (!type && made)
			strv_push(made, path);
	}
	return r;
}

int destination_clear(struct destination *to, const char *real, struct error *err)
{
	strv_push(&to->cleared, real);
	return layer_add(to->layer,
			 &(struct layer_entry){ .kind = LAYER_WHITEOUT, .path = (char *)real }, -1,
			 err);
}

void destination_read(struct destination *to, const char *path, struct buf *text)
{
	AUTO_ENTRY struct node node = ENTRY_INIT;
	AUTO_FREE char *real = NULL;
	const struct layer_entry *entry;

	if (destination_find(to, path, true, &real, NULL) != S_IFREG)
		return;
	entry = find_added(to, real);
	if (entry)
		(void)!read_file(to->layer->files, LAYER_NUMBER((size_t)(entry - to->layer->v)),
				 TABLE_MAX, text);
	else if (find_in_image(to, real, &node) == 0)
		(void)!entry_read(&node, TABLE_MAX, text);
}

enum { FIELD_NAME, FIELD_ID = 2, FIELD_GID, FIELD_HOME = 5, FIELDS };

static bool parse_id(const char *text, uint32_t *id)
{
	uint64_t number;

	if (!text_to_u64(text, UINT32_MAX - 1, &number))
		return false;
	*id = (uint32_t)number;
	return true;
}

/* Cuts up the table as far as the first row that has `value` in that column. */
static bool find_row(char *table, int column, const char *value, const char *row[static FIELDS])
{
	for (char *line; (line = strsep(&table, "\n"));) {
		for (int i = 0; i < FIELDS; i++)
			row[i] = strsep(&line, ":") ?: "";
		if (strcmp(row[column], value) == 0)
			return true;
	}
	return false;
}

static int find_group(struct destination *to, const char *name, uint32_t *gid, struct error *err)
{
	AUTO_BUF struct buf table = { 0 };
	const char *row[FIELDS];

	if (parse_id(name, gid))
		return 0;
	destination_read(to, "/etc/group", &table);
	if (find_row(table.data, FIELD_NAME, name, row) && parse_id(row[FIELD_ID], gid))
		return 0;
	*gid = 0;
	return strcmp(name, "root") == 0 ?
		       0 :
		       fail(err, ENOENT, "the image's /etc/group has no group '%.80s'", name);
}

int destination_identify(struct destination *to, const char *text, bool chown, struct identity *who,
			 struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	AUTO_BUF struct buf table = { 0 };
	const char *row[FIELDS], *user;
	char *group = copy;
	bool number, found;
	uint32_t own = 0;
	int r = 0;

	*who = (struct identity){ 0 };
	user = strsep(&group, ":");
	user = *user && strcmp(user, "root") != 0 ? user : "0";
	number = parse_id(user, &who->uid);
	destination_read(to, "/etc/passwd", &table);
	found = find_row(table.data, number ? FIELD_ID : FIELD_NAME, user, row) &&
		parse_id(row[FIELD_ID], &who->uid) && parse_id(row[FIELD_GID], &own);
	if (!found && !number)
		return fail(err, ENOENT, "the image's /etc/passwd has no user '%.80s'", user);
	who->gid = number && chown ? who->uid : own;
	if (group && *group)
		r = find_group(to, group, &who->gid, err);
	if (r == 0 && found) {
		who->home = xstrdup(row[FIELD_HOME]);
		who->plain = who->gid == own;
	}
	return r;
}
