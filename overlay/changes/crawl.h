/* A breadth-first walk over the layers of a run or their bases, which can pause at any entry. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/buf.h"

struct crawl_folder {
	size_t layer;
	int top;    /* borrowed */
	char *path; /* from there */
	ino_t ino;  /* it is passed over if another has taken its place; 0 for any */
};

struct crawl {
	struct crawl_folder *queue;
	size_t n, next;
	DIR *listing;
	struct buf path;
};

enum crawl_event {
	CRAWL_DONE,
	CRAWL_NOTHING, /* a folder was opened, or something was passed over */
	CRAWL_ENTRY,
	CRAWL_LISTED, /* the folder has no more entries; `st` is its own */
};

/* It lasts until the next call. */
struct crawl_entry {
	struct crawl_folder folder;
	int dir;
	const char *name, *path;
	struct stat st;
};

void crawl_add(struct crawl *crawl, size_t layer, int top, const char *path, ino_t ino);
enum crawl_event crawl_next(struct crawl *crawl, struct crawl_entry *entry);

/* Leaves it empty, and ready for another walk. */
void crawl_free(struct crawl *crawl);
