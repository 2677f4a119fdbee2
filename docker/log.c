#include "docker/log.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

#include "base/path.h"

#define HEADER_LEN ((ssize_t)offsetof(struct log_piece, bytes))
#define DROP_STEP (1 << 20)

/* The private folder may be in memory, so it is the second choice. */
static int make_file(void)
{
	AUTO_FREE char *path = path_join(engine.folder, "log-XXXXXX");
	int fd = openat(engine.state.fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0 && (fd = mkostemp(path, O_CLOEXEC)) >= 0)
		(void)unlink(path);
	return fd;
}

static off_t slowest_reader(const struct log *log)
{
	const struct log_reader *reader;
	off_t at = log->end;

	LIST_FOREACH(reader, &log->readers, link)
		at = MIN(at, reader->at);
	return at;
}

static void drop_oldest(struct log *log)
{
	const off_t before = log->start, limit = MIN(log->end - LOG_KEPT_MAX, slowest_reader(log));
	struct log_piece piece;

	while (log->start < limit && pread(log->fd, &piece, HEADER_LEN, log->start) == HEADER_LEN)
		log->start += HEADER_LEN + piece.len;
	if (log->start / DROP_STEP != before / DROP_STEP)
		(void)fallocate(log->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, log->start);
}

int log_add(struct log *log, int stream, const void *bytes, size_t len, struct error *err)
{
	const struct {
		int64_t time_ns;
		uint32_t stream, len;
	} header = { engine_now(), (uint32_t)stream, (uint32_t)len };
	const struct iovec parts[] = { { (void *)&header, HEADER_LEN }, { (void *)bytes, len } };

	if (log->fd < 0 && (log->fd = make_file()) < 0)
		return fail_errno(err, "cannot keep its output");
	errno = ENOSPC;
	if (pwritev(log->fd, parts, ARRAY_LEN(parts), log->end) != HEADER_LEN + (ssize_t)len)
		return fail_errno(err, "cannot keep its output");
	log->end += HEADER_LEN + (off_t)len;
	drop_oldest(log);
	engine_wake(&log->grown);
	return 0;
}

bool log_is_full(const struct log *log)
{
	return log->end - slowest_reader(log) > LOG_KEPT_MAX;
}

void log_free(struct log *log)
{
	close_fd(&log->fd);
}

void log_open(struct log_reader *reader, struct log *log, off_t at)
{
	*reader = (struct log_reader){ .log = log, .at = at };
	LIST_INSERT_HEAD(&log->readers, reader, link);
}

void log_close(struct log_reader *reader)
{
	if (!reader->log)
		return;
	LIST_REMOVE(reader, link);
	engine_wake(&take_ptr(reader->log)->read);
}

bool log_read(struct log_reader *reader, struct log_piece *piece)
{
	struct log *log = reader->log;

	if (reader->at >= log->end || pread(log->fd, piece, HEADER_LEN, reader->at) != HEADER_LEN ||
	    piece->len > LOG_PIECE_MAX ||
	    pread(log->fd, piece->bytes, piece->len, reader->at + HEADER_LEN) != piece->len)
		return false;
	reader->at += HEADER_LEN + piece->len;
	engine_wake(&log->read);
	return true;
}
