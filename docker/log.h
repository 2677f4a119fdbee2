/* A container's output, in a file with no name. `logs` and `attach` both read it from there. */
#pragma once

#include "docker/engine.h"

#define LOG_KEPT_MAX (64 << 20)
#define LOG_PIECE_MAX 32768

struct log_reader {
	LIST_ENTRY(log_reader) link;
	struct log *log;
	off_t at;
};

/* It starts as { .fd = -1 }. */
struct log {
	int fd;
	off_t start, end;
	LIST_HEAD(, log_reader) readers;
	struct waiters grown, read;
};

struct log_piece {
	int64_t time_ns;
	uint32_t stream, len;
	char bytes[LOG_PIECE_MAX];
};

/* Appends up to LOG_PIECE_MAX bytes. The oldest make way, unless a reader still needs them. */
MUST_CHECK int log_add(struct log *log, int stream, const void *bytes, size_t len,
		       struct error *err);

/* Whether a reader is so far behind that the writer should wait on `read`. */
bool log_is_full(const struct log *log);

void log_free(struct log *log);

void log_open(struct log_reader *reader, struct log *log, off_t at);
void log_close(struct log_reader *reader);
#define AUTO_LOG_READER __attribute__((cleanup(log_close)))

/* False at the end. */
bool log_read(struct log_reader *reader, struct log_piece *piece);
