/* Writing the record. Lines are built in one buffer, so that a batch costs one write(). */
#include "evidence/record.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/json_write.h"
#include "base/sha256.h"
#include "evidence/timestamp.h"
#include "protocol/schema.h"

#define QUEUE_MAX (64u << 10) /* a larger batch is written before its flush */
#define MANY_EVENTS 1000      /* by then, a faster SHA-256 is worth loading */

struct record {
	int fd;
	char run[RUN_ID_LEN + 1];
	char *path;
	struct buf queue;
	char time[TIMESTAMP_SIZE]; /* of the last line */
	struct record_head queued, written;
	off_t size;  /* of what `written` covers */
	int failure; /* the first one, which every later call repeats */
	struct error why;
};

int record_open(struct record **out, const struct run *run, struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/" RECORD_FILE, run->path);
	int fd = openat(run->fd, RECORD_FILE, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC,
			0600);

	if (fd < 0)
		return fail_errno(err, "cannot create the record %s", path);

	struct record *record = xmalloc(sizeof(*record));
	*record = (struct record){
		.fd = fd,
		.path = take_ptr(path),
		.queued = chain_start(),
		.written = chain_start(),
	};
	memcpy(record->run, run->id, sizeof(record->run));
	*out = record;
	return 0;
}

static int write_queue(struct record *record, struct error *err)
{
	if (write_all(record->fd, record->queue.data, record->queue.len) < 0) {
		int r = fail_errno(err, "cannot write the record %s", record->path);

		/* Remove the partial batch: its events were never acknowledged. */
		(void)!ftruncate(record->fd, record->size);
		return r;
	}
	record->size += (off_t)record->queue.len;
	record->written = record->queued;
	if (record->queue.len > 2 * QUEUE_MAX)
		buf_free(&record->queue);
	buf_truncate(&record->queue, 0);
	return 0;
}

/* Returns where in the queue the line starts. */
static size_t begin_line(struct record *record)
{
	struct buf *queue = &record->queue;
	size_t start = queue->len;

	buf_add_str(queue, "{\"seq\":");
	buf_add_number(queue, record->queued.events + 1);
	buf_add_str(queue, ",\"time\":\"");
	buf_add_str(queue, record->time);
	buf_add_str(queue, "\",\"run\":\"");
	buf_add_str(queue, record->run);
	buf_add_str(queue, "\",");
	if (record->queued.events == 0)
		buf_printf(queue, "\"format\":%d,", RECORD_FORMAT);
	return start;
}

static int end_line(struct record *record, size_t start, struct error *err)
{
	struct buf *queue = &record->queue;

	buf_add_str(queue, ",\"prev\":\"");
	buf_add_str(queue, record->queued.hash);
	buf_add_str(queue, "\"}\n");

	size_t len = queue->len - start;
	if (len > RECORD_LINE_MAX)
		return fail(err, EMSGSIZE, "cannot record an event of %zu bytes: the limit is %u",
			    len, RECORD_LINE_MAX);
	if (record->queued.events == MANY_EVENTS)
		sha256_load_libcrypto();
	chain_advance(&record->queued, queue->data + start, len - 1);
	return 0;
}

/* Ends the line at `start`, unless `r` says that it has failed. */
static void queue_line(struct record *record, size_t start, int r)
{
	r = r ?: end_line(record, start, &record->why);
	if (r < 0)
		buf_truncate(&record->queue, start); /* the events before it are still written */
	if (r < 0 || record->queue.len >= QUEUE_MAX)
		record->failure = write_queue(record, &record->why);
	if (!record->failure)
		record->failure = r;
}

void record_add(struct record *record, const json_t *event)
{
	if (record->failure)
		return;

	timestamp_now(record->time);
	size_t start = begin_line(record);
	int r = schema_check_event(event, FROM_EITHER, &record->why);
	/* In ASCII, a line holds nothing that a terminal or a line splitter would act on. */
	if (r == 0 && !json_add_members(&record->queue, event, JSON_ENSURE_ASCII))
		r = fail(&record->why, EINVAL, "cannot record an event that is not valid JSON");
	queue_line(record, start, r);
}

void record_add_routine(struct record *record, const char *text, size_t len)
{
	if (record->failure)
		return;

	/* Those that are written together came together, so they share a time. */
	if (record->queue.len == 0)
		timestamp_now(record->time);
	size_t start = begin_line(record);
	buf_add(&record->queue, text + 1, len - 2); /* without its braces */
	queue_line(record, start, 0);
}

int record_flush(struct record *record, struct error *err)
{
	if (!record->failure)
		record->failure = write_queue(record, &record->why);
	if (record->failure)
		*err = record->why;
	return record->failure;
}

struct record_head record_head(const struct record *record)
{
	return record->written;
}

uint64_t record_size(const struct record *record)
{
	return (uint64_t)record->size;
}

void record_close(struct record *record)
{
	if (!record)
		return;
	close(record->fd);
	buf_free(&record->queue);
	free(record->path);
	free(record);
}
