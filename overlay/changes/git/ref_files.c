#include "overlay/changes/git/ref_files.h"

#include <fcntl.h>
#include <git2.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/tree_entry.h"
#include "overlay/changes/git/lock.h"

#define SYMBOLIC "ref: "
#define SYMBOLIC_DEPTH_MAX 5 /* as in git */
#define REF_NAME_MAX 1024
#define REF_PART_MAX 250 /* which leaves room for ".lock" */

static bool starts_with_id(const char *text, char end)
{
	return strspn(text, "0123456789abcdef") == REF_ID_HEX && text[REF_ID_HEX] == end;
}

bool ref_name_is_valid(const char *name)
{
	int valid = 0;

	for (const char *at = name; at; at = strchr(at + 1, '/'))
		if (strcspn(at + (*at == '/'), "/") > REF_PART_MAX)
			return false;
	return text_after(name, "refs/") && strlen(name) <= REF_NAME_MAX && !strchr(name, '\x7f') &&
	       git_reference_name_is_valid(&valid, name) == 0 && valid;
}

char *ref_parse(const char *text)
{
	AUTO_FREE char *line = xstrndup(text, strcspn(text, "\r\n"));
	const char *target = ref_target(line);

	return (target ? ref_name_is_valid(target) : starts_with_id(line, '\0')) ? take_ptr(line) :
										   NULL;
}

const char *ref_target(const char *value)
{
	return value ? text_after(value, SYMBOLIC) : NULL;
}

bool ref_equal(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *ref_get(const json_t *table, const char *name)
{
	return json_string_value(json_object_get(table, name));
}

void ref_set(json_t *table, const char *name, const char *value)
{
	if (value)
		json_object_set_new_nocheck(table, name, json_string_nocheck(value));
	else
		json_object_del(table, name);
}

const char *ref_resolve(const json_t *table, const char *value)
{
	for (int depth = 0; ref_target(value); depth++)
		value = depth < SYMBOLIC_DEPTH_MAX ? ref_get(table, ref_target(value)) : NULL;
	return value;
}

json_t *ref_parse_packed(const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	json_t *table = json_object();

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		if (starts_with_id(line, ' ')) {
			line[REF_ID_HEX] = '\0';
			ref_set(table, line + REF_ID_HEX + 1, line);
		}
	}
	return table;
}

int ref_read_file(int dir, const char *path, struct buf *text)
{
	AUTO_ENTRY struct node file = ENTRY_INIT;
	int r = entry_find(&file, dir, path, false);

	if (r == -ENOENT || r == -ENOTDIR || (r == 0 && S_ISDIR(file.st.st_mode)))
		return 0;
	return r ?: entry_read(&file, REF_FILE_MAX, text);
}

static int read_loose(const struct tree_entry *entry, void *table)
{
	AUTO_FREE char *name = path_join("refs", entry->path), *value = NULL;
	AUTO_BUF struct buf text = { 0 };
	int r = S_ISREG(entry->st.st_mode) ? ref_read_file(entry->dir, entry->name, &text) : 0;

	if (r == 0 && !text_ends_with(name, ".lock") && (value = ref_parse(buf_str(&text))))
		ref_set(table, name, value);
	return r;
}

/* `git pack-refs` writes the packed file before it removes the others, so that is read last. */
int ref_read_all(int dir, json_t *table, struct error *err)
{
	static const struct tree_visitor visitor = { .visit = read_loose };
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *packed = NULL;
	const char *name;
	json_t *value;
	int r = tree_walk(dir, "refs", -1, &visitor, table, NULL) ?:
			ref_read_file(dir, "packed-refs", &text);

	if (r < 0)
		return fail(err, -r, "cannot read the repository's refs: %s", strerror(-r));
	packed = ref_parse_packed(buf_str(&text));
	json_object_foreach(packed, name, value)
		if (!ref_get(table, name))
			json_object_set_nocheck(table, name, value);
	return 0;
}

/* The start of the ref's line in the text of packed-refs, or NULL. */
static const char *find_packed(const struct buf *packed, const char *name)
{
	AUTO_FREE char *end = xasprintf(" %s\n", name);
	const char *found = strstr(buf_str(packed), end);

	return found && found - packed->data >= REF_ID_HEX ? found - REF_ID_HEX : NULL;
}

