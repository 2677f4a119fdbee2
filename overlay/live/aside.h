/* Moving entries out of a live workspace without destroying them, and the guard's notes of it. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define ASIDE_FOLDER "aside" /* in RUN/live, with a numbered folder for each note */
#define ASIDE_NOTES "notes"

/* Makes the folders on the way to `path` beneath `kept`, and returns the last of them. */
MUST_CHECK int aside_make_way(int kept, const char *path);

/*
 * Moves the entry `name` of `dir` to `path` beneath `kept`, with all that it holds. If that takes a
 * copy, the name is free at once; and if the copy fails, the entry stays in `dir` under another.
 */
MUST_CHECK int aside_move(int dir, const char *name, int kept, const char *path, struct error *err);

enum note_kind {
	NOTE_SET_ASIDE,
	NOTE_REPLACED,	/* a guarded path got a new file, which was unguarded for a moment */
	NOTE_UNCOVERED, /* undo has no copy of it */
	NOTE_PRIVATE,	/* the agent changed its copy of a repository's settings */
	NOTE_SETID,	/* a file lost its setuid and setgid bits */
	NOTE_KINDS
};

extern const char *const note_names[];

struct live_notes {
	struct live_note {
		enum note_kind kind;
		char *path;
		char *kept; /* where it is now, or NULL */
	} * v;
	size_t n;
};

/* `live` is RUN/live, and `number` that of the folder in ASIDE_FOLDER. */
MUST_CHECK int live_notes_add(int live, enum note_kind kind, size_t number, const char *path);

void live_notes_load(struct live_notes *notes, const char *run_dir);
void live_notes_free(struct live_notes *notes);
#define AUTO_LIVE_NOTES __attribute__((cleanup(live_notes_free)))

/* Tells the user of the first `max`. */
void live_notes_say(const char *run_dir, size_t max);
