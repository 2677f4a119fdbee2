/* Reading the record, which may be growing, cut short by a crash, or tampered with. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/text.h"
#include "evidence/record.h"

struct record_reader {
	int fd;
	char run[RUN_ID_LEN + 1];
	char *path;
	struct record_head head;
	json_t *event; /* the one last handed out, or NULL while `line` is unfinished or bad */
	struct buf line;
	bool whole; /* `line` has its newline */
	enum record_fault fault;
	size_t at, filled;
	char block[64 << 10];
};

int record_reader_open(struct record_reader **out, const struct run *run, struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/" RECORD_FILE, run->path);
	int fd = openat(run->fd, RECORD_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return fail_errno(err, "cannot open the record %s", path);

	struct record_reader *reader = xcalloc(1, sizeof(*reader));
	reader->fd = fd;
	reader->path = take_ptr(path);
	reader->head = chain_start();
	memcpy(reader->run, run->id, sizeof(reader->run));
	*out = reader;
	return 0;
}

static int damaged(const struct record_reader *reader, const char *why, struct error *err)
{
	return fail(err, EBADMSG, "%s:%" PRIu64 ": the record is damaged: %s", reader->path,
		    reader->head.events + 1, why);
}

/* 1 once `line` is whole, 0 at the end of the file. */
static int fill_line(struct record_reader *reader, struct error *err)
{
	while (!reader->whole) {
		if (reader->at == reader->filled) {
			ssize_t n = TEMP_FAILURE_RETRY(
				read(reader->fd, reader->block, sizeof(reader->block)));

			if (n <= 0)
				return n < 0 ? fail_errno(err, "cannot read %s", reader->path) : 0;
			reader->at = 0;
			reader->filled = (size_t)n;
		}
		const char *start = reader->block + reader->at;
		const char *newline = memchr(start, '\n', reader->filled - reader->at);
		size_t len = newline ? (size_t)(newline - start) + 1 : reader->filled - reader->at;

		if (reader->line.len + len > RECORD_LINE_MAX)
			return damaged(reader, "the line is too long", err);
		buf_add(&reader->line, start, len);
		reader->at += len;
		reader->whole = newline;
	}
	return 1;
}

static enum record_fault classify(const struct record_reader *reader, const json_t *event)
{
	uint64_t seq = (uint64_t)json_integer_value(json_object_get(event, "seq"));

	if (strcmp(json_get_text(event, "run", reader->run), reader->run) != 0)
		return FAULT_FOREIGN;
	if (seq <= reader->head.events ||
	    strcmp(json_get_text(event, "prev", ""), reader->head.hash) == 0)
		return FAULT_MALFORMED;
	return seq == reader->head.events + 1 ? FAULT_UNLINKED : FAULT_MISSING;
}

static int check_link(const struct record_reader *reader, const json_t *event, struct error *err)
{
	const struct record_head *head = &reader->head;
	const json_t *format = json_object_get(event, "format");

	if (head->events == 0 && format && json_integer_value(format) != RECORD_FORMAT)
		return fail(err, EPROTO, "%s is not in format %d: a newer agentrun may read it",
			    reader->path, RECORD_FORMAT);
	if ((uint64_t)json_integer_value(json_object_get(event, "seq")) != head->events + 1)
		return damaged(reader, "a line is missing or out of order", err);
	if (strcmp(json_get_text(event, "run", ""), reader->run) != 0)
		return damaged(reader, "the line belongs to another run", err);
	if (strcmp(json_get_text(event, "prev", ""), head->hash) != 0)
		return damaged(reader, "'prev' is not the hash of the line before", err);
	if (!json_get_text(event, "event", NULL) || !json_get_text(event, "time", NULL) ||
	    (head->events == 0 && !format))
		return damaged(reader, "a field is missing", err);
	return 0;
}

int record_read(struct record_reader *reader, struct record_entry *entry, struct error *err)
{
	json_error_t why;

	if (reader->event) {
		json_decref(take_ptr(reader->event));
		buf_truncate(&reader->line, 0);
		reader->whole = false;
	}
	int r = fill_line(reader, err);
	if (r <= 0)
		return r;

	const char *line = reader->line.data;
	size_t len = reader->line.len;
	AUTO_JSON json_t *event =
		json_loadb(line, len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &why);
	if (!event)
		return damaged(reader, why.text, err);
	r = check_link(reader, event, err);
	if (r < 0) {
		reader->fault = classify(reader, event);
		return r;
	}
	chain_advance(&reader->head, line, len - 1);
	reader->event = json_incref(event);
	*entry = (struct record_entry){ .event = event, .line = line, .len = len };
	return 1;
}

enum record_fault record_reader_fault(struct record_reader *reader)
{
	AUTO_FREE char *due = xasprintf("{\"seq\":%" PRIu64 ",", reader->head.events + 1);

	while (reader->fault == FAULT_MISSING) {
		buf_truncate(&reader->line, 0);
		reader->whole = false;
		if (fill_line(reader, NULL) <= 0)
			break;
		if (text_after(reader->line.data, due))
			reader->fault = FAULT_MOVED;
	}
	return reader->fault;
}

bool record_reader_torn(const struct record_reader *reader)
{
	return reader->line.len > 0 && !reader->whole;
}

struct record_head record_reader_head(const struct record_reader *reader)
{
	return reader->head;
}

void record_reader_close(struct record_reader *reader)
{
	if (!reader)
		return;
	close(reader->fd);
	json_decref(reader->event);
	buf_free(&reader->line);
	free(reader->path);
	free(reader);
}
