/*
 * A stored inventory is a heading of 24 bytes, a count, each entry's struct item, and then the
 * paths. The contents are in the packs beside it.
 */
#include "overlay/live/inventory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/tree_entry.h"

#define MAGIC "agentrun inventory 1\n"
#define BLOCK 65536

struct heading {
	char magic[24];
	uint64_t count;
};

static bool adopt_map(struct inventory *inventory)
{
	const struct heading *heading = inventory->map;
	const char *end = (const char *)inventory->map + inventory->map_size;

	if (inventory->map_size <= sizeof(*heading) || memcmp(heading, MAGIC, sizeof(MAGIC)) != 0 ||
	    heading->count > (inventory->map_size - sizeof(*heading)) / sizeof(struct item) ||
	    end[-1])
		return false;
	inventory->v = (const struct item *)(heading + 1);
	inventory->paths = (const char *)(inventory->v + heading->count);
	for (size_t i = 0; i < heading->count; i++)
		if (inventory->v[i].path >= (uint64_t)(end - inventory->paths))
			return false;
	inventory->n = heading->count;
	return true;
}

int inventory_load(struct inventory *inventory, int packs, const char *name, struct error *err)
{
	AUTO_CLOSE int fd = openat(packs, name, O_RDONLY | O_CLOEXEC);
	struct stat st;
	void *map;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_errno(err, "cannot read its inventory '%s'", name);
	map = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
	if (map == MAP_FAILED)
		return fail_errno(err, "cannot read its inventory '%s'", name);
	*inventory = (struct inventory){
		.packs = packs, .top = -1, .map = map, .map_size = (size_t)st.st_size
	};
	if (adopt_map(inventory))
		return 0;
	inventory_free(inventory);
	return fail(err, EBADMSG, "its inventory '%s' is damaged, or from a newer agentrun", name);
}

int inventory_save(const struct inventory *inventory, const char *name, struct error *err)
{
	const struct heading heading = { MAGIC, inventory->n };
	AUTO_FREE char *draft = xasprintf("%s.new", name);
	AUTO_CLOSE int fd =
		openat(inventory->packs, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 || write_all(fd, &heading, sizeof(heading)) < 0 ||
	    write_all(fd, inventory->new_items.data, inventory->new_items.len) < 0 ||
	    write_all(fd, buf_str(&inventory->names), inventory->names.len + 1) < 0 ||
	    renameat(inventory->packs, draft, inventory->packs, name) < 0)
		return fail_errno(err, "cannot write the inventory '%s'", name);
	return 0;
}

void inventory_free(struct inventory *inventory)
{
	if (inventory->map)
		munmap(inventory->map, inventory->map_size);
	buf_free(&inventory->new_items);
	buf_free(&inventory->names);
	*inventory = (struct inventory){ 0 };
}

static int rank(unsigned char c)
{
	return c == '/' ? 1 : c ? c + 1 : 0;
}

int inventory_order(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	return rank((unsigned char)*a) - rank((unsigned char)*b);
}

const struct item *inventory_find(const struct inventory *inventory, const char *path)
{
	for (size_t low = 0, high = inventory->n; low < high;) {
		const size_t middle = low + (high - low) / 2;
		const int order =
			inventory_order(item_path(inventory, &inventory->v[middle]), path);

		if (order == 0)
			return &inventory->v[middle];
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

struct item item_of(const struct stat *st)
{
	return (struct item){ .ino = st->st_ino,
			      .ctime_ns = timespec_ns(&st->st_ctim),
			      .mtime_ns = timespec_ns(&st->st_mtim),
			      .size = S_ISDIR(st->st_mode) ? 0 : (uint64_t)st->st_size,
			      .mode = st->st_mode,
			      .uid = st->st_uid,
			      .gid = st->st_gid };
}

bool item_is_untouched(const struct item *before, const struct item *after)
{
	return before->ctime_ns && before->ctime_ns == after->ctime_ns &&
	       before->mtime_ns == after->mtime_ns && before->ino == after->ino &&
	       before->size == after->size && before->mode == after->mode;
}

const char *pack_name(char out[static PACK_NAME_MAX], uint64_t pack)
{
	(void)snprintf(out, PACK_NAME_MAX, "%016" PRIx64 PACK_SUFFIX, pack);
	return out;
}

struct pack_use *inventory_packs(const struct inventory *inventory, size_t *n)
{
	struct pack_use *v = NULL;
	size_t at = 0;

	*n = 0;
	for (const struct item *item = inventory->v; item < inventory->v + inventory->n; item++) {
		if (!item->pack)
			continue;
		if (at == *n || v[at].pack != item->pack)
			for (at = 0; at < *n && v[at].pack != item->pack;)
				at++;
		if (at == *n)
			ARRAY_PUSH(v, *n, (struct pack_use){ item->pack, 0 });
		v[at].bytes += item->size;
	}
	return v;
}

int content_open_host(struct content *content, int top, const char *path)
{
	AUTO_ENTRY struct node entry = ENTRY_INIT;
	AUTO_BUF struct buf target = { 0 };
	int r = entry_find(&entry, top, path, false);

	if (r < 0)
		return r;
	if (S_ISLNK(entry.st.st_mode))
		r = entry_read(&entry, PATH_MAX, &target) ?:
			    memory_file("target", target.data, target.len);
	else
		r = entry_open(&entry);
	if (r >= 0)
		*content = (struct content){ r, 0, (uint64_t)entry.st.st_size };
	return MIN(r, 0);
}

int content_open(struct content *content, const struct inventory *inventory,
		 const struct item *item)
{
	if (!item->pack)
		return inventory->top < 0 ? -ENODATA :
					    content_open_host(content, inventory->top,
							      item_path(inventory, item));
	*content = (struct content){ openat(inventory->packs, PACK_NAME(item->pack),
					    O_RDONLY | O_CLOEXEC),
				     item->offset, item->size };
	return content->fd < 0 ? -errno : 0;
}

void content_close(struct content *content)
{
	close_fd(&content->fd);
}

int content_read(const struct content *content, size_t max, struct buf *out)
{
	if (content->size > max)
		return -EFBIG;
	for (uint64_t done = 0; done < content->size;) {
		const size_t left = content->size - done;
		const ssize_t len = pread(content->fd, buf_reserve(out, left), left,
					  (off_t)(content->offset + done));

		if (len <= 0)
			return len < 0 ? -errno : -ENODATA;
		buf_commit(out, (size_t)len);
		done += (uint64_t)len;
	}
	return 0;
}

bool content_same(const struct content *a, const struct content *b)
{
	char left[BLOCK], right[BLOCK];

	if (a->size != b->size)
		return false;
	for (uint64_t at = 0; at < a->size; at += BLOCK) {
		const size_t len = MIN(BLOCK, a->size - at);

		if (pread(a->fd, left, len, (off_t)(a->offset + at)) != (ssize_t)len ||
		    pread(b->fd, right, len, (off_t)(b->offset + at)) != (ssize_t)len ||
		    memcmp(left, right, len) != 0)
			return false;
	}
	return true;
}

int64_t content_copy(const struct content *content, int out)
{
	const off_t end = (off_t)(content->offset + content->size);
	off_t at = (off_t)content->offset;

	while (at < end) {
		ssize_t len = copy_file_range(content->fd, &at, out, NULL, (size_t)(end - at), 0);

		if (len < 0) /* as from one filesystem to another */
			len = sendfile(out, content->fd, &at, (size_t)(end - at));
		if (len < 0)
			return -errno;
		if (len == 0)
			break;
	}
	return at - (off_t)content->offset;
}
