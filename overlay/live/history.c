/*
 * An agent's commits are on the user's branches by the next run, so the project keeps two files.
 * "unproved" has the ids of the held-back files that came by a commit during a run. "base" has the
 * branches' commits from before every run whose new commits have not been listed, because it is
 * still going or has crashed. Each run holds a shared lock on that. Both have an id on each line.
 */
#include "overlay/live/history.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/install.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "base/tree.h"
#include "overlay/git/config.h"

#define TEXT_MAX (256 << 20)
#define SHA1_HEX 40

static size_t id_length(const char *text)
{
	return strspn(text, "0123456789abcdef");
}

static void set_ref(json_t *refs, const char *name, const char *text)
{
	json_object_set_new_nocheck(
		refs, name, json_stringn(text, id_length(text) < SHA1_HEX ? 0 : id_length(text)));
}

static void read_ref(json_t *refs, const char *folder, const char *name)
{
	AUTO_FREE char *line = git_read_line(folder, name, "");

	if (line && (id_length(line) >= SHA1_HEX || text_after(line, "ref:")))
		set_ref(refs, name, line);
}

static int find_loose(const struct tree_entry *entry, void *names)
{
	if (!S_ISDIR(entry->st.st_mode) && !text_ends_with(entry->name, ".lock"))
		strv_take(names, path_join("refs", entry->path));
	return 0;
}

/* Git tries a name in its own folder first, so a file "main" there would be a ref. */
static void read_lookalikes(json_t *refs, const char *git_dir)
{
	AUTO_STRV struct strv names = { 0 };
	const char *name;
	json_t *id;

	json_object_foreach(refs, name, id)
		if (text_after(name, "refs/heads/"))
			strv_push(&names, name + strlen("refs/heads/"));
	for (size_t i = 0; i < names.n; i++)
		read_ref(refs, git_dir, names.v[i]);
}

static json_t *read_refs(const struct live_history *h)
{
	static const struct tree_visitor finder = { .visit = find_loose };
	AUTO_FREE char *packed = path_join(h->place.common_dir, "packed-refs");
	AUTO_FREE char *loose = path_join(h->place.common_dir, "refs");
	AUTO_STRV struct strv names = { 0 };
	AUTO_BUF struct buf text = { 0 };
	json_t *refs = json_object();

	(void)!git_read_file(packed, TEXT_MAX, &text);
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
		if (id_length(line) && line[id_length(line)])
			set_ref(refs, line + id_length(line) + 1, line);
	(void)!tree_walk(AT_FDCWD, loose, -1, &finder, &names, NULL);
	for (size_t i = 0; i < names.n; i++)
		read_ref(refs, h->place.common_dir, names.v[i]);
	read_ref(refs, h->place.git_dir, "HEAD");
	read_lookalikes(refs, h->place.common_dir);
	return refs;
}

json_t *live_history_read_refs(struct live_history *h)
{
	return h->place.git_dir || git_place_at(&h->place, h->workspace) ? read_refs(h) : NULL;
}

/* An agent may push to the branches agent/NAME, so those of a remote prove nothing. */
static void add_branches(const json_t *refs, struct strv *ids)
{
	const char *name;
	json_t *id;

	json_object_foreach((json_t *)refs, name, id)
		if (json_string_length(id) &&
		    (!strcmp(name, "HEAD") || !strcmp(name, "refs/stash") ||
		     text_after(name, "refs/heads/") ||
		     (text_after(name, "refs/remotes/") && !strstr(name, "/agent/"))))
			strv_push(ids, json_string_value(id));
	strv_sort_unique(ids);
}

static void read_whole(int fd, struct buf *text)
{
	if (lseek(fd, 0, SEEK_SET) == 0)
		(void)!read_all(fd, TEXT_MAX, text);
}

static void add_lines(struct buf *text, const char *prefix, const struct strv *ids)
{
	for (size_t i = 0; i < ids->n; i++)
		buf_printf(text, "%s%s\n", prefix, ids->v[i]);
}

/* It has an empty line at least, since a repository may have no commit yet. */
static void take_base(struct live_history *h, struct strv *ids)
{
	AUTO_BUF struct buf text = { 0 };

	read_whole(h->base, &text);
	if (!text.len) {
		add_branches(h->refs, ids);
		add_lines(&text, "", ids);
		buf_add_char(&text, '\n');
		if (write_all(h->base, text.data, text.len) < 0)
			strv_free(ids);
		return;
	}
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			strv_push(ids, line);
	strv_sort_unique(ids);
}

