#include "store/image/import/import.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "store/image/import/layout.h"
#include "store/image/import/unpack.h"

#define LAYERS_MAX 1024
#define UNPACKED "unpacked" /* in the draft, beside its tree */
#define ROOT_PATH SNAPSHOT_TREE "/" IMAGE_ROOT

struct import {
	const char *state, *source, *ref;
	json_t *stored; /* the images that are there already */
	json_t *info;
	struct progress *progress;
};

static bool has_layer(const json_t *image, const json_t *digest)
{
	const json_t *layers = json_object_get(image, "layers");

	for (size_t i = 0; i < json_array_size(layers); i++)
		if (json_equal(json_array_get(layers, i), digest))
			return true;
	return false;
}

/* The files of an image that has this layer, or -1. Nothing is lost if it is removed meanwhile. */
static int open_reusable(const struct import *im, const json_t *digest)
{
	for (size_t i = 0; i < json_array_size(im->stored); i++) {
		const json_t *image = json_array_get(im->stored, i);
		AUTO_SNAPSHOT struct snapshot snapshot = SNAPSHOT_INIT;
		AUTO_FREE char *path = NULL;

		if (!has_layer(image, digest) ||
		    snapshot_open(&snapshot, im->state, json_get_text(image, "digest", ""), NULL) <
			    0)
			continue;
		path = path_join(snapshot.tree, IMAGE_ROOT);
		return kernel_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	}
	return -1;
}

static int apply_layer(const struct import *im, int layout, const char *path, const json_t *digest,
		       int top, struct error *err)
{
	AUTO_CLOSE int fd = layout_open(layout, path, err), reuse_from = open_reusable(im, digest);
	const struct unpack u = { top, true, reuse_from, im->progress };
	char actual[DIGEST_SIZE];
	int r;

	if (fd < 0)
		return fd;
	r = unpack_tar(&u, fd, actual, err);
	if (r == 0 && strcmp(actual, json_string_value(digest) ?: "") != 0)
		r = fail(err, EBADMSG,
			 "it is damaged: its digest is %s, not the one that the image lists; fetch "
			 "the image again",
			 actual);
	if (r < 0)
		error_prefix(err, "layer %.100s", path);
	return r;
}

static void take_list(const struct import *im, const char *key, json_t *list)
{
	if (json_is_array(list))
		json_object_set(im->info, key, list);
}

static int take_settings(const struct import *im, const json_t *settings, int top,
			 struct error *err)
{
	const char *folder = json_get_text(settings, "WorkingDir", "");
	const char *user = json_get_text(settings, "User", "");
	AUTO_CLOSE int made = -1;

	take_list(im, "env", json_object_get(settings, "Env"));
	take_list(im, "entrypoint", json_object_get(settings, "Entrypoint"));
	take_list(im, "cmd", json_object_get(settings, "Cmd"));
	if (*user)
		json_object_set_new(im->info, "user", json_string(user));
	if (!*folder)
		return 0;
	made = unpack_folder(top, folder);
	if (made < 0)
		return fail(err, -made, "cannot make its WorkingDir %.200s: %s", folder,
			    strerror(-made));
	json_object_set_new(im->info, "working_dir",
			    json_sprintf("/%s", folder + strspn(folder, "/")));
	return 0;
}

static int from_layout(const struct import *im, int draft, int layout, struct error *err)
{
	__attribute__((cleanup(layout_image_free))) struct layout_image image = { 0 };
	AUTO_CLOSE int top = unpack_folder(draft, ROOT_PATH);
	json_t *digests;
	int r;

	if (top < 0)
		return fail_errno(err, "cannot make the image's folder");
	r = layout_choose(layout, im->ref, &image, err);
	if (r < 0)
		return r;
	digests = json_object_get(json_object_get(image.config, "rootfs"), "diff_ids");
	if (!image.layers.n || image.layers.n > LAYERS_MAX ||
	    json_array_size(digests) != image.layers.n)
		return fail(err, EBADMSG, "it has %zu layers and %zu digests; each must be 1 to %d",
			    image.layers.n, json_array_size(digests), LAYERS_MAX);
	for (size_t i = 0; r == 0 && i < image.layers.n; i++)
		r = apply_layer(im, layout, image.layers.v[i], json_array_get(digests, i), top,
				err);
	json_object_set_new(im->info, "id", json_string(image.id));
	json_object_set(im->info, "layers", digests);
	return r ?: take_settings(im, json_object_get(image.config, "config"), top, err);
}

