#include "overlay/changes/crawl.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"

void crawl_add(struct crawl *crawl, size_t layer, int top, const char *path, ino_t ino)
{
	ARRAY_PUSH(crawl->queue, crawl->n, (struct crawl_folder){ layer, top, xstrdup(path), ino });
}

static DIR *open_folder(const struct crawl_folder *folder)
{
	AUTO_CLOSE int fd =
		kernel_open(folder->top, *folder->path ? folder->path : ".", O_RDONLY | O_DIRECTORY,
			    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	struct stat st;
	DIR *listing;

	if (fd < 0 || fstat(fd, &st) < 0 || (folder->ino && st.st_ino != folder->ino))
		return NULL;
	listing = fdopendir(fd);
	if (listing)
		(void)take_fd(&fd);
	return listing;
}

static enum crawl_event end_folder(struct crawl *crawl, bool whole)
{
	(void)closedir(take_ptr(crawl->listing));
	return whole ? CRAWL_LISTED : CRAWL_NOTHING;
}

enum crawl_event crawl_next(struct crawl *crawl, struct crawl_entry *entry)
{
	const struct dirent *d;

	if (!crawl->listing) {
		if (crawl->next == crawl->n)
			return CRAWL_DONE;
		crawl->listing = open_folder(&crawl->queue[crawl->next++]);
		return CRAWL_NOTHING;
	}
	entry->folder = crawl->queue[crawl->next - 1];
	entry->dir = dirfd(crawl->listing);
	do {
		errno = 0;
		d = readdir(crawl->listing);
	} while (d && (strcmp(d->d_name, ".") == 0 || strcmp(d->d_name, "..") == 0));
	if (!d)
		return end_folder(crawl, errno == 0 && fstat(entry->dir, &entry->st) == 0);
	if (fstatat(entry->dir, d->d_name, &entry->st, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
		return errno == ENOENT ? CRAWL_NOTHING : end_folder(crawl, false);
	buf_truncate(&crawl->path, 0);
	buf_printf(&crawl->path, "%s%s%s", entry->folder.path, *entry->folder.path ? "/" : "",
		   d->d_name);
	entry->name = d->d_name;
	entry->path = buf_str(&crawl->path);
	return CRAWL_ENTRY;
}

void crawl_free(struct crawl *crawl)
{
	if (crawl->listing)
		(void)closedir(crawl->listing);
	for (size_t i = 0; i < crawl->n; i++)
		free(crawl->queue[i].path);
	free(crawl->queue);
	buf_free(&crawl->path);
	*crawl = (struct crawl){ 0 };
}
