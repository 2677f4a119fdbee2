/* `docker save`. The store keeps an image flat, so it goes out as one layer, with its true owners.
 */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "policy/keys/files.h"
#include "store/image/import/import.h"
#include "store/image/import/unpack.h"
#include "store/image/owners.h"
#include "store/image/reference.h"
#include "store/image/stored.h"

struct writer {
	struct archive *archive;
	struct archive_entry *entry;
	struct archive_entry_linkresolver *links;
	struct owners owners;
	struct error *err;
	int fd; /* -1 once the archive is given up */
};

static void writer_free(struct writer *w)
{
	archive_write_free(w->archive);
	archive_entry_free(w->entry);
	archive_entry_linkresolver_free(w->links);
	owners_free(&w->owners);
}
#define AUTO_WRITER __attribute__((cleanup(writer_free)))

static int write_failed(const struct writer *w)
{
	return fail(w->err, EIO, "cannot write the archive: %s",
		    archive_error_string(w->archive) ?: "no reason given");
}

static la_ssize_t write_block(struct archive *archive, void *arg, const void *bytes, size_t len)
{
	const struct writer *w = arg;
	int r = w->fd < 0 ? 0 : write_all(w->fd, bytes, len);

	if (r < 0)
		archive_set_error(archive, -r, "%s", strerror(-r));
	return r < 0 ? -1 : (la_ssize_t)len;
}

static int writer_open(struct writer *w, int fd, struct error *err)
{
	*w = (struct writer){ allocated(archive_write_new()), allocated(archive_entry_new()),
			      allocated(archive_entry_linkresolver_new()), .err = err, .fd = fd };
	archive_write_set_format_pax_restricted(w->archive);
	archive_entry_linkresolver_set_strategy(w->links, ARCHIVE_FORMAT_TAR_PAX_RESTRICTED);
	archive_write_set_bytes_in_last_block(w->archive, 1);
	return archive_write_open2(w->archive, w, NULL, write_block, NULL, NULL) < 0 ?
		       write_failed(w) :
		       0;
}

static int writer_close(const struct writer *w)
{
	return archive_write_close(w->archive) < 0 ? write_failed(w) : 0;
}

/* Writes w->entry, and then what is left of `fd` unless that is -1. A name need not be UTF-8. */
static int write_entry(const struct writer *w, int fd)
{
	char bytes[1 << 16];
	ssize_t n = 0;

	if (archive_write_header(w->archive, w->entry) < ARCHIVE_WARN)
		return write_failed(w);
	while (fd >= 0 && (n = read(fd, bytes, sizeof(bytes))) > 0)
		if (archive_write_data(w->archive, bytes, (size_t)n) < 0)
			return write_failed(w);
	return n < 0 ? fail_errno(w->err, "cannot read %s", archive_entry_pathname(w->entry)) : 0;
}

static int add_to_layer(const struct tree_entry *file, void *arg)
{
	struct writer *w = arg;
	const struct owner *listed = owners_find(&w->owners, file->path);
	const struct owner owner = listed ? *listed : (struct owner){ .mode = file->st.st_mode };
	struct archive_entry *entry = archive_entry_clear(w->entry), *spare = NULL;
	char target[PATH_MAX] = "";
	AUTO_CLOSE int fd = -1;

	archive_entry_copy_stat(entry, &file->st);
	archive_entry_copy_pathname(entry, file->path);
	archive_entry_unset_atime(entry);
	archive_entry_unset_ctime(entry);
	archive_entry_set_uid(entry, owner.uid);
	archive_entry_set_gid(entry, owner.gid);
	archive_entry_set_perm(entry, owner.mode & ALLPERMS);
	if (owner.caps_len)
		archive_entry_xattr_add_entry(entry, "security.capability", owner.caps,
					      owner.caps_len);
	if (S_ISLNK(file->st.st_mode)) {
		if (readlinkat(file->dir, file->name, target, sizeof(target) - 1) < 0)
			return -errno;
		archive_entry_copy_symlink(entry, target);
	}
	if (!S_ISREG(file->st.st_mode))
		return write_entry(w, -1);
	/* Files that share an inode in the store may still have different owners. */
	if (!listed)
		archive_entry_linkify(w->links, &entry, &spare);
	if (!archive_entry_hardlink(entry) &&
	    (fd = openat(file->dir, file->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)) < 0)
		return -errno;
	return write_entry(w, fd);
}

static int write_layer(const struct snapshot *image, int fd, struct error *err)
{
	AUTO_FREE char *root = path_join(image->tree, IMAGE_ROOT);
	AUTO_WRITER struct writer w = { 0 };
	int r = writer_open(&w, fd, err) ?: owners_load(&w.owners, image, err);

	r = r	  ?:
		    tree_walk(AT_FDCWD, root, -1, &(struct tree_visitor){ .visit = add_to_layer },
			      &w, err);
	return r ?: writer_close(&w);
}