static int refuse_ref(const struct import *im, struct error *err)
{
	return im->ref ? fail(err, EINVAL, "it is a plain root, with nothing for --ref to choose") :
			 0;
}

/* What a tar file holds shows only once it is unpacked, since it may come through a pipe. */
static int from_tar(const struct import *im, int draft, int fd, struct error *err)
{
	AUTO_CLOSE int dir = unpack_folder(draft, UNPACKED);
	const struct unpack u = { dir, false, -1, im->progress };
	char digest[DIGEST_SIZE];
	int r = dir < 0 ? fail_errno(err, "cannot make a folder to unpack it in") :
			  unpack_tar(&u, fd, digest, err);

	if (r < 0)
		return r;
	if (layout_is_one(dir))
		return from_layout(im, draft, dir, err) ?: tree_remove(draft, UNPACKED, err);
	if (renameat(draft, UNPACKED, draft, ROOT_PATH) < 0)
		return fail_errno(err, "cannot store it");
	json_object_set_new(im->info, "layers", json_pack("[s]", digest));
	return refuse_ref(im, err);
}

/* A copy passes over what it cannot read, which would leave an image with holes in it. */
static int check_readable(const struct tree_entry *entry, void *arg)
{
	if (strv_contains(arg, entry->path))
		return TREE_SKIP;
	if (S_ISREG(entry->st.st_mode) && faccessat(entry->dir, entry->name, R_OK, AT_EACCESS) < 0)
		return -errno;
	return 0;
}

static int from_folder(const struct import *im, int draft, int source, struct error *err)
{
	static const struct tree_visitor checker = { .visit = check_readable };
	AUTO_FREE char *real = realpath(FD_PATH(source), NULL);
	AUTO_STRV struct strv omit = { 0 };
	const struct tree_copy_options options = { .omit = &omit, .label = im->source };
	int r = real ? snapshot_omissions(real, im->state, &omit, err) :
		       fail_errno(err, "cannot find it");

	r = r ?: refuse_ref(im, err) ?: tree_walk(source, ".", -1, &checker, &omit, err);
	if (r == -EACCES)
		return fail(err, EACCES, "%s; import a tar file that its owner made", err->text);
	return r ?: tree_copy(source, draft, ROOT_PATH, &options, err);
}

static int fill(int draft, const void *arg, struct error *err)
{
	const struct import *im = arg;
	AUTO_CLOSE int fd = strcmp(im->source, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
							   open(im->source, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *text = NULL;
	struct stat st;
	int r;

	if (fd < 0 || fstat(fd, &st) < 0 || mkdirat(draft, SNAPSHOT_TREE, 0700) < 0)
		return fail_errno(err, "cannot import %s", im->source);
	if (!S_ISDIR(st.st_mode))
		r = from_tar(im, draft, fd, err);
	else if (layout_is_one(fd))
		r = from_layout(im, draft, fd, err);
	else
		r = from_folder(im, draft, fd, err);
	progress_end(im->progress);
	if (r < 0) {
		error_prefix(err, "cannot import %s", im->source);
		return r;
	}
	text = json_dumps(im->info, JSON_INDENT(2) | JSON_SORT_KEYS);
	if (!text || fchmodat(draft, ROOT_PATH, 0755, 0) < 0 ||
	    write_new(draft, SNAPSHOT_TREE "/" IMAGE_INFO, 0644, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write the image");
	return 0;
}

int image_import(struct snapshot *snapshot, const char *state, const char *name, const char *source,
		 const char *ref, struct error *err)
{
	struct progress progress = { .doing = "importing", .what = source };
	AUTO_JSON json_t *info = json_pack("{si sn s[] s[] sn}", "format", IMAGE_FORMAT, "id",
					   "layers", "env", "working_dir");
	AUTO_JSON json_t *stored = NULL;
	mode_t mask = umask(022); /* folders that an archive only implies are part of the digest */
	int r = image_list(state, &stored, err);

	r = r	  ?:
		    snapshot_build(snapshot, state, name, fill,
				   &(struct import){ state, source, ref, stored, info, &progress },
				   err);
	umask(mask);
	return r;
}
