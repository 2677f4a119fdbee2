#include "store/image/build/copy.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/tree.h"
#include "store/image/build/paths.h"
#include "store/image/import/unpack.h"

#define CHECKED "checked" /* in a layer's folder, for a moment */

struct copying {
	struct destination *to;
	const json_t *spec;
	const char *dest, *chmod;
	bool chown, into, verify;
	struct layer_entry folder; /* what a missing one becomes; it has the ids of --chown */
	struct error *err;
};

static int start(struct copying *c)
{
	const char *owner = json_get_text(c->spec, "chown", "");
	struct identity who = { 0 };
	int r = *owner ? destination_identify(c->to, owner, true, &who, c->err) : 0;

	free(who.home);
	c->chown = *owner != '\0';
	c->chmod = json_get_text(c->spec, "chmod", NULL);
	c->folder = (struct layer_entry){
		.kind = LAYER_FOLDER, .mode = 0755, .uid = who.uid, .gid = who.gid
	};
	(void)clock_gettime(CLOCK_REALTIME, &c->folder.mtime);
	return r;
}

static int make_folder(const struct copying *c, const char *path)
{
	AUTO_FREE char *real = NULL;
	int type = destination_find(c->to, path, true, &real, c->err);

	return type < 0 ? type : destination_make_folders(c->to, real, &c->folder, NULL, c->err);
}

static int make_parent(const struct copying *c, const char *real)
{
	AUTO_FREE char *parent = xstrndup(real, (size_t)(paths_last_name(real) - real));

	return make_folder(c, parent);
}

static void apply_flags(const struct copying *c, struct layer_entry *entry)
{
	if (c->chown) {
		entry->uid = c->folder.uid;
		entry->gid = c->folder.gid;
	}
	if (c->chmod)
		entry->mode = (uint16_t)paths_change_mode(c->chmod, layer_true_mode(entry));
}

/* `named` tells that the Dockerfile names this very path, and so it may be a symlink to the place.
 */
static int place(const struct copying *c, const char *path, bool named, struct layer_entry entry,
		 int content)
{
	const bool folder = entry.kind == LAYER_FOLDER;
	AUTO_FREE char *real = NULL;
	int type = destination_find(c->to, path, named || folder, &real, c->err);

	if (type < 0)
		return type;
	if (type && folder != (type == S_IFDIR))
		return fail(c->err, EEXIST,
			    "cannot put a %s at /%.200s, which is a %s in the image",
			    folder ? "folder" : "file", real, folder ? "file" : "folder");
	if (type && folder && named) /* it keeps its owner and mode */
		return 0;
	entry.path = real;
	apply_flags(c, &entry);
	return (named ? make_parent(c, real) : 0) ?:
						    layer_add(c->to->layer, &entry, content, c->err);
}

/* A file that is a source itself becomes the destination, unless that is a folder. */
static int place_named(const struct copying *c, const struct layer_entry *entry, int content)
{
	AUTO_FREE char *real = NULL, *path = NULL;
	int type = destination_find(c->to, c->dest, true, &real, c->err);

	if (type < 0)
		return type;
	if (!c->into && type != S_IFDIR)
		return place(c, c->dest, true, *entry, content);
	path = paths_absolute(c->dest, paths_last_name(entry->path));
	return make_folder(c, c->dest) ?: place(c, path, false, *entry, content);
}

/* Docker judges by the content, so a compressed file that is no tar is copied as it is. */
static bool is_archive(int fd)
{
	struct archive *archive = allocated(archive_read_new());
	struct archive_entry *first;
	bool found;

	unpack_allow_filters(archive);
	archive_read_support_format_tar(archive);
	found = archive_read_open_fd(archive, fd, BUFSIZ) == ARCHIVE_OK;
	if (found) {
		const int r = archive_read_next_header(archive, &first);

		found = r == ARCHIVE_OK || r == ARCHIVE_WARN;
	}
	archive_read_free(archive);
	(void)lseek(fd, 0, SEEK_SET);
	return found;
}

static int unpack(const struct copying *c, const struct source_file *file, int fd)
{
	struct layer *layer = c->to->layer;
	AUTO_FREE char *real = NULL;
	int r = make_folder(c, c->dest) ?: destination_find(c->to, c->dest, true, &real, c->err);
	const size_t first = layer->n;

	if (r >= 0)
		r = unpack_layer(layer, fd, &(struct unpack_options){ .prefix = real }, c->err);
	if (r < 0) {
		error_prefix(c->err, "%.200s", file->from);
		return r;
	}
	for (size_t i = first; r == 0 && i < layer->n; i++) {
		apply_flags(c, &layer->v[i]);
		if (c->chmod)
			r = layer_set_mode(layer, i, layer->v[i].mode, c->err);
	}
	return r;
}

