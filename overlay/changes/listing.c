#include "overlay/changes/listing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

void listing_start(struct buf *text, const char *kind)
{
	buf_printf(text, "agentrun %s 1\n", kind);
}

static int write_draft(int dir, const char *draft, const struct buf *text, bool synced)
{
	AUTO_CLOSE int fd = -1;

	(void)unlinkat(dir, draft, 0); /* of an attempt that was killed */
	fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return fd < 0 || write_all(fd, text->data, text->len) < 0 || (synced && fsync(fd) < 0) ?
		       -errno :
		       0;
}

static int sync_folder(int dir)
{
	AUTO_CLOSE int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

static int save(int dir, const char *name, const struct buf *text, bool synced, struct error *err)
{
	AUTO_FREE char *draft = xasprintf("%s.new", name);
	int r;

	if (write_draft(dir, draft, text, synced) == 0 && renameat(dir, draft, dir, name) == 0 &&
	    (!synced || sync_folder(dir) == 0))
		return 0;
	r = fail_errno(err, "cannot write the run's files/%s", name);
	(void)unlinkat(dir, draft, 0);
	return r;
}

int listing_save(int dir, const char *name, const struct buf *text, struct error *err)
{
	return save(dir, name, text, false, err);
}

int listing_save_synced(int dir, const char *name, const struct buf *text, struct error *err)
{
	return save(dir, name, text, true, err);
}

int listing_load(struct listing *listing, int dir, const char *name, const char *kind,
		 struct error *err)
{
	AUTO_BUF struct buf text = { 0 }, heading = { 0 };

	if (read_file(dir, name, LISTING_MAX, &text) < 0)
		return fail_errno(err, "cannot read its files/%s", name);
	listing_start(&heading, kind);
	if (!text_after(buf_str(&text), heading.data) ||
	    (text.len > heading.len && text.data[text.len - 1] != '\0'))
		return fail(err, EBADMSG, "its files/%s is damaged, or from a newer agentrun",
			    name);
	*listing = (struct listing){ .text = text, .at = heading.len };
	text = (struct buf){ 0 };
	return 0;
}

int listing_load_growing(struct listing *listing, int dir, const char *kind)
{
	AUTO_BUF struct buf text = { 0 }, heading = { 0 };
	int r = read_file(dir, kind, LISTING_MAX, &text);
	const char *end;

	listing_start(&heading, kind);
	if (r < 0 || !text_after(buf_str(&text), heading.data))
		return r ?: -EBADMSG;
	end = memrchr(text.data, '\0', text.len);
	buf_truncate(&text, end ? (size_t)(end + 1 - text.data) : heading.len);
	*listing = (struct listing){ .text = text, .at = heading.len };
	text = (struct buf){ 0 };
	return 0;
}

void listing_free(struct listing *listing)
{
	buf_free(&listing->text);
}

char *listing_next(struct listing *listing)
{
	char *record;

	if (listing->at >= listing->text.len)
		return NULL;
	record = listing->text.data + listing->at;
	listing->at += strlen(record) + 1;
	return record;
}

void listing_add(struct buf *text, const uint64_t *numbers, size_t n, const char *path)
{
	for (size_t i = 0; i < n; i++)
		buf_printf(text, "%" PRIu64 " ", numbers[i]);
	buf_add(text, path, strlen(path) + 1);
}

bool listing_numbers(char **record, uint64_t *numbers, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		const char *word = strsep(record, " ");

		if (!*record || !text_to_u64(word, UINT64_MAX, &numbers[i]))
			return false;
	}
	return true;
}
