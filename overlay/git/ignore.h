/* The patterns of gitignore(5). libgit2 is too slow for a launch, and reads only today's files. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The rules of one folder. */
struct git_ignore {
	const struct git_ignore *above; /* or NULL at the top of a repository */
	size_t base;			/* the length of its path, with the slash */
	struct ignore_rule *v;
	size_t n;
};

/* Appends a file's rules, which take precedence over the earlier ones. */
void git_ignore_add(struct git_ignore *rules, const char *text);

/* For a path beneath the folder. The caller sees to it that an ignored folder covers all in it. */
bool git_ignore_matches(const struct git_ignore *rules, const char *path, bool folder);

void git_ignore_free(struct git_ignore *rules);
