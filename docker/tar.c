#include "docker/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/engine.h"

#define CHUNK 65536

struct conversion {
	struct request *request;
	struct archive *archive;
	entries_channel *channel;
	void *arg;
	struct error *err;
	int failure; /* of the connection, which libarchive cannot pass on */
	uint64_t total;
	char chunk[CHUNK];
};

static struct conversion *conversion_new(struct request *request, struct archive *archive,
					 entries_channel *channel, void *arg, struct error *err)
{
	struct conversion *t = xmalloc(sizeof(*t));

	*t = (struct conversion){ request, allocated(archive), channel, arg, .err = err };
	return t;
}

static int damaged(const struct conversion *t)
{
	return t->failure ?:
			    fail(t->err, EINVAL, "invalid tar archive: %s",
				 archive_error_string(t->archive) ?: "it is cut short");
}

/* libarchive works without the lock, since a stream may take long to decompress. */
static la_ssize_t read_body(struct archive *archive, void *arg, const void **bytes)
{
	struct conversion *t = arg;
	ssize_t n;

	engine_lock();
	n = request_read(t->request, bytes, t->err);
	engine_unlock();
	t->failure = (int)MIN(n, 0);
	return MAX(n, -1);
}

/* Relative to the destination, which it may not leave. It is empty for the destination itself. */
static int clean_path(const char *given, char *out, uint32_t *out_len, struct error *err)
{
	size_t len = 0;

	for (const char *part = given ?: ""; *part; part += strspn(part, "/")) {
		const size_t n = strcspn(part, "/");

		if (n == 2 && text_after(part, ".."))
			return fail(err, EINVAL, "the archive's path \"%s\" leaves the destination",
				    given);
		if (len + 1 + n > ENTRY_PATH_MAX)
			return fail(err, EINVAL, "a path in the archive is too long");
		if (n > 1 || (n == 1 && *part != '.'))
			len += (size_t)snprintf(out + len, n + 2, "%s%.*s", len ? "/" : "", (int)n,
						part);
		part += n;
	}
	*out_len = (uint32_t)len;
	return 0;
}

static int describe(struct archive_entry *from, struct file_entry *to, struct error *err)
{
	const char *target = archive_entry_symlink(from), *same = archive_entry_hardlink(from);
	struct entry_header *h = &to->header;

	*h = (struct entry_header){ .mtime = archive_entry_mtime(from),
				    .mtime_ns = (uint32_t)archive_entry_mtime_nsec(from),
				    .mode = same ? 0 : archive_entry_mode(from),
				    .uid = (uint32_t)archive_entry_uid(from),
				    .gid = (uint32_t)archive_entry_gid(from) };
	if (S_ISREG(h->mode))
		h->size = (uint64_t)archive_entry_size(from);
	if (S_ISLNK(h->mode) && target) {
		if (strlen(target) > ENTRY_PATH_MAX)
			return fail(err, EINVAL, "a link in the archive is too long");
		memcpy(to->target, target, h->target_len = (uint32_t)strlen(target));
	}
	if (same && clean_path(same, to->target, &h->target_len, err) < 0)
		return -EINVAL;
	return clean_path(archive_entry_pathname(from), to->path, &h->path_len, err);
}

static int receive_entry(struct conversion *t, struct archive_entry *from)
{
	struct file_entry entry;
	struct entry_header *h = &entry.header;
	int r = describe(from, &entry, t->err);

	if (r == 0 && (uint64_t)archive_entry_size(from) > HTTP_ARCHIVE_MAX - t->total)
		r = fail(t->err, EFBIG, "an archive may hold %llu GiB", HTTP_ARCHIVE_MAX >> 30);
	t->total += (uint64_t)archive_entry_size(from);
	/* As for Docker in a user namespace, devices are passed over. */
	if (r < 0 || h->path_len == 0 || S_ISCHR(h->mode) || S_ISBLK(h->mode) || S_ISSOCK(h->mode))
		return r;
	r = t->channel(h, sizeof(*h), t->arg, t->err);
	r = r ?: t->channel(entry.path, h->path_len, t->arg, t->err);
	r = r ?: t->channel(entry.target, h->target_len, t->arg, t->err);
	for (uint64_t left = h->size; r == 0 && left > 0;) {
		const la_ssize_t n =
			UNLOCKED(archive_read_data(t->archive, t->chunk, MIN(left, CHUNK)));

		r = n > 0 ? t->channel(t->chunk, (size_t)n, t->arg, t->err) : damaged(t);
		left -= (uint64_t)n;
	}
	return r;
}

