/* One reader decompresses, and a second takes the tar stream apart. The digest is taken between. */
#include "store/image/import/unpack.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/image/layer/flat.h"

#define BLOCK_SIZE (1 << 17)
#define TAR_RECORD 512
#define TAR_BLOCK 10240
#define WRITEBACK_SIZE (8 << 20)
#define UNPACKED_MAX (128ULL << 30)
#define DISK_RESERVE (256U << 20) /* or a twentieth of a small disk */
#define ENTRY_COST 4096
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

struct stream {
	const struct unpack_options *options;
	struct layer *layer;
	int fd;
	struct archive *raw, *tar;
	struct sha256 raw_digest, digest;
	bool ended;
	uint64_t length;   /* of the uncompressed bytes so far */
	uint64_t data_end; /* where the last entry's bytes end in them */
	uint64_t room;	   /* what may be written before the disk is asked again */
	char raw_block[BLOCK_SIZE], block[BLOCK_SIZE];
};

static int not_whole(const char *why, struct error *err)
{
	return fail(err, EBADMSG, "not a whole tar archive: %s", why ?: "it ends early");
}

int unpack_fail(struct archive *archive, struct error *err)
{
	return not_whole(archive_error_string(archive), err);
}

static int check_length(const struct stream *s, uint64_t coming, struct error *err)
{
	if (s->data_end + coming <= UNPACKED_MAX)
		return 0;
	return fail(err, EFBIG, "a layer or archive may unpack to %llu GiB; split this one",
		    UNPACKED_MAX >> 30);
}

/* A small archive can unpack to any size, and the disk is also where live runs keep their records.
 */
static int claim_room(struct stream *s, uint64_t bytes, struct error *err)
{
	struct statvfs disk;
	uint64_t available, reserve;

	if (bytes <= s->room) {
		s->room -= bytes;
		return 0;
	}
	s->room = WRITEBACK_SIZE;
	if (fstatvfs(s->layer->files, &disk) < 0 || disk.f_blocks == 0)
		return 0; /* it does not tell */
	available = (uint64_t)disk.f_bavail * disk.f_frsize;
	reserve = MIN(DISK_RESERVE, (uint64_t)disk.f_blocks * disk.f_frsize / 20);
	if (bytes + reserve > available)
		return fail(err, ENOSPC,
			    "cannot write it: %s (%" PRIu64 " KiB must stay free); make room, "
			    "or put AGENTRUN_HOME on a larger disk",
			    strerror(ENOSPC), reserve >> 10);
	s->room = MIN(s->room, available - reserve - bytes);
	return 0;
}

/* Several threads may count in one progress. */
static void count(const struct stream *s, uint64_t input, uint64_t files, uint64_t bytes)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	if (!s->options->progress)
		return;
	pthread_mutex_lock(&lock);
	s->options->progress->done += input;
	progress_add(s->options->progress, files, bytes);
	pthread_mutex_unlock(&lock);
}

static la_ssize_t read_raw(struct archive *raw, void *arg, const void **block)
{
	struct stream *s = arg;
	ssize_t len = TEMP_FAILURE_RETRY(read(s->fd, s->raw_block, sizeof(s->raw_block)));

	if (len < 0)
		archive_set_error(raw, errno, "%s", strerror(errno));
	else if (s->options->raw_digest)
		sha256_add(&s->raw_digest, s->raw_block, (size_t)len);
	count(s, (uint64_t)MAX(len, 0), 0, 0);
	*block = s->raw_block;
	return len;
}

/* Some tools end a layer with its last file's last byte, so the record is filled up here. */
static la_ssize_t read_block(struct archive *tar, void *arg, const void **block)
{
	struct stream *s = arg;
	la_ssize_t len;

	*block = s->block;
	if (s->ended)
		return 0;
	len = archive_read_data(s->raw, s->block, sizeof(s->block));
	if (len < 0) {
		archive_copy_error(tar, s->raw);
		return -1;
	}
	sha256_add(&s->digest, s->block, (size_t)len);
	s->length += (uint64_t)len;
	if (len > 0)
		return len;
	s->ended = true;
	memset(s->block, 0, TAR_RECORD);
	return (la_ssize_t)(-s->length % TAR_RECORD);
}

/* Not every filter: some would run a program that the archive chooses. */
void unpack_allow_filters(struct archive *archive)
{
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_bzip2(archive);
}