static int expect(int dir, const char *name, const char *old, struct error *err)
{
	AUTO_BUF struct buf loose = { 0 }, packed = { 0 };
	AUTO_FREE char *now = NULL;
	const char *line;
	int r = ref_read_file(dir, name, &loose);

	if (r == 0 && !(now = ref_parse(buf_str(&loose))))
		r = ref_read_file(dir, "packed-refs", &packed);
	if (r < 0)
		return fail(err, -r, "cannot read git's %.300s: %s", name, strerror(-r));
	if ((line = find_packed(&packed, name)))
		now = xstrndup(line, REF_ID_HEX);
	return ref_equal(now, old) ? 0 : fail(err, ESTALE, "git's %.300s changed just now", name);
}

/* The lock stays, as in git, or `git pack-refs` could bring the ref back before it is gone. */
static int remove_packed(struct lock *lock, int dir, const char *name, struct error *err)
{
	AUTO_BUF struct buf old = { 0 }, new = { 0 };
	AUTO_LOCK struct lock draft = LOCK_INIT;
	const char *line, *next;
	int r = lock_take(lock, dir, "packed-refs", err);

	if (r == 0 && (r = ref_read_file(dir, "packed-refs", &old)) < 0)
		return fail(err, -r, "cannot read git's packed-refs: %s", strerror(-r));
	if (r < 0 || !(line = find_packed(&old, name)))
		return r;
	next = strchr(line, '\n') + 1;
	if (*next == '^') /* the commit of an annotated tag */
		next += strcspn(next, "\n") + (strchr(next, '\n') != NULL);
	buf_add(&new, old.data, (size_t)(line - old.data));
	buf_add_str(&new, next);
	return lock_take(&draft, dir, "packed-refs.agentrun", err) ?:
		       lock_write(&draft, new.data, new.len, err)  ?:
		       lock_rename(&draft, lock->name, err);
}

/* Removes the empty folders above a path, short of the first `keep` of them. */
static void remove_empty_folders(int dir, const char *path, size_t keep)
{
	AUTO_FREE char *folder = xstrdup(path);
	char *kept = folder, *slash;

	while (kept && keep--)
		kept = strchr(kept + 1, '/');
	while (kept && (slash = strrchr(folder, '/')) > kept) {
		*slash = '\0';
		if (unlinkat(dir, folder, AT_REMOVEDIR) < 0)
			break;
	}
}

static int delete_ref(struct lock *lock, int dir, const char *name, struct error *err)
{
	AUTO_FREE char *log = reflog_path(name);
	AUTO_LOCK struct lock packed = LOCK_INIT;
	int r = remove_packed(&packed, dir, name, err);

	if (r < 0)
		return r;
	(void)unlinkat(dir, log, 0);
	if (unlinkat(lock->dir, lock->name, 0) < 0 && errno != ENOENT)
		return fail_errno(err, "cannot remove git's %.300s", name);
	lock_release(lock);
	remove_empty_folders(dir, name, 2);
	remove_empty_folders(dir, log, 3);
	return 0;
}

static int append_log(int dir, const char *name, const struct buf *lines, struct error *err)
{
	AUTO_FREE char *path = reflog_path(name);
	AUTO_CLOSE int fd = -1;
	off_t size;
	int r;

	if (lock_start_log(dir, path, lines->data, lines->len))
		return 0;
	fd = lock_open_log(dir, path);
	size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	r = fd < 0 ? fd : write_all(fd, lines->data, lines->len);
	if (r == 0 && fsync(fd) < 0)
		r = -errno;
	if (r == 0)
		return 0;
	(void)!ftruncate(fd, size); /* a full disk leaves no half line */
	return fail(err, -r, "cannot write git's %.300s: %s", path, strerror(-r));
}

int ref_update(int dir, const char *name, const char *old, const char *value, const struct buf *log,
	       struct error *err)
{
	AUTO_FREE char *line = xasprintf("%s\n", value ?: "");
	AUTO_LOCK struct lock lock = LOCK_INIT;
	int r = lock_take(&lock, dir, name, err) ?: expect(dir, name, old, err);

	if (r < 0 || !value)
		return r ?: delete_ref(&lock, dir, name, err);
	if (log && log->len)
		r = append_log(dir, name, log, err);
	return r < 0 || ref_equal(old, value) ? r : lock_commit(&lock, line, strlen(line), err);
}

char *reflog_path(const char *name)
{
	if (text_after(name, "refs/"))
		return path_join("logs", name);
	return xasprintf("%.*slogs/HEAD", (int)(strlen(name) - strlen("HEAD")), name);
}

void reflog_parse(const char *text, struct strv *lines)
{
	for (const char *end; (end = strchr(text, '\n')); text = end + 1)
		if (starts_with_id(text, ' ') && starts_with_id(reflog_new_id(text), ' '))
			strv_take(lines, xstrndup(text, (size_t)(end - text)));
}
