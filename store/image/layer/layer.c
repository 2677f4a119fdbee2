#include "store/image/layer/layer.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/tree.h"

/* All of an image's layers are in memory at once, so the limit is on their sum. */
static _Atomic size_t total_size;

const char *layer_number(char out[static 24], size_t n)
{
	(void)snprintf(out, 24, "%zu", n);
	return out;
}

/* Without ".", and without "/" at either end. NULL for one that has "..", or is too long. */
static char *clean_path(const char *path)
{
	AUTO_FREE char *clean = xmalloc(strlen(path) + 1);
	char *end = clean;

	for (size_t len; *(path += strspn(path, "/")); path += len) {
		len = strcspn(path, "/");
		if (len == 2 && strncmp(path, "..", 2) == 0)
			return NULL;
		if (len == 1 && *path == '.')
			continue;
		if (end > clean)
			*end++ = '/';
		end = mempcpy(end, path, len);
	}
	*end = '\0';
	return end - clean < PATH_MAX ? take_ptr(clean) : NULL;
}

int layer_append(struct layer *layer, const struct layer_entry *entry, struct error *err)
{
	/* A WorkingDir may have "..", and nothing but folders is made for it. */
	AUTO_FREE char *path =
		entry->kind == LAYER_NEEDED_FOLDER ? xstrdup(entry->path) : clean_path(entry->path);
	const char *target = entry->target;
	const size_t cost = sizeof(*entry) + strlen(entry->path) + strlen(target ?: "");
	struct layer_entry copy = *entry;

	if (!path)
		return fail(err, EBADMSG, "its path has \"..\" in it, or is too long");
	if (entry->kind == LAYER_SYMLINK && (!target || !*target || strlen(target) >= PATH_MAX))
		return fail(err, EBADMSG, "it is a symlink whose text is empty, or too long");
	layer->list_size += cost;
	total_size += cost;
	if (total_size > LAYER_LIST_MAX || layer->n == LAYER_ENTRIES_MAX)
		return fail(err, E2BIG,
			    "too many files: a layer may have %u, and the list of all %u MiB",
			    LAYER_ENTRIES_MAX, LAYER_LIST_MAX >> 20);
	if (entry->kind != LAYER_HARD_LINK)
		copy.target = target ? xstrdup(target) : NULL;
	else if (!(copy.target = clean_path(target ?: "")))
		return fail(err, EBADMSG,
			    "it is a hard link to %.200s, which is not a file of the image",
			    target);
	copy.path = take_ptr(path);
	copy.mode = entry->kind == LAYER_SYMLINK ? ACCESSPERMS : entry->mode & ALLPERMS;
	copy.placed = NULL;
	ARRAY_PUSH(layer->v, layer->n, copy);
	return 0;
}

mode_t layer_true_mode(const struct layer_entry *entry)
{
	switch (entry->kind) {
	case LAYER_FILE:
		return S_IFREG | entry->mode;
	case LAYER_SYMLINK:
		return S_IFLNK | entry->mode;
	case LAYER_FIFO:
		return S_IFIFO | entry->mode;
	default:
		return S_IFDIR | entry->mode;
	}
}

/* The one owner can always read a file, and write to a folder. */
mode_t layer_disk_mode(const struct layer_entry *entry)
{
	const mode_t mode = layer_true_mode(entry) & ~(mode_t)(S_ISUID | S_ISGID);

	if (S_ISDIR(mode))
		return mode | S_IRWXU;
	return (mode & ~(mode_t)(S_ISFIFO(mode) ? S_ISVTX | S_IWGRP | S_IWOTH : S_ISVTX)) | S_IRUSR;
}

int layer_create_content(struct layer *layer, struct error *err)
{
	int fd = openat(layer->files, LAYER_NUMBER(layer->n - 1),
			O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? fail_errno(err, "cannot write it") : fd;
}

int layer_finish_content(struct layer *layer, int fd, struct error *err)
{
	struct layer_entry *entry = &layer->v[layer->n - 1];
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };

	if (fchmod(fd, layer_disk_mode(entry) & ALLPERMS) < 0 || futimens(fd, times) < 0 ||
	    entry_digest_file(fd, (off_t)entry->size, entry->digest) < 0)
		return fail_errno(err, "cannot write it");
	return 0;
}

int layer_add(struct layer *layer, const struct layer_entry *entry, int content, struct error *err)
{
	AUTO_CLOSE int out = -1;
	struct stat st;
	int r = layer_append(layer, entry, err);

	if (r < 0 || entry->kind != LAYER_FILE)
		return r;
	out = layer_create_content(layer, err);
	if (out < 0)
		return out;
	r = fstat(content, &st) < 0 ? -errno : tree_copy_content(content, out, &st);
	if (r == 0 && fstat(out, &st) < 0)
		r = -errno;
	if (r < 0)
		return fail(err, -r, "cannot copy it: %s", strerror(-r));
	layer->v[layer->n - 1].size = (uint64_t)st.st_size;
	return layer_finish_content(layer, out, err);
}

int layer_set_mode(struct layer *layer, size_t index, mode_t mode, struct error *err)
{
	struct layer_entry *entry = &layer->v[index];

	if (entry->kind != LAYER_SYMLINK)
		entry->mode = mode & ALLPERMS;
	if (entry->kind == LAYER_FILE &&
	    fchmodat(layer->files, LAYER_NUMBER(index), layer_disk_mode(entry) & ALLPERMS, 0) < 0)
		return fail_errno(err, "cannot set the mode of %.200s", entry->path);
	return 0;
}

void layer_free(struct layer *layer)
{
	for (size_t i = 0; i < layer->n; i++) {
		free(layer->v[i].path);
		free(layer->v[i].target);
	}
	total_size -= layer->list_size;
	free(layer->v);
	close_fd(&layer->files);
	close_fd(&layer->root);
	*layer = (struct layer)LAYER_INIT;
}
