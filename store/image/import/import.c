#include "store/image/import/import.h"

#include <fcntl.h>
#include <string.h>

#include "base/fs.h"
#include "base/tree.h"
#include "store/image/draft.h"
#include "store/image/import/layout.h"
#include "store/image/import/unpack.h"
#include "store/image/layer/flat.h"

#define UNPACKED "unpacked" /* in the draft, beside its tree */

struct import {
	const char *source, *ref;
	struct image_draft draft;
	struct layout_image image; /* empty for a plain root */
	struct progress progress;
};

static int add_layer(struct import *im, int layout, const char *path, const char *digest,
		     struct error *err)
{
	const struct unpack_options options = { .digest = digest, .progress = &im->progress };
	AUTO_CLOSE int fd = -1;
	struct layer *layer;
	int r = image_draft_add_layer(&im->draft, &layer, err);

	if (r < 0 || image_draft_reuse(&im->draft, layer, digest))
		return r;
	fd = layout_open(layout, path, err);
	if (fd < 0)
		return fd;
	r = unpack_layer(layer, fd, &options, err);
	if (r < 0)
		error_prefix(err, "layer %.100s", path);
	return r;
}

static int from_layout(struct import *im, int layout, struct error *err)
{
	int r = layout_choose(layout, im->ref, &im->image, err);

	for (size_t i = 0; r == 0 && i < im->image.layers.n; i++)
		r = add_layer(im, layout, im->image.layers.v[i],
			      json_string_value(json_array_get(im->image.digests, i)), err);
	return r;
}

static int refuse_ref(const struct import *im, struct error *err)
{
	return im->ref ? fail(err, EINVAL, "it is a plain root, with nothing for --ref to choose") :
			 0;
}

static bool has_top_entry(const void *arg, const char *name)
{
	const struct layer *layer = arg;
	const size_t len = strlen(name);

	for (size_t i = 0; i < layer->n; i++)
		if (strncmp(layer->v[i].path, name, len) == 0 && strchr("/", layer->v[i].path[len]))
			return true;
	return false;
}

static bool has_file(const void *dir, const char *name)
{
	return faccessat(*(const int *)dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A root filesystem may have a manifest.json too, so that file alone does not decide. */
static bool is_layout(bool (*has)(const void *, const char *), const void *in)
{
	return has(in, "oci-layout") ||
	       (has(in, "manifest.json") && !has(in, "usr") && !has(in, "bin") && !has(in, "etc"));
}

/* Writes the archive's files out, and leaves its layer empty. Returns their folder. */
static int write_out(const struct import *im, struct layer *archive, struct error *err)
{
	AUTO_FLAT struct flat flat = { 0 };
	AUTO_CLOSE int dir = -1;
	int r;

	if (mkdirat(im->draft.dir, UNPACKED, 0700) < 0 ||
	    (dir = kernel_open(im->draft.dir, UNPACKED, O_PATH | O_DIRECTORY, 0)) < 0)
		return fail_errno(err, "cannot make a folder to unpack it in");
	r = flat_build(&flat, &archive, 1, err) ?: flat_write(&flat, dir, false, err);
	layer_free(archive);
	return r ?: take_fd(&dir);
}

/* What a tar file holds shows only once it is read, since it may come through a pipe. */
static int from_tar(struct import *im, int fd, struct error *err)
{
	AUTO_CLOSE int dir = -1;
	struct layer *archive = NULL;
	int r = image_draft_add_layer(&im->draft, &archive, err);

	r = r	  ?:
		    unpack_layer(archive, fd, &(struct unpack_options){ .progress = &im->progress },
				 err);
	if (r < 0 || !is_layout(has_top_entry, archive))
		return r ?: refuse_ref(im, err);
	dir = write_out(im, archive, err);
	return dir < 0			 ? dir :
	       from_layout(im, dir, err) ?:
					   tree_remove(im->draft.dir, UNPACKED, err);
}

static int from_folder(struct import *im, int source, struct error *err)
{
	AUTO_FREE char *real = realpath(FD_PATH(source), NULL);
	AUTO_STRV struct strv omit = { 0 };
	const struct layer_scan how = { .omit = &omit, .progress = &im->progress };
	struct layer *layer = NULL;
	int r = real ? snapshot_omissions(real, im->draft.state, &omit, err) :
		       fail_errno(err, "cannot find it");

	r = r ?: refuse_ref(im, err) ?: image_draft_add_layer(&im->draft, &layer, err);
	r = r ?: layer_add_folder(layer, source, &how, err);
	if (r == -EACCES)
		return fail(err, EACCES, "%s; import a tar file that its owner made", err->text);
	return r;
}

static int read_source(struct import *im, struct error *err)
{
	AUTO_CLOSE int fd = strcmp(im->source, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
							   open(im->source, O_RDONLY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail(err, errno, "%s", strerror(errno));
	if (!S_ISDIR(st.st_mode))
		return from_tar(im, fd, err);
	return is_layout(has_file, &fd) ? from_layout(im, fd, err) : from_folder(im, fd, err);
}

int image_import(struct snapshot *snapshot, const char *state, const char *name, const char *source,
		 const char *ref, struct error *err)
{
	struct import im = { source, ref, IMAGE_DRAFT_INIT,
			     .progress = { .doing = "importing", .what = source } };
	int r = snapshot_check_name(name, err) ?: image_draft_open(&im.draft, state, err);

	r = r ?: read_source(&im, err);
	progress_end(&im.progress);
	r = r	  ?:
		    image_draft_store_exact(&im.draft, name,
					    im.image.config ? &im.image.text : NULL, snapshot, err);
	if (r < 0)
		error_prefix(err, "cannot import %s", source);
	layout_image_free(&im.image);
	image_draft_close(&im.draft);
	return r;
}
