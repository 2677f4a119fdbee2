/* One reader decompresses, and a second takes the tar stream apart. The digest is taken between. */
#include "store/image/import/unpack.h"

#include "base/alloc.h"

#define BLOCK_SIZE (1 << 17)

struct stream {
	struct archive *raw;
	struct sha256 digest;
	char block[BLOCK_SIZE];
};

int unpack_fail(struct archive *archive, struct error *err)
{
	return fail(err, EBADMSG, "not a whole tar archive: %s",
		    archive_error_string(archive) ?: "it ends early");
}

static la_ssize_t read_block(struct archive *tar, void *arg, const void **block)
{
	struct stream *s = arg;
	la_ssize_t len = archive_read_data(s->raw, s->block, sizeof(s->block));

	if (len < 0)
		archive_copy_error(tar, s->raw);
	else
		sha256_add(&s->digest, s->block, (size_t)len);
	*block = s->block;
	return len < 0 ? -1 : len;
}

/* Not every filter: some would run a program that the archive chooses. */
void unpack_allow_filters(struct archive *archive)
{
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_bzip2(archive);
}

static int open_raw(struct archive *raw, int fd, struct error *err)
{
	struct archive_entry *entry;

	unpack_allow_filters(raw);
	archive_read_support_format_raw(raw);
	if (archive_read_open_fd(raw, fd, BLOCK_SIZE) != ARCHIVE_OK ||
	    archive_read_next_header(raw, &entry) != ARCHIVE_OK)
		return unpack_fail(raw, err);
	return 0;
}

int unpack_tar(const struct unpack *u, int fd, char digest[static DIGEST_SIZE], struct error *err)
{
	AUTO_FREE struct stream *s = xmalloc(sizeof(*s));
	struct archive *tar = archive_read_new();
	const void *block;
	la_ssize_t len = 0;
	int r;

	s->raw = archive_read_new();
	sha256_init(&s->digest);
	if (!tar || !s->raw)
		out_of_memory();
	archive_read_support_format_tar(tar);
	r = open_raw(s->raw, fd, err);
	if (r == 0 && archive_read_open(tar, s, NULL, read_block, NULL) != ARCHIVE_OK)
		r = unpack_fail(tar, err);
	r = r ?: unpack_entries(u, tar, err);
	while (r == 0 && (len = read_block(tar, s, &block)) > 0)
		continue; /* the padding at the end is part of the digest */
	if (len < 0)
		r = unpack_fail(tar, err);
	digest_finish(&s->digest, digest);
	archive_read_free(tar);
	archive_read_free(s->raw);
	return r;
}