/* A large file starts on its way to the disk at once, which shortens the sync at the end. */
static int write_content(struct stream *s, off_t size, struct error *err)
{
	AUTO_CLOSE int out = layer_create_content(s->layer, err);
	off_t end = 0, flushed = 0;
	const void *bytes;
	la_int64_t at;
	size_t len;
	int status;

	if (out < 0)
		return out;
	while ((status = archive_read_data_block(s->tar, &bytes, &len, &at)) == ARCHIVE_OK) {
		const int r = check_length(s, len, err) ?: claim_room(s, len, err);

		if (r < 0)
			return r;
		if ((at != end && lseek(out, at, SEEK_SET) < 0) || write_all(out, bytes, len) < 0)
			return fail_errno(err, "cannot write it");
		end = at + (off_t)len;
		s->data_end += len;
		count(s, 0, 0, len);
		if (end - flushed >= WRITEBACK_SIZE) {
			(void)sync_file_range(out, flushed, end - flushed, SYNC_FILE_RANGE_WRITE);
			flushed = end;
		}
	}
	if (status != ARCHIVE_EOF)
		return unpack_fail(s->tar, err);
	if (end != size && ftruncate(out, size) < 0)
		return fail_errno(err, "cannot write it");
	return layer_finish_content(s->layer, out, err);
}

/* Turns the entry for "a/.wh.b" into one that removes "a/b". */
static int make_whiteout(struct layer_entry *entry, char *name, struct error *err)
{
	const char *victim = name + strlen(WHITEOUT);

	entry->kind = strcmp(name, OPAQUE) == 0 ? LAYER_OPAQUE : LAYER_WHITEOUT;
	if (entry->kind == LAYER_OPAQUE)
		victim = "";
	else if (strlen(victim) <= 2 && !victim[strspn(victim, ".")])
		return fail(err, EBADMSG, "a whiteout must name an entry of its folder");
	memmove(name, victim, strlen(victim) + 1);
	return 0;
}

static uint8_t kind_of(struct archive_entry *header)
{
	if (archive_entry_hardlink(header))
		return LAYER_HARD_LINK;
	switch (archive_entry_filetype(header)) {
	case AE_IFREG:
		return LAYER_FILE;
	case AE_IFDIR:
		return LAYER_FOLDER;
	case AE_IFLNK:
		return LAYER_SYMLINK;
	case AE_IFIFO:
		return LAYER_FIFO;
	default:
		return LAYER_DEVICE;
	}
}

static uint32_t id_of(la_int64_t id)
{
	return id >= 0 && id < UINT32_MAX ? (uint32_t)id : 0;
}

/* No other extended attribute is kept: among them are the overlay's own. */
static void take_caps(struct archive_entry *header, struct layer_entry *entry)
{
	const char *name;
	const void *value;
	size_t len;

	archive_entry_xattr_reset(header);
	while (archive_entry_xattr_next(header, &name, &value, &len) == ARCHIVE_OK) {
		if (strcmp(name, "security.capability") == 0 && len && len <= OWNER_CAPS_MAX) {
			memcpy(entry->caps, value, len);
			entry->caps_len = (uint8_t)len;
		}
	}
}

/* Takes any final slashes off the path. */
static char *last_name(char *path)
{
	for (size_t len = strlen(path); len && path[len - 1] == '/';)
		path[--len] = '\0';
	return basename(path);
}

static int take_entry(struct stream *s, struct archive_entry *header, struct error *err)
{
	const char *prefix = s->options->prefix ?: "/", *link = archive_entry_hardlink(header);
	AUTO_FREE char *path = path_join(prefix, archive_entry_pathname(header));
	AUTO_FREE char *linked = link ? path_join(prefix, link) : NULL;
	char *name = last_name(path);
	struct layer_entry entry = {
		.kind = kind_of(header),
		.path = path,
		.mtime = { archive_entry_mtime(header), archive_entry_mtime_nsec(header) },
		.uid = id_of(archive_entry_uid(header)),
		.gid = id_of(archive_entry_gid(header)),
		.mode = archive_entry_perm(header) & ALLPERMS,
	};
	/* The holes of a sparse file take no room. */
	const uint64_t coming =
		archive_entry_sparse_count(header) ? 0 : (uint64_t)archive_entry_size(header);
	int r = check_length(s, coming, err) ?: claim_room(s, coming + ENTRY_COST, err);

	if (r < 0)
		return r;
	if (s->options->digest && text_after(name, WHITEOUT)) {
		r = make_whiteout(&entry, name, err);
	} else if (entry.kind == LAYER_FILE) {
		entry.size = (uint64_t)archive_entry_size(header);
		take_caps(header, &entry);
	} else if (entry.kind == LAYER_HARD_LINK || entry.kind == LAYER_SYMLINK) {
		entry.target = linked ?: (char *)archive_entry_symlink(header);
	}
	r = r ?: layer_append(s->layer, &entry, err);
	return r < 0 || entry.kind != LAYER_FILE ? r : write_content(s, (off_t)entry.size, err);
}

