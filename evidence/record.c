/* Writing the record. Lines are built in one buffer, so that a batch costs one write(). */
#include "evidence/record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/io.h"
#include "base/json_write.h"
#include "evidence/timestamp.h"
#include "protocol/schema.h"

#define QUEUE_MAX (64u << 10) /* a larger batch is written before its flush */

struct record {
	int fd;
	char run[RUN_ID_LEN + 1];
	char *path;
	struct buf queue;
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

static int queue_line(struct record *record, const json_t *event, struct error *err)
{
	struct buf *queue = &record->queue;
	size_t start = queue->len;
	char now[TIMESTAMP_SIZE];

	int r = schema_check_event(event, FROM_EITHER, err);
	if (r < 0)
		return r;
	buf_printf(queue, "{\"seq\":%" PRIu64 ",\"time\":\"%s\",\"run\":\"%s\",",
		   record->queued.events + 1, timestamp_now(now), record->run);
	if (record->queued.events == 0)
		buf_printf(queue, "\"format\":%d,", RECORD_FORMAT);
	/* In ASCII, a line holds nothing that a terminal or a line splitter would act on. */
	if (!json_add_members(queue, event, JSON_ENSURE_ASCII))
		return fail(err, EINVAL, "cannot record an event that is not valid JSON");
	buf_printf(queue, ",\"prev\":\"%s\"}\n", record->queued.hash);

	size_t len = queue->len - start;
	if (len > RECORD_LINE_MAX)
		return fail(err, EMSGSIZE, "cannot record an event of %zu bytes: the limit is %u",
			    len, RECORD_LINE_MAX);
	chain_advance(&record->queued, queue->data + start, len - 1);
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

void record_add(struct record *record, const json_t *event)
{
	if (record->failure)
		return;

	size_t good = record->queue.len;
	int r = queue_line(record, event, &record->why);
	if (r < 0)
		buf_truncate(&record->queue, good); /* the events before it are still written */
	if (r < 0 || record->queue.len >= QUEUE_MAX)
		record->failure = write_queue(record, &record->why);
	if (!record->failure)
		record->failure = r;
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
