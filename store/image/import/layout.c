#include "store/image/import/layout.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "store/image/oci.h"

#define DOCUMENTS_MAX 256 /* manifests and indexes that are looked at */
#define BLOBS "blobs/sha256/"

static bool has(int dir, const char *name)
{
	return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int layout_open(int dir, const char *path, struct error *err)
{
	const char *name = text_after(path, BLOBS) ?: path;
	AUTO_FREE char *expected = xasprintf(DIGEST_PREFIX "%.*s", (int)strcspn(name, "."), name);
	AUTO_CLOSE int fd =
		kernel_open(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_IN_ROOT);
	char actual[DIGEST_SIZE];
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_errno(err, "cannot open %.200s", path);
	if (!S_ISREG(st.st_mode))
		return fail(err, EBADMSG, "%.200s is not a regular file", path);
	/* skopeo names a layer HEX.tar after its uncompressed bytes, which are checked later. */
	if (!digest_is_valid(expected) || text_ends_with(path, ".tar"))
		return take_fd(&fd);
	if (digest_file(fd, actual) < 0)
		return fail_errno(err, "cannot read %s", path);
	if (strcmp(actual, expected) != 0)
		return fail(err, EBADMSG,
			    "%.200s is damaged: its digest is %s; fetch the image again", path,
			    actual);
	return take_fd(&fd);
}

static int load_text(int dir, const char *path, json_t **document, struct buf *text,
		     struct error *err)
{
	AUTO_CLOSE int fd = layout_open(dir, path, err);
	json_error_t problem;

	if (fd < 0)
		return fd;
	if (read_all(fd, OCI_DOCUMENT_MAX, text) < 0)
		return fail_errno(err, "cannot read %.200s", path);
	*document = json_loadb(buf_str(text), text->len, JSON_REJECT_DUPLICATES, &problem);
	return *document ? 0 : fail(err, EBADMSG, "%.200s is not JSON: %s", path, problem.text);
}

static int load(int dir, const char *path, json_t **document, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	return load_text(dir, path, document, &text, err);
}

static int blob_path(const json_t *descriptor, struct strv *paths, struct error *err)
{
	const char *digest = json_get_text(descriptor, "digest", "");

	if (!digest_is_valid(digest))
		return fail(err, EBADMSG, "\"%.100s\" is not a SHA-256 digest", digest);
	strv_take(paths, xasprintf(BLOBS "%s", digest + strlen(DIGEST_PREFIX)));
	return 0;
}

/* Each image that is found takes the form of an entry of `docker save`'s manifest.json. */
struct search {
	int dir;
	const struct platform *platform;
	json_t *found;
	size_t documents;
};

static int add_manifest(struct search *s, const json_t *manifest, json_t *tags, unsigned rank,
			struct error *err)
{
	AUTO_JSON json_t *layers = oci_layers(manifest);
	AUTO_STRV struct strv paths = { 0 };
	int r = blob_path(json_object_get(manifest, "config"), &paths, err);

	for (size_t i = 0; r == 0 && i < json_array_size(layers); i++)
		r = blob_path(json_array_get(layers, i), &paths, err);
	if (r == 0)
		json_array_append_new(s->found, json_pack("{ss so sO si}", "Config", paths.v[0],
							  "Layers", json_from_argv(paths.v + 1),
							  "RepoTags", tags, "Rank", (int)rank));
	return r;
}

static json_t *tags_of(const json_t *descriptor)
{
	static const char *const keys[] = { "org.opencontainers.image.ref.name",
					    "io.containerd.image.name" };
	json_t *tags = json_array();

	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		json_array_append(
			tags, json_object_get(json_object_get(descriptor, "annotations"), keys[i]));
	return tags;
}

/* NOLINTNEXTLINE(misc-no-recursion): DOCUMENTS_MAX bounds the depth */
static int search_index(struct search *s, const json_t *index, json_t *inherited, struct error *err)
{
	const json_t *descriptors = json_object_get(index, "manifests");
	int r = 0;

	for (size_t i = 0; r == 0 && i < json_array_size(descriptors); i++) {
		const json_t *descriptor = json_array_get(descriptors, i);
		AUTO_JSON json_t *tags = inherited ? json_incref(inherited) : tags_of(descriptor);
		AUTO_JSON json_t *document = NULL;
		AUTO_STRV struct strv path = { 0 };
		const unsigned rank = oci_rank(descriptor, s->platform);

		if (rank == OCI_UNFIT)
			continue;
		if (++s->documents > DOCUMENTS_MAX)
			return fail(err, E2BIG, "it has more than %d manifests", DOCUMENTS_MAX);
		r = blob_path(descriptor, &path, err);
		/* A copy of one platform may still have the index of all. */
		if (r == 0 && inherited && !has(s->dir, path.v[0]))
			continue;
		r = r ?: load(s->dir, path.v[0], &document, err);
		if (r == 0 && json_object_get(document, "manifests"))
			r = search_index(s, document, tags, err);
		else if (r == 0 && oci_is_image(document))
			r = add_manifest(s, document, tags, rank, err);
	}
	return r;
}

/* Newer archives of Docker's have both. Its own list has the tags, and only what was saved. */
static int list_images(int dir, const struct platform *platform, json_t **images, struct error *err)
{
	AUTO_JSON json_t *index = NULL;
	struct search s = { .dir = dir, .platform = platform };

	if (has(dir, "manifest.json"))
		return load(dir, "manifest.json", images, err);
	*images = s.found = json_array();
	return load(dir, "index.json", &index, err) ?: search_index(&s, index, NULL, err);
}

/* Also lists the image's tags, for a message. */
static bool is_wanted(const json_t *image, const char *ref, struct buf *all)
{
	const json_t *tags = json_object_get(image, "RepoTags");
	bool wanted = !ref;

	for (size_t i = 0; i < json_array_size(tags); i++) {
		const char *tag = json_string_value(json_array_get(tags, i)) ?: "";

		buf_printf(all, "%s%s", all->len ? ", " : "", tag);
		wanted = wanted || strcmp(tag, ref) == 0;
	}
	return wanted;
}

static json_int_t rank_of(const json_t *image)
{
	return json_integer_value(json_object_get(image, "Rank"));
}

/* Whether two are one image, built for two variants of a processor. */
static bool are_variants(const json_t *a, const json_t *b)
{
	return json_equal(json_object_get(a, "RepoTags"), json_object_get(b, "RepoTags")) &&
	       rank_of(a) != rank_of(b);
}

static int pick(const json_t *images, const char *ref, const json_t **chosen, struct error *err)
{
	AUTO_BUF struct buf tags = { 0 };
	bool several = false;

	*chosen = NULL;
	for (size_t i = 0; i < json_array_size(images); i++) {
		const json_t *image = json_array_get(images, i);

		if (!is_wanted(image, ref, &tags))
			continue;
		if (*chosen && are_variants(image, *chosen)) {
			*chosen = rank_of(image) < rank_of(*chosen) ? image : *chosen;
			continue;
		}
		several |= *chosen && strcmp(json_get_text(image, "Config", ""),
					     json_get_text(*chosen, "Config", "")) != 0;
		*chosen = image;
	}
	if (several)
		return fail(err, ENOTUNIQ, "it holds several images; choose one with --ref: %.600s",
			    buf_str(&tags));
	if (!*chosen && ref)
		return fail(err, ENOENT, "it holds no image '%.200s', but: %.600s", ref,
			    buf_str(&tags));
	return *chosen ? 0 : fail(err, ENOENT, "it holds no image for linux/" OCI_ARCHITECTURE);
}

int layout_choose(int dir, const char *ref, struct layout_image *image, struct error *err)
{
	AUTO_JSON json_t *images = NULL;
	const json_t *chosen = NULL, *layers;
	struct platform platform;
	int r = oci_parse_platform(&platform, NULL, err);

	r = r ?: list_images(dir, &platform, &images, err) ?: pick(images, ref, &chosen, err);
	if (r < 0)
		return r;
	layers = json_object_get(chosen, "Layers");
	for (size_t i = 0; i < json_array_size(layers); i++)
		strv_push(&image->layers, json_string_value(json_array_get(layers, i)) ?: ".");
	r = load_text(dir, json_get_text(chosen, "Config", "Config"), &image->config, &image->text,
		      err);
	return r     ?:
		       oci_check_config(image->config, &platform, image->layers.n, &image->digests,
					err);
}

int layout_tags(int dir, struct strv *tags, struct error *err)
{
	AUTO_JSON json_t *images = NULL;
	struct platform platform;
	int r = oci_parse_platform(&platform, NULL, err);

	r = r ?: list_images(dir, &platform, &images, err);
	for (size_t i = 0; r == 0 && i < json_array_size(images); i++) {
		const json_t *own = json_object_get(json_array_get(images, i), "RepoTags");

		/* An OCI layout may have a bare tag, which names no repository. */
		for (size_t k = 0; k < json_array_size(own); k++)
			if (strchr(json_string_value(json_array_get(own, k)) ?: "", ':'))
				strv_push(tags, json_string_value(json_array_get(own, k)));
	}
	strv_drop_repeats(tags);
	return r;
}

void layout_image_free(struct layout_image *image)
{
	buf_free(&image->text);
	json_decref(image->config);
	strv_free(&image->layers);
}