/* Swaps *fd for a private copy, since the file could change and change back while it is unpacked.
 */
static int use_checked_copy(const struct copying *c, const struct source_file *file, int *fd)
{
	const int dir = c->to->layer->files;
	AUTO_CLOSE int copy = openat(dir, CHECKED, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	uint8_t digest[ENTRY_DIGEST_SIZE];
	struct stat st;

	if (copy < 0 || unlinkat(dir, CHECKED, 0) < 0 || fstat(*fd, &st) < 0 ||
	    tree_copy_content(*fd, copy, &st) < 0 ||
	    entry_digest_file(copy, st.st_size, digest) < 0 || lseek(copy, 0, SEEK_SET) < 0)
		return fail_errno(c->err, "cannot copy %.200s", file->from);
	if (memcmp(digest, file->entry.digest, sizeof(digest)) != 0)
		return fail(c->err, ESTALE, "%.200s keeps changing", file->from);
	replace_fd(fd, take_fd(&copy));
	return 0;
}

static bool unpacks(const struct copying *c, const struct source_file *file)
{
	const json_t *flag = json_object_get(c->spec, "unpack");

	return flag ? json_is_true(flag) :
		      json_is_true(json_object_get(c->spec, "add")) && !file->remote;
}

static int place_within(const struct copying *c, const struct source_file *file, int content)
{
	AUTO_FREE char *path = path_join(c->dest, file->entry.path), *linked = NULL;
	struct layer_entry entry = file->entry;

	if (entry.kind == LAYER_HARD_LINK)
		entry.target = linked = path_join(c->dest, entry.target);
	return place(c, path, false, entry, content);
}

static int copy_file(const struct copying *c, const struct source_file *file)
{
	const struct layer *layer = c->to->layer;
	AUTO_CLOSE int fd = -1;
	int r;

	if (file->named && file->entry.kind == LAYER_FOLDER)
		return place(c, c->dest, true, c->folder, -1);
	if (file->entry.kind == LAYER_FILE && (fd = source_open(file, c->err)) < 0)
		return fd;
	if (fd >= 0 && file->named && unpacks(c, file)) {
		if (c->verify && (r = use_checked_copy(c, file, &fd)) < 0)
			return r;
		if (is_archive(fd))
			return unpack(c, file, fd);
	}
	r = file->named ? place_named(c, &file->entry, fd) : place_within(c, file, fd);
	if (r == 0 && fd >= 0 && c->verify &&
	    memcmp(layer->v[layer->n - 1].digest, file->entry.digest, ENTRY_DIGEST_SIZE) != 0)
		return fail(c->err, ESTALE, "%.200s keeps changing", file->from);
	return r;
}

static int copy_text(const struct copying *c, const json_t *heredoc)
{
	const char *text = json_get_text(heredoc, "text", "");
	AUTO_CLOSE int fd = memory_file("heredoc", text, strlen(text));
	const struct layer_entry entry = { .kind = LAYER_FILE,
					   .path = (char *)json_get_text(heredoc, "name", ""),
					   .mode = 0644,
					   .mtime = c->folder.mtime };

	return fd < 0 ? fail_errno(c->err, "cannot hold a heredoc") : place_named(c, &entry, fd);
}

int copy_files(struct destination *to, const json_t *spec, const struct source_list *list,
	       bool verify, struct error *err)
{
	struct progress progress = { .doing = "copying", .what = "the files" };
	const json_t *texts = json_object_get(spec, "texts");
	struct copying c = { to, spec, json_get_text(spec, "dest", "/"), .verify = verify,
			     .err = err };
	int r = start(&c);

	c.into = json_is_true(json_object_get(spec, "into")) ||
		 list->n_named + json_array_size(texts) > 1;
	for (size_t i = 0; r == 0 && i < list->n; i++) {
		r = copy_file(&c, &list->v[i]);
		progress_add(&progress, 1, list->v[i].entry.size);
	}
	progress_end(&progress);
	for (size_t i = 0; r == 0 && i < json_array_size(texts); i++)
		r = copy_text(&c, json_array_get(texts, i));
	return r;
}

int copy_make_folder(struct destination *to, const json_t *spec, struct error *err)
{
	const char *path = json_get_text(spec, "path", "/");
	struct copying c = { to, spec, .err = err };
	AUTO_FREE char *real = NULL;
	int type = destination_find(to, path, true, &real, err);

	if (type < 0 || type == S_IFDIR)
		return MIN(type, 0);
	return start(&c) ?: make_folder(&c, path);
}