static int open_kept(const char *project, const char *name)
{
	AUTO_FREE char *path = path_join(project, name);

	return open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

/* Git writes this file in place, and the agent will get one of its own. */
void live_history_open_fetch_head(struct live_history *h)
{
	const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	AUTO_FREE char *path = path_join(h->place.git_dir, "FETCH_HEAD");
	struct stat st;

	h->fetch_head = open(path, flags | O_CREAT | O_EXCL, 0666);
	h->made_fetch_head = h->fetch_head >= 0;
	if (!h->made_fetch_head)
		h->fetch_head = open(path, flags);
	else if (stat(h->place.git_dir, &st) == 0)
		(void)!fchown(h->fetch_head, st.st_uid, st.st_gid);
	if (fstat(h->fetch_head, &st) < 0 || !S_ISREG(st.st_mode) || st.st_nlink > 1)
		close_fd(&h->fetch_head);
	(void)flock(h->fetch_head, LOCK_SH | LOCK_NB);
}

void live_history_open(struct live_history *h, const char *workspace, const char *project)
{
	*h = (struct live_history){ .workspace = workspace,
				    .fetch_head = -1,
				    .lister_done = -1,
				    .listing = -1,
				    .base = open_kept(project, "base-v1"),
				    .unproved = open_kept(project, "unproved-v1") };
	(void)flock(h->base, LOCK_SH);
	h->refs = live_history_read_refs(h);
	if (h->base >= 0 && h->unproved >= 0)
		take_base(h, &h->to_ask);
}

void live_history_close(struct live_history *h)
{
	AUTO_FREE char *path =
		h->made_fetch_head ? path_join(h->place.git_dir, "FETCH_HEAD") : NULL;
	struct stat ours, there;

	if (h->lister)
		(void)subprocess_kill(h->lister);
	if (path && flock(h->fetch_head, LOCK_EX | LOCK_NB) == 0 &&
	    fstat(h->fetch_head, &ours) == 0 && lstat(path, &there) == 0 &&
	    ours.st_ino == there.st_ino && !ours.st_size)
		(void)unlink(path);
}

static void start_lister(struct live_history *h, const struct buf *commits)
{
	AUTO_CLOSE int in = memory_file("commits", buf_str(commits), commits->len);
	AUTO_FREE char *program = NULL;
	pid_t pid;

	replace_fd(&h->listing, memfd_create("listing", MFD_CLOEXEC));
	if (install_path(INSTALL_LIBEXEC "agentrun-history", &program, NULL) < 0)
		return;
	pid = subprocess_start(
		&(struct subprocess){ .argv = (char *[]){ program, (char *)h->workspace,
							  h->place.common_dir, NULL },
				      .death_signal = SIGKILL,
				      SUBPROCESS_FDS(in, h->listing, DEV_NULL) },
		NULL);
	h->lister = MAX(pid, 0);
	if (pid > 0)
		h->lister_done = (int)syscall(SYS_pidfd_open, pid, 0);
}

/* Returns whether the list is complete. */
static bool end_lister(struct live_history *h, struct known *into, const char *except)
{
	const int status = h->lister ? subprocess_wait(h->lister) : -1;
	AUTO_BUF struct buf listing = { 0 };

	h->lister = 0;
	close_fd(&h->lister_done);
	read_whole(h->listing, &listing);
	close_fd(&h->listing);
	return known_add_listed(into, &listing, except) && status == 0;
}

static void learn(struct live_history *h)
{
	AUTO_BUF struct buf unproved = { 0 };

	read_whole(h->unproved, &unproved);
	(void)end_lister(h, &h->known, buf_str(&unproved));
}

bool live_history_update(struct live_history *h)
{
	AUTO_BUF struct buf commits = { 0 };

	if (h->lister && poll(&(struct pollfd){ h->lister_done, POLLIN, 0 }, 1, 0) > 0)
		learn(h);
	if (!h->lister && h->to_ask.n && h->place.git_dir) {
		add_lines(&commits, "", &h->to_ask);
		for (size_t i = 0; i < h->to_ask.n; i++)
			strv_push(&h->asked, h->to_ask.v[i]);
		strv_sort_unique(&h->asked);
		strv_free(&h->to_ask);
		start_lister(h, &commits);
	}
	return h->lister;
}

void live_history_wait(struct live_history *h)
{
	while (live_history_update(h))
		learn(h);
}

/* A line is "ID\t[not-for-merge]\tbranch 'NAME' of URL", where "." is this repository. */
void live_history_see_fetch(struct live_history *h)
{
	AUTO_BUF struct buf text = { 0 };

	if (h->trusts_fetch_head)
		read_whole(h->fetch_head, &text);
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && rest;) {
		const bool foreign = strstr(line, "\tbranch '") && !strstr(line, " 'agent/") &&
				     !text_ends_with(line, " of .");

		line[id_length(line)] = '\0';
		if (foreign && h->unproved >= 0 && !strv_sorted_contains(&h->asked, line))
			strv_push(&h->to_ask, line);
	}
	strv_sort_unique(&h->to_ask);
	(void)live_history_update(h);
}

bool live_history_list_new(struct live_history *h, const json_t *refs, struct known *found)
{
	AUTO_STRV struct strv now = { 0 }, new = { 0 };
	AUTO_BUF struct buf commits = { 0 };

	add_branches(refs, &now);
	for (size_t i = 0; i < now.n; i++)
		if (!strv_sorted_contains(&h->asked, now.v[i]) &&
		    !strv_sorted_contains(&h->to_ask, now.v[i]))
			strv_push(&new, now.v[i]);
	if (!new.n)
		return true;
	live_history_wait(h);
	buf_add_str(&commits, KNOWN_LIST_WHOLE);
	add_lines(&commits, "^", &h->asked);
	add_lines(&commits, "", &new);
	start_lister(h, &commits);
	return end_lister(h, found, "");
}

void live_history_settle(struct live_history *h, const struct buf *unproved, bool whole)
{
	if (write_all(h->unproved, buf_str(unproved), unproved->len) == 0 && whole &&
	    flock(h->base, LOCK_EX | LOCK_NB) == 0)
		(void)!ftruncate(h->base, 0);
}
