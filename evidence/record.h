/* audit.jsonl: one event a line, each holding the SHA-256 of the line before. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "evidence/runs.h"
#include "protocol/run.h"

#define RECORD_FORMAT 1
#define RECORD_LINE_MAX (16u << 20) /* with its newline */
#define RECORD_HASH_LEN 64	    /* hex digits */

/* How far a chain goes. */
struct record_head {
	uint64_t events;
	char hash[RECORD_HASH_LEN + 1]; /* of the last line; zeros before the first */
};

struct record;

/* Starts the record of a new run. */
MUST_CHECK int record_open(struct record **record, const struct run *run, struct error *err);

/*
 * Queues an event, which stays the caller's: it must fit protocol/schema.h. Make strings from
 * untrusted bytes with base/json.h.
 *
 * A failure sticks: every later add and flush repeats it. So it is enough to check the flush.
 */
void record_add(struct record *record, const json_t *event);

/* The same for the text of an event for which router_event_is_routine() holds. */
void record_add_routine(struct record *record, const char *text, size_t len);

/*
 * Writes what is queued. On 0, every event so far is in the file and outlives this process
 * (but not a power cut: there is no fsync). Ignore SIGXFSZ to get that failure as an error.
 */
MUST_CHECK int record_flush(struct record *record, struct error *err);

/* The chain as far as it has been written. */
struct record_head record_head(const struct record *record);
uint64_t record_size(const struct record *record);

/* Frees the record, dropping what was not flushed. Takes NULL. */
void record_close(struct record *record);

/* Reading: one line in memory at a time. */

struct record_reader;

/* Borrowed until the next read. */
struct record_entry {
	json_t *event;
	const char *line; /* as stored, with its newline */
	size_t len;
};

MUST_CHECK int record_reader_open(struct record_reader **reader, const struct run *run,
				  struct error *err);

/*
 * 1 with the next event, whose seq, run and prev have been checked; -EBADMSG, naming the line,
 * if they are wrong. 0 at the end of the file: call again to follow a live run.
 */
MUST_CHECK int record_read(struct record_reader *reader, struct record_entry *entry,
			   struct error *err);

enum record_fault {
	FAULT_MALFORMED, /* the line is no event, repeats one, or has another's number */
	FAULT_UNLINKED,	 /* its `prev` is not the hash of the line before */
	FAULT_FOREIGN,	 /* it is of another run */
	FAULT_MISSING,	 /* the event that was due is nowhere */
	FAULT_MOVED,	 /* the event that was due comes later */
};

/* After a read gave -EBADMSG: what is wrong. It may read to the end; do not read on afterwards. */
enum record_fault record_reader_fault(struct record_reader *reader);

/* After a read gave 0: whether the file ends in part of a line. */
bool record_reader_torn(const struct record_reader *reader);

/* The chain as far as it has been read. */
struct record_head record_reader_head(const struct record_reader *reader);

/* Takes NULL. */
void record_reader_close(struct record_reader *reader);

/* chain.c: the link between two lines of the record, for its writer and its reader. */

/* The head of an empty record. */
struct record_head chain_start(void);

/* Moves `head` past a line, given without its newline. */
void chain_advance(struct record_head *head, const char *line, size_t len);