static void describe_member(const struct writer *w, const char *name, size_t size)
{
	archive_entry_copy_pathname(archive_entry_clear(w->entry), name);
	archive_entry_set_mode(w->entry, S_IFREG | 0644);
	archive_entry_set_size(w->entry, (la_int64_t)size);
}

static int add_text(const struct writer *w, const char *name, const char *text)
{
	describe_member(w, name, strlen(text));
	if (write_entry(w, -1) < 0 || archive_write_data(w->archive, text, strlen(text)) < 0)
		return write_failed(w);
	return 0;
}

/* The layer's size and digest come before it, so it goes through a file. */
static int add_layer(const struct writer *w, const struct snapshot *image, int scratch,
		     char digest[static DIGEST_SIZE], char **path)
{
	AUTO_CLOSE int fd = openat(scratch, "layer", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int r = fd < 0 ? fail_errno(w->err, "cannot make a file") : write_layer(image, fd, w->err);
	off_t size;

	if (r < 0)
		return r;
	size = lseek(fd, 0, SEEK_END);
	if (size < 0 || lseek(fd, 0, SEEK_SET) < 0 || digest_file(fd, digest) < 0)
		return fail_errno(w->err, "cannot read the layer back");
	*path = xasprintf("%s.tar", text_after(digest, DIGEST_PREFIX));
	describe_member(w, *path, (size_t)size);
	return write_entry(w, fd);
}

/* Returns its entry of manifest.json, with no tags yet. */
static int add_image(const struct writer *w, const struct snapshot *image, int scratch,
		     json_t **listed)
{
	AUTO_FREE char *layer = NULL, *text = NULL, *path = NULL;
	AUTO_JSON json_t *config = NULL;
	char digest[DIGEST_SIZE];
	int r = image_config(image, &config, w->err) ?:
						       add_layer(w, image, scratch, digest, &layer);

	if (r < 0)
		return r;
	json_object_set_new(config, "rootfs",
			    json_pack("{ss s[s]}", "type", "layers", "diff_ids", digest));
	json_object_set_new(config, "history",
			    json_pack("[{sO*}]", "created", json_object_get(config, "created")));
	text = allocated(json_dumps(config, JSON_COMPACT));
	digest_bytes(text, strlen(text), digest);
	path = xasprintf("%s.json", text_after(digest, DIGEST_PREFIX));
	*listed = json_pack("{ss s[s] s[]}", "Config", path, "Layers", layer, "RepoTags");
	return add_text(w, path, text);
}

/* `images` has the entries of manifest.json so far, by digest. */
static int add_named(const struct writer *w, const char *state, const char *given, int scratch,
		     json_t *images)
{
	AUTO_FREE char *name = xasprintf(POLICY_IMAGE "%s", given), *found = NULL, *tag = NULL;
	AUTO_SNAPSHOT struct snapshot image = SNAPSHOT_INIT;
	AUTO_REFERENCE struct reference reference = { 0 };
	AUTO_JSON json_t *origin = NULL;
	json_t *listed;
	int r = stored_find(&image, &found, state, name, w->err);

	if (r < 0)
		return r;
	if (!(listed = json_object_get(images, image.digest))) {
		r = add_image(w, &image, scratch, &listed);
		json_object_set_new(images, image.digest, listed);
	}
	origin = stored_origin(&image, found);
	if (r < 0 || digest_is_valid(found) ||
	    reference_parse(&reference, json_get_text(origin, "reference", given), NULL) < 0 ||
	    reference.digest)
		return r;
	tag = reference_format(&reference, false);
	json_array_append_new(json_object_get(listed, "RepoTags"), json_string(tag));
	return 0;
}

int image_save(const char *state, char *const *names, int out, struct error *err)
{
	AUTO_JSON json_t *images = json_object(), *manifest = json_array();
	AUTO_FREE char *folder = NULL, *text = NULL;
	AUTO_CLOSE int scratch = snapshot_draft(state, &folder, err);
	AUTO_WRITER struct writer w = { 0 };
	const char *digest;
	json_t *listed;
	int r;

	if (scratch < 0)
		return scratch;
	r = writer_open(&w, out, err);
	for (; r == 0 && *names; names++)
		r = add_named(&w, state, *names, scratch, images);
	(void)!tree_remove(AT_FDCWD, folder, NULL); /* or else a sweep will */
	if (r < 0) {
		w.fd = -1; /* so that it gets no proper end */
		return r;
	}
	json_object_foreach(images, digest, listed)
		json_array_append(manifest, listed);
	text = allocated(json_dumps(manifest, JSON_COMPACT));
	return add_text(&w, "manifest.json", text) ?: writer_close(&w);
}
