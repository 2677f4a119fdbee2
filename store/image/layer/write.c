/* No stored file is ever written to again, so images can share files as hard links. */
#include <fcntl.h>
#include <string.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/image/layer/flat.h"

#define OPEN_CONTENT (O_RDONLY | O_NONBLOCK | O_NOCTTY)
#define RESOLVE_CONTENT (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

/* The content is checked, since another user's store may have changed since it was listed. */
static int copy_file(const struct layer_entry *entry, int from, const char *source, int dir,
		     const char *name)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };
	AUTO_CLOSE int in = kernel_open(from, source, OPEN_CONTENT, RESOLVE_CONTENT), out = -1;
	uint8_t digest[ENTRY_DIGEST_SIZE];
	struct stat st;
	int r;

	if (in < 0 || fstat(in, &st) < 0 ||
	    (out = openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
		return -errno;
	if (!S_ISREG(st.st_mode) || (uint64_t)st.st_size != entry->size)
		return -EUCLEAN;
	r = tree_copy_content(in, out, &st) ?: entry_digest_file(out, st.st_size, digest);
	if (r < 0)
		return r;
	if (memcmp(digest, entry->digest, sizeof(digest)) != 0)
		return -EUCLEAN;
	if (fchmod(out, layer_disk_mode(entry) & ALLPERMS) < 0 || futimens(out, times) < 0)
		return -errno;
	return 0;
}

static int place_file(const struct layer *layer, const struct layer_entry *entry, bool share,
		      int dir, const char *name)
{
	char number[24];
	const char *source = entry->target ?: layer_number(number, (size_t)(entry - layer->v));
	const int from = entry->target ? layer->root : layer->files;

	if (layer->source == LAYER_NEW)
		return renameat(from, source, dir, name) < 0 ? -errno : 0;
	/* A link fails across file systems, and for a file that has too many. */
	if (layer->source == LAYER_STORED && share && linkat(from, source, dir, name, 0) == 0)
		return 0;
	return copy_file(entry, from, source, dir, name);
}

int flat_place_file(const struct layer *layer, const struct layer_entry *entry, int dir,
		    const char *name)
{
	return place_file(layer, entry, true, dir, name);
}

/* cron ignores a table that has several links, and gunzip and its like refuse such a file. */
static bool may_share(const char *path, bool unshare_data)
{
	static const char *const tables[] = { "etc/crontab", "etc/cron.d", "var/spool" };
	static const char *const programs[] = { "usr",	"opt", "var",	"bin",
						"sbin", "lib", "lib64", "nix" };

	for (size_t i = 0; i < ARRAY_LEN(tables); i++)
		if (path_below(path, tables[i]))
			return false;
	unshare_data |= text_ends_with(path, ".gz") || text_ends_with(path, ".bz2") ||
			text_ends_with(path, ".xz");
	for (size_t i = 0; unshare_data && i < ARRAY_LEN(programs); i++)
		if (path_below(path, programs[i]))
			return true;
	return !unshare_data;
}

static int set_time(int top, const struct flat_entry *at)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, at->entry->mtime };

	return utimensat(top, at->path, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int make(int top, const struct flat_entry *at, bool unshare_data)
{
	const struct layer_entry *entry = at->entry;

	if (flat_is_link(at))
		return linkat(top, entry->placed, top, at->path, 0) < 0 ? -errno : 0;
	if (entry->kind == LAYER_FILE)
		return place_file(at->layer, entry, may_share(at->path, unshare_data), top,
				  at->path);
	if (entry->kind == LAYER_SYMLINK)
		return symlinkat(entry->target, top, at->path) < 0 ? -errno : set_time(top, at);
	if ((entry->kind == LAYER_FIFO ? mkfifoat : mkdirat)(top, at->path, 0700) < 0 ||
	    fchmodat(top, at->path, layer_disk_mode(entry) & ALLPERMS, 0) < 0)
		return -errno;
	return 0;
}

int flat_write(const struct flat *flat, int top, bool unshare_data, struct error *err)
{
	struct progress progress = { .doing = "writing", .what = "the image" };

	for (size_t i = 0; i < flat->n; i++) {
		int r = make(top, &flat->v[i], unshare_data);

		if (r == -EUCLEAN)
			return fail(err, EUCLEAN,
				    "%.200s has changed in the stored image that it comes from; "
				    "remove that image",
				    flat->v[i].path);
		if (r < 0)
			return fail(err, -r, "cannot make %.200s: %s", flat->v[i].path,
				    strerror(-r));
		progress_add(&progress, 1, flat->v[i].entry->size);
	}
	progress_end(&progress);
	/* Last, since each entry that is made in a folder changes its time. */
	for (size_t i = 0; i < flat->n; i++)
		if (flat->v[i].entry->kind == LAYER_FOLDER)
			(void)set_time(top, &flat->v[i]);
	return 0;
}
