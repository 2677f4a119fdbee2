/*
 * Reads git's settings. libgit2 is too slow to load at a launch, and does not tell which files it
 * read or would read under another condition.
 */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

struct git_setting {
	char *key; /* "section.name" or "section.Subsection.name", in git's canonical case */
	char *value;
	size_t from, to; /* where its name and value are, in the text of git_settings_parse() */
};

struct git_settings {
	/* Whether an includeIf with this condition, in this file, counts. NULL: all of them do. */
	bool (*holds)(const char *condition, const char *file, void *arg);
	void *arg;
	struct git_setting *v; /* in the order in which git reads them */
	size_t n;
	struct strv files; /* all that were looked for, whether they exist or not */
};

/* Each appends. A missing file or a damaged line adds nothing. */
void git_settings_read_user(struct git_settings *settings); /* the system's too */
void git_settings_read_repository(struct git_settings *settings, const char *common_dir,
				  const char *git_dir);

/* The same for one file's text, whose includes are not read. */
void git_settings_parse(struct git_settings *settings, const char *text);

/* The last value, or NULL. */
const char *git_settings_get(const struct git_settings *settings, const char *key);

/* Appends one setting, with the heading of its section. */
void git_setting_write(struct buf *text, const char *key, const char *value);

/* The size of an object's id in that repository, in bytes. */
size_t git_settings_id_size(const struct git_settings *settings);

void git_settings_free(struct git_settings *settings);
#define AUTO_GIT_SETTINGS __attribute__((cleanup(git_settings_free)))

/* A path from the settings, made absolute: "~" is expanded, and the rest starts at `folder`. */
char *git_expand_path(const char *value, const char *folder);

/* The path of the user's ~/.config/git/NAME, or NULL if there is no home. */
char *git_user_file(const char *name);

/* Like read_file(), but refuses all but a regular file, and so never waits. */
MUST_CHECK int git_read_file(const char *path, size_t max, struct buf *out);
