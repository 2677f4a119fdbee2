/*
 * What the operations `stat` and `archive` write, and `extract` reads: files with their owners and
 * whole modes. Each entry is a header, a path, a link's target and the contents, with no padding
 * and no NUL. A header of zeros ends the stream.
 */
#pragma once

#include <stdint.h>

#define ENTRY_PATH_MAX 4095

struct entry_header {
	uint64_t size; /* of a regular file */
	int64_t mtime;
	uint32_t mtime_ns;
	uint32_t mode; /* with no type, it is a hard link to an earlier path */
	uint32_t uid, gid;
	uint32_t path_len, target_len;
};
