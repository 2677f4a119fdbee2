/* Finds the host's files that paths.list names. */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/install.h"
#include "base/io.h"
#include "base/lines.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/mount/system_files.h"

#define LIST INSTALL_SHARE "system/paths.list"
#define LIST_MAX (1 << 20)
#define COPIED_MAX 24 /* entries of one folder; with more, a bind is cheaper than checking them */

struct folder {
	const char *path;
	struct strv copied, watched;
};

static bool is_public(const struct stat *st)
{
	const mode_t needed = S_ISDIR(st->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;

	return (S_ISDIR(st->st_mode) || S_ISREG(st->st_mode) || S_ISLNK(st->st_mode)) &&
	       (st->st_mode & needed) == needed;
}

static int note(const struct tree_entry *entry, void *arg)
{
	struct folder *folder = arg;
	AUTO_FREE char *path = path_join(folder->path, entry->path);

	if (!S_ISLNK(entry->st.st_mode)) /* a link cannot change unless its folder does */
		strv_push(&folder->watched, path);
	if (!is_public(&entry->st))
		return TREE_SKIP;
	strv_push(&folder->copied, path);
	return folder->copied.n > COPIED_MAX ? -E2BIG : 0;
}

static void append(struct strv *list, const struct strv *more)
{
	for (size_t i = 0; i < more->n; i++)
		strv_push(list, more->v[i]);
}

static void add_folder(struct system_files *files, const char *path)
{
	static const struct tree_visitor visitor = { .visit = note };
	struct folder folder = { .path = path };

	if (path_below(path, "/etc") &&
	    tree_walk(AT_FDCWD, path, -1, &visitor, &folder, NULL) == 0) {
		strv_push(&files->watched, path);
		strv_push(&files->copied, path);
		append(&files->copied, &folder.copied);
		append(&files->watched, &folder.watched);
	} else {
		strv_push(&files->bound, path);
	}
	strv_free(&folder.copied);
	strv_free(&folder.watched);
}

static void add_entry(struct system_files *files, const char *path)
{
	struct stat st;

	if (lstat(path, &st) < 0)
		return;
	if (S_ISDIR(st.st_mode) && is_public(&st)) {
		add_folder(files, path);
	} else if (path_below(path, "/etc")) {
		if (!S_ISLNK(st.st_mode))
			strv_push(&files->watched, path);
		if (is_public(&st))
			strv_push(&files->copied, path);
	}
}

/* Watches the folder, or the nearest one above it that there is. Returns whether it can be used. */
static bool enter(struct system_files *files, const char *path)
{
	AUTO_FREE char *walked = xstrdup(path);
	char *slash = walked;
	struct stat st;

	do {
		slash = strchr(slash + 1, '/');
		if (slash)
			*slash = '\0';
		if (lstat(walked, &st) < 0 || !S_ISDIR(st.st_mode))
			return false;
		strv_push(&files->watched, walked);
		if (slash)
			*slash = '/';
	} while (slash && is_public(&st));
	return is_public(&st);
}

static void add_matches(struct system_files *files, const char *pattern)
{
	AUTO_FREE char *copy = xstrdup(pattern);
	const char *name = strrchr(pattern, '/') + 1, *folder = dirname(copy);
	AUTO_STRV struct strv names = { 0 };
	AUTO_CLOSE int dir = -1;

	if (!enter(files, folder))
		return;
	if (!strchr(name, '*'))
		strv_push(&names, name);
	else if ((dir = kernel_open(AT_FDCWD, folder, O_PATH, 0)) < 0 || tree_list(dir, &names) < 0)
		return;
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *path = path_join(folder, names.v[i]);

		if (text_glob(name, names.v[i]))
			add_entry(files, path);
	}
}

static int take_line(struct system_files *files, struct strv *never, const char *line,
		     struct error *err)
{
	if (!*line || *line == '#')
		return 0;
	if (text_after(line, "!/etc/"))
		strv_push(never, line + 1);
	else if ((text_after(line, "/etc/") || text_after(line, "/var/")) && !strstr(line, "/..") &&
		 !text_ends_with(line, "/"))
		add_matches(files, line);
	else
		return fail(err, EINVAL, "expected a path in /etc or /var, or ! and one in /etc");
	return 0;
}

int system_survey(struct system_files *files, struct error *err)
{
	AUTO_STRV struct strv never = { 0 };
	AUTO_LINES struct lines lines = { 0 };
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *path = NULL;
	int r = install_path(LIST, &path, err);
	char *line;

	if (r < 0)
		return r;
	if (read_file(AT_FDCWD, path, LIST_MAX, &text) < 0)
		return fail_errno(err, "cannot read %s", path);
	r = lines_open(&lines, buf_str(&text), text.len, "#", err);
	while (r == 0 && (r = lines_next(&lines, &line, err)) > 0)
		r = take_line(files, &never, blanks_trim(line), err);
	if (r < 0) {
		lines_locate(&lines, path, err);
		return r;
	}
	system_survey_packages(files, &never);
	strv_push(&files->watched, path);
	strv_push(&files->watched, "/proc/self/exe");
	strv_push(&files->watched, "/etc/passwd");
	strv_push(&files->watched, "/etc/group");
	strv_sort_unique(&files->watched);
	strv_sort_unique(&files->copied);
	strv_sort_unique(&files->bound);
	return 0;
}
