/* Between a client's tar file and the stream of protocol/entries.h. Both wait. */
#pragma once

#include "docker/http.h"
#include "protocol/entries.h"

#define TAR_ENTRIES_MAX (4 << 20)

/* Moves exactly `len` bytes to or from the container. */
typedef int entries_channel(void *bytes, size_t len, void *arg, struct error *err);

struct file_entry {
	struct entry_header header;
	char path[ENTRY_PATH_MAX + 1], target[ENTRY_PATH_MAX + 1];
};

MUST_CHECK int file_entry_read(struct file_entry *entry, entries_channel *get, void *arg,
			       struct error *err);

/* The request's body may be compressed. It may unpack to HTTP_ARCHIVE_MAX bytes. */
MUST_CHECK int tar_receive(struct request *request, entries_channel *put, void *arg,
			   struct error *err);

/* The reply begins with the first entry, so that a failure before that has a status. */
MUST_CHECK int tar_send(struct request *request, entries_channel *get, void *arg,
			struct error *err);
