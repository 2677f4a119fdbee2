/*
 * A live folder can change under a run, and a launch cannot wait for a copy of it. So while the
 * agent works, the supervisor notes what the folder held, in steps of a bounded size:
 *
 *   1. the mode, inode, times and size of every entry;
 *   2. the content of the files that changed last, which the user is likeliest to edit again;
 *   3. git's index, which names the content of the tracked files that were clean;
 *   4. from then on, the content of each file that the agent has written over.
 *
 * Only what has not changed since the run started is noted as such. So a survey that is late, cut
 * short or missing makes a base unknown, and never wrong. origin.c reads it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In RUN/files. */
#define SURVEY_LIST "survey"
#define SURVEY_CONTENTS "survey.contents"
#define SURVEY_INDEX "survey.index"

/* A record has these numbers, and then a path in its layer. */
enum survey_field {
	SURVEY_LAYER,
	SURVEY_KIND,
	SURVEY_MODE,
	SURVEY_INO,
	SURVEY_CTIME,
	SURVEY_MTIME,
	SURVEY_SIZE,
	SURVEY_OFFSET, /* in SURVEY_CONTENTS */
	SURVEY_FIELDS
};

enum survey_kind {
	SURVEY_ENTRY,	/* it was there when the run started */
	SURVEY_LATE,	/* it may have been changed or moved there since */
	SURVEY_LISTED,	/* all entries of this folder have a record */
	SURVEY_CONTENT, /* this file's content is kept */
};

struct survey;

/* For a run whose manifest is written. NULL if its workspace cannot change, or on any failure. */
struct survey *survey_start(const char *run_dir);

/* Does a little. Returns the milliseconds to rest before the next step, or -1 if all is done. */
int survey_step(struct survey *survey);

void survey_free(struct survey *survey);

/* Once the list of changes is stored. `dir` is RUN/files. */
void survey_discard(int dir, bool keep_index);

/* For --from: gives the new run the earlier one's index, if that still needs it. */
void survey_bequeath_index(int from_dir, int to_dir);
#define SURVEY_EARLIER_INDEX "inherited.index"