static int take_entries(struct stream *s, struct error *err)
{
	struct archive_entry *header;
	int status;

	/* A name outside ASCII draws a warning, and keeps its bytes. */
	while ((status = archive_read_next_header(s->tar, &header)) != ARCHIVE_EOF) {
		int r;

		if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) ||
		    !archive_entry_pathname(header))
			return unpack_fail(s->tar, err);
		s->data_end = (uint64_t)archive_filter_bytes(s->tar, 0);
		r = take_entry(s, header, err);
		if (r == 0 && s->data_end > s->length)
			r = not_whole(NULL, err);
		if (r < 0) {
			error_prefix(err, "%.200s", archive_entry_pathname(header));
			return r;
		}
		count(s, 0, 1, 0);
	}
	return 0;
}

static int read_stream(struct stream *s, struct error *err)
{
	struct archive_entry *header;
	const void *block;
	la_ssize_t len = 0;
	int r;

	unpack_allow_filters(s->raw);
	archive_read_support_format_raw(s->raw);
	archive_read_support_format_tar(s->tar);
	if (s->options->digest)
		archive_read_support_format_empty(s->raw);
	if (archive_read_open(s->raw, s, NULL, read_raw, NULL) != ARCHIVE_OK)
		return unpack_fail(s->raw, err);
	r = archive_read_next_header(s->raw, &header);
	if (r != ARCHIVE_OK)
		return r == ARCHIVE_EOF ? 0 : unpack_fail(s->raw, err);
	if (archive_read_open(s->tar, s, NULL, read_block, NULL) != ARCHIVE_OK)
		return unpack_fail(s->tar, err);
	r = take_entries(s, err);
	while (r == 0 && (len = read_block(s->tar, s, &block)) > 0)
		r = check_length(s, s->length - s->data_end,
				 err); /* the digest covers the padding */
	return len < 0 ? unpack_fail(s->tar, err) : r;
}

/*
 * Older writers of zstd:chunked drop the zeros that fill a tar file's last block, while the image
 * still lists the digest with them. They change no entry, so they are put back.
 */
static int confirm(struct stream *s, struct error *err)
{
	static const char zeros[TAR_RECORD];
	char padded[DIGEST_SIZE];

	for (int records = 0; records <= TAR_BLOCK / TAR_RECORD; records++) {
		struct sha256 so_far = s->digest;

		digest_finish(&so_far, padded);
		if (strcmp(padded, s->options->digest) == 0) {
			memcpy(s->layer->digest, padded, DIGEST_SIZE);
			s->layer->reusable = true;
			return 0;
		}
		sha256_add(&s->digest, zeros, sizeof(zeros));
	}
	return fail(err, EBADMSG,
		    "it is damaged: unpacked, its digest is %s, not the %s that the image lists",
		    s->layer->digest, s->options->digest);
}

int unpack_layer(struct layer *layer, int fd, const struct unpack_options *options,
		 struct error *err)
{
	AUTO_FREE struct stream *s = xcalloc(1, sizeof(*s));
	struct sha256 whole;
	const void *block;
	int r;

	s->options = options;
	s->layer = layer;
	s->fd = fd;
	s->raw = archive_read_new();
	s->tar = archive_read_new();
	if (!s->raw || !s->tar)
		out_of_memory();
	sha256_init(&s->raw_digest);
	sha256_init(&s->digest);
	r = read_stream(s, err);
	whole = s->digest;
	digest_finish(&whole, layer->digest);
	if (r == 0 && options->digest)
		r = confirm(s, err);
	if (options->raw_digest && (r == 0 || r == -EBADMSG)) {
		while (read_raw(s->raw, s, &block) > 0)
			continue;
		digest_finish(&s->raw_digest, options->raw_digest);
	}
	archive_read_free(s->tar);
	archive_read_free(s->raw);
	return r;
}

int unpack_into(int dir, int fd, struct progress *progress, struct error *err)
{
	AUTO_FREE char *files = path_join(FD_PATH(dir), ".unpack-XXXXXX");
	AUTO_LAYER struct layer layer = LAYER_INIT;
	AUTO_FLAT struct flat flat = { 0 };
	int r;

	if (!mkdtemp(files) || (layer.files = kernel_open(AT_FDCWD, files, O_PATH, 0)) < 0)
		return fail_errno(err, "cannot make a folder to unpack it in");
	r = unpack_layer(&layer, fd, &(struct unpack_options){ .progress = progress }, err);
	r = r ?: flat_build(&flat, (struct layer *[]){ &layer }, 1, err);
	r = r ?: flat_write(&flat, dir, false, err);
	return r ?: tree_remove(dir, basename(files), err);
}
