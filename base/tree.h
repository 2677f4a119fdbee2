/* Walking, copying and removing directory trees of any depth. No symlink is ever followed. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/strv.h"

/* A walk may follow the same paths in a second tree, the twin, such as a copy's destination. */
struct tree_entry {
	int dir;	  /* the folder that holds the entry */
	int twin;	  /* the same folder in the twin (O_PATH), or -1 if it has none */
	const char *name; /* in `dir` */
	const char *path; /* from the top; may be longer than PATH_MAX */
	size_t depth;	  /* 1 for the entries of the top folder */
	struct stat st;
};

#define TREE_SKIP 1

/* Each callback may be NULL. A negative errno ends the walk. */
struct tree_visitor {
	/* Every entry. TREE_SKIP keeps the walk out of a folder. */
	int (*visit)(const struct tree_entry *entry, void *arg);
	/* Every folder, the top too, once inside it: `dir` is the folder itself and `name` is ".".
	 */
	int (*enter)(const struct tree_entry *entry, void *arg);
	/* Every folder but the top, after its contents. */
	int (*leave)(const struct tree_entry *entry, void *arg);
	/* Enter our own unreadable folders by a temporary chmod. Not for a tree in use.
	 */
	bool unlock;
};

/*
 * Walks the folder `name` of `dir`, with a fixed number of descriptors and no recursion. `twin` is
 * the top of the twin, or -1. Entries that vanish meanwhile are passed over.
 */
MUST_CHECK int tree_walk(int dir, const char *name, int twin, const struct tree_visitor *visitor,
			 void *arg, struct error *err);

/* Appends the names in a folder, without "." and "..". The descriptor may be O_PATH. */
MUST_CHECK int tree_list(int dir, struct strv *names);

/* Removes a file or a tree, whatever its modes. A missing one is no error. */
MUST_CHECK int tree_remove(int dir, const char *name, struct error *err);

struct tree_copy_options {
	const struct strv *omit; /* paths from the top to leave out; may be NULL */
	const char *label;	 /* the source's name, to show progress under; may be NULL */
	/*
	 * For an overlay's upper layer: also keep owners, every mode bit, special files and
	 * extended attributes, and fail on what cannot be read.
	 */
	bool exact;
	bool shallow; /* leave the folders empty */
	/*
	 * Root copies on another's behalf: the copy is theirs, and holds only what the owner of the
	 * source's top, or anyone, may read.
	 */
	bool give;
	uid_t uid;
	gid_t gid;
};

/*
 * Copies the folder or regular file `source` (may be O_PATH) to the new entry `name` of `dir`,
 * with modes, times, holes and hard links, by reflink where the filesystem can. Leaves out
 * sockets, FIFOs, devices, setuid and setgid bits of files, and whatever cannot be read.
 */
MUST_CHECK int tree_copy(int source, int dir, const char *name,
			 const struct tree_copy_options *options, struct error *err);

/* Copies the bytes and holes of the open file that `st` describes. */
MUST_CHECK int tree_copy_content(int in, int out, const struct stat *st);
