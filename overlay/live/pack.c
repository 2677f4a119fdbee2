#include "overlay/live/pack.h"

#include <fcntl.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/io.h"

#define BUFFERED_MAX (256 << 10)
#define ALIGNMENT 4096 /* which a reflink needs */
#define PACKS_MANY 16
#define PACK_SMALL (4 << 20)

void pack_retire(struct pack_writer *writer, const struct inventory *previous)
{
	size_t n;

	writer->retired = inventory_packs(previous, &n);
	for (size_t i = 0; i < n; i++) {
		const struct pack_use use = writer->retired[i];
		struct stat st;

		if (fstatat(previous->packs, PACK_NAME(use.pack), &st, 0) < 0 ||
		    use.bytes < (uint64_t)st.st_size / 2 ||
		    (n > PACKS_MANY && use.bytes < PACK_SMALL))
			writer->retired[writer->n_retired++] = use;
	}
}

bool pack_is_retired(const struct pack_writer *writer, uint64_t pack)
{
	for (size_t i = 0; i < writer->n_retired; i++)
		if (writer->retired[i].pack == pack)
			return true;
	return false;
}

static int create(struct pack_writer *writer)
{
	while (!writer->id)
		if (getrandom(&writer->id, sizeof(writer->id), 0) < 0)
			return -errno;
	writer->fd = openat(writer->packs, PACK_NAME(writer->id),
			    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	return writer->fd < 0 ? -errno : 0;
}

static int flush(struct pack_writer *writer)
{
	int r = write_all(writer->fd, writer->unwritten.data, writer->unwritten.len);

	buf_truncate(&writer->unwritten, 0);
	return r;
}

static int64_t add_large(struct pack_writer *writer, const struct content *content)
{
	const size_t padding = -writer->size % ALIGNMENT;

	buf_add(&writer->unwritten, (char[ALIGNMENT]){ 0 }, padding);
	writer->size += padding;
	return flush(writer) ?: content_copy(content, writer->fd);
}

static int open_content(struct content *content, int dir, const char *name, struct item *item)
{
	const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	struct stat st;

	if (S_ISLNK(item->mode))
		return content_open_host(content, dir, name);
	/* A new time of access would cost a write to the journal for each file. */
	content->fd = openat(dir, name, flags | O_NOATIME);
	if (content->fd < 0 && errno == EPERM)
		content->fd = openat(dir, name, flags);
	if (content->fd < 0 || fstat(content->fd, &st) < 0 || !S_ISREG(st.st_mode))
		return -EINVAL;
	*item = item_of(&st);
	content->size = item->size;
	return 0;
}

int pack_add(struct pack_writer *writer, int dir, const char *name, uint64_t size_max,
	     struct item *item)
{
	AUTO_CONTENT struct content content = CONTENT_INIT;
	const size_t before = writer->unwritten.len;
	int64_t len = writer->fd < 0 ? create(writer) : 0;

	if (len < 0)
		return (int)len;
	if (open_content(&content, dir, name, item) < 0 || content.size > size_max ||
	    (content.size <= BUFFERED_MAX &&
	     content_read(&content, BUFFERED_MAX, &writer->unwritten) < 0)) {
		buf_truncate(&writer->unwritten, before);
		item->state = ITEM_UNKEPT;
		return 0;
	}
	len = content.size > BUFFERED_MAX ? add_large(writer, &content) : (int64_t)content.size;
	if (len < 0)
		return (int)len;
	item->pack = writer->id;
	item->offset = writer->size;
	item->size = (uint64_t)len;
	writer->size += item->size;
	writer->files++;
	return writer->unwritten.len > BUFFERED_MAX ? flush(writer) : 0;
}

int pack_finish(struct pack_writer *writer)
{
	int r = writer->fd < 0 ? 0 : flush(writer);

	close_fd(&writer->fd);
	buf_free(&writer->unwritten);
	return r;
}