int tar_receive(struct request *request, entries_channel *put, void *arg, struct error *err)
{
	AUTO_FREE struct conversion *t = conversion_new(request, archive_read_new(), put, arg, err);
	struct archive_entry *entry;
	int r = 0, status;

	archive_read_support_format_tar(t->archive);
	archive_read_support_format_empty(t->archive);
	archive_read_support_filter_gzip(t->archive);
	archive_read_support_filter_bzip2(t->archive);
	archive_read_support_filter_xz(t->archive);
	archive_read_support_filter_zstd(t->archive);
	if (UNLOCKED(archive_read_open(t->archive, t, NULL, read_body, NULL)) != ARCHIVE_OK)
		r = damaged(t);
	/* A name that is not in the locale's encoding draws a warning, and keeps its bytes. */
	for (size_t n = 0;
	     r == 0 &&
	     (status = UNLOCKED(archive_read_next_header(t->archive, &entry))) != ARCHIVE_EOF;
	     n++) {
		if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
			r = damaged(t);
		else if (n == TAR_ENTRIES_MAX)
			r = fail(err, EFBIG, "an archive may have %d entries", TAR_ENTRIES_MAX);
		else
			r = receive_entry(t, entry);
	}
	archive_read_free(t->archive);
	return r ?: put(&(struct entry_header){ 0 }, sizeof(struct entry_header), arg, err);
}

int file_entry_read(struct file_entry *entry, entries_channel *get, void *arg, struct error *err)
{
	const struct entry_header *h = &entry->header;
	const int r = get(&entry->header, sizeof(*h), arg, err);

	if (r < 0)
		return r;
	if (h->path_len > ENTRY_PATH_MAX || h->target_len > ENTRY_PATH_MAX || h->size > INT64_MAX)
		return fail(err, EBADMSG, "the container sent a malformed copy");
	entry->path[h->path_len] = entry->target[h->target_len] = '\0';
	return get(entry->path, h->path_len, arg, err) ?:
							 get(entry->target, h->target_len, arg, err);
}

static la_ssize_t write_reply(struct archive *archive, void *arg, const void *bytes, size_t len)
{
	struct conversion *t = arg;

	if (!t->failure && t->request->reply == REPLY_NONE)
		t->failure = reply_stream(t->request, "application/x-tar");
	t->failure = t->failure ?: reply_write(t->request, bytes, len);
	return t->failure ? -1 : (la_ssize_t)len;
}

/* A client unpacks these on the host, and trusts an engine to have chosen the names. */
static bool leads_out(const char *path)
{
	AUTO_FREE char *slashed = xasprintf("/%s/", path);

	return *path == '/' || strstr(slashed, "/../");
}

static int send_entry(struct conversion *t, const struct file_entry *entry)
{
	const struct entry_header *h = &entry->header;
	const bool is_hard_link = !(h->mode & S_IFMT);
	struct archive_entry *to;
	int r;

	if (leads_out(entry->path) || (is_hard_link && leads_out(entry->target)))
		return fail(t->err, EBADMSG, "the container sent a path that leaves the copy");
	to = allocated(archive_entry_new());
	archive_entry_copy_pathname(to, entry->path);
	archive_entry_set_mode(to, is_hard_link ? h->mode | S_IFREG : h->mode);
	archive_entry_set_size(to, (la_int64_t)h->size);
	archive_entry_set_uid(to, h->uid);
	archive_entry_set_gid(to, h->gid);
	archive_entry_set_mtime(to, h->mtime, 0);
	if (is_hard_link)
		archive_entry_copy_hardlink(to, entry->target);
	else if (S_ISLNK(h->mode))
		archive_entry_copy_symlink(to, entry->target);
	r = archive_write_header(t->archive, to) < ARCHIVE_WARN ? damaged(t) : 0;
	archive_entry_free(to);
	for (uint64_t left = h->size, n; r == 0 && left > 0; left -= n)
		if ((r = t->channel(t->chunk, n = MIN(left, CHUNK), t->arg, t->err)) == 0 &&
		    archive_write_data(t->archive, t->chunk, n) < 0)
			r = damaged(t);
	return r;
}

int tar_send(struct request *request, entries_channel *get, void *arg, struct error *err)
{
	AUTO_FREE struct conversion *t =
		conversion_new(request, archive_write_new(), get, arg, err);
	struct file_entry entry;
	int r;

	archive_write_set_format_gnutar(t->archive);
	archive_write_set_bytes_per_block(t->archive, CHUNK);
	archive_write_set_bytes_in_last_block(t->archive, 1);
	r = archive_write_open(t->archive, t, NULL, write_reply, NULL) == ARCHIVE_OK ? 0 :
										       damaged(t);
	while (r == 0 && (r = file_entry_read(&entry, get, arg, err)) == 0 && entry.header.path_len)
		r = send_entry(t, &entry);
	t->failure = t->failure ?: r; /* so that a copy that broke off gets no proper end */
	archive_write_free(t->archive);
	return t->failure;
}
