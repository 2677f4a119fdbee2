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

/* Moves the entry `name` from one folder to another, where it replaces nothing. */
MUST_CHECK int aside_move_back(int from, const char *name, int to);

/* Puts a copy in the entry's place, to which no descriptor of the agent's leads. */
MUST_CHECK int aside_renew(int dir, const char *name, struct error *err);

enum note_kind {
	NOTE_SET_ASIDE,
	NOTE_REPLACED,	/* a guarded path got a new file, which was unguarded for a moment */
	NOTE_UNCOVERED, /* undo has no copy of it */
	NOTE_PRIVATE,	/* the agent changed its copy of a repository's settings */
	NOTE_SETID,	/* a file lost its setuid and setgid bits */
	/* The rest are found when the run ends. */
	NOTE_ENVIRONMENT, /* installed packages changed */
	NOTE_COMMITTED,	  /* a new commit has a held-back file that is not known as the user's */
	NOTE_STAGED,	  /* the index has one */
	NOTE_REF,	  /* a new ref hides a branch or replaces an object */
	NOTE_OBJECT,	  /* one of git's objects was overwritten */
	NOTE_UNCHECKED,	  /* a part of the repository that cannot be looked through */
	NOTE_CHECKED_OUT, /* a held-back file has changed to a version that a commit has */
	NOTE_WORK_TREE,	  /* a new work tree has such files */
	NOTE_KINDS
};

extern const struct note_form {
	const char *action;	    /* in the record */
	const char *before, *after; /* the path, for the user; then comes where it is kept */
} note_forms[];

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
