/*
 * An inventory lists a live workspace at one moment, with a copy of each file that git does not
 * ignore. The copies lie end to end in packs, which never change once they are written, and which
 * inventories share by hard links. So a new one costs a stat() for each file and a copy of those
 * that changed, and no write to the workspace can reach it. inventory.c has the format.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/error.h"
#include "overlay/changes/layers.h"

#define LIVE_FOLDER "live" /* in the run's directory, with a folder for each layer */
#define INVENTORY_START "start"
#define INVENTORY_END "end"
#define INVENTORY_FILE_MAX (1 << 30) /* outside git's folders */

enum item_state {
	ITEM_KEPT,
	ITEM_IGNORED, /* neither compared nor restored; nothing beneath it is listed */
	ITEM_UNKEPT,  /* too large, too deep, unreadable, or a socket, FIFO or device */
};

struct item {
	uint64_t ino, ctime_ns, mtime_ns, size; /* ctime_ns is 0 if a write could have kept it */
	uint64_t pack, offset;			/* pack is 0 if there is no copy */
	uint32_t mode, uid, gid, state;
	uint64_t path; /* an offset in `paths` */
};

/* Each folder comes just before what it holds, which is sorted by name. The first is "". */
struct inventory {
	const struct item *v;
	size_t n;
	const char *paths;
	int packs, top;		     /* borrowed: the folder of its packs, and the workspace */
	struct buf new_items, names; /* hold one that was just taken */
	void *map;		     /* holds one that was loaded */
	size_t map_size;
};

/* `name` is a file in `packs`. */
MUST_CHECK int inventory_load(struct inventory *inventory, int packs, const char *name,
			      struct error *err);
MUST_CHECK int inventory_save(const struct inventory *inventory, const char *name,
			      struct error *err);
void inventory_free(struct inventory *inventory);
#define AUTO_INVENTORY __attribute__((cleanup(inventory_free)))

static inline const char *item_path(const struct inventory *inventory, const struct item *item)
{
	return inventory->paths + item->path;
}

/* Like strcmp(), for the order of an inventory. */
int inventory_order(const char *a, const char *b);

const struct item *inventory_find(const struct inventory *inventory, const char *path);

struct item item_of(const struct stat *st);

/* Whether nothing can have written to the entry between the two. */
bool item_is_untouched(const struct item *before, const struct item *after);

/* A file's bytes or a symlink's target. */
struct content {
	int fd;
	uint64_t offset, size;
};
#define CONTENT_INIT                                                                               \
	{                                                                                          \
		.fd = -1                                                                           \
	}

/* From its pack, or else from the workspace if the inventory has a `top`. */
MUST_CHECK int content_open(struct content *content, const struct inventory *inventory,
			    const struct item *item);
MUST_CHECK int content_open_host(struct content *content, int top, const char *path);
void content_close(struct content *content);
#define AUTO_CONTENT __attribute__((cleanup(content_close)))

MUST_CHECK int content_read(const struct content *content, size_t max, struct buf *out);
bool content_same(const struct content *a, const struct content *b);

/* Appends it to `out`, by reflink if it can. Returns how many bytes there were. */
MUST_CHECK int64_t content_copy(const struct content *content, int out);

#define PACK_NAME(pack) pack_name((char[PACK_NAME_MAX]){ 0 }, (pack))
#define PACK_NAME_MAX 32
#define PACK_SUFFIX ".pack"
const char *pack_name(char out[static PACK_NAME_MAX], uint64_t pack);

struct pack_use {
	uint64_t pack, bytes;
};

/* The packs that it needs, and how much of each; to be freed. */
struct pack_use *inventory_packs(const struct inventory *inventory, size_t *n);

/* walk.c */
struct inventory_request {
	const struct layer *layer;
	int top;			  /* the layer's source, or negative if it is gone */
	int packs;			  /* where copies go, or -1 to make none */
	const struct inventory *previous; /* its copies serve for what is untouched; may be empty */
	bool during_run; /* `previous` is the run's start, whose ignore rules hold */
	bool unlock;	 /* enter closed folders by a temporary chmod */
};

MUST_CHECK int inventory_take(struct inventory *inventory, const struct inventory_request *request,
			      struct error *err);
