/* "~", ${cwd} and ${env:NAME} in values. Nothing here looks at the filesystem. */
#pragma once

#include "policy/keys/key.h"

enum path_kind {
	PATH_HOST,	/* made absolute from the source's folder */
	PATH_INSIDE,	/* the same, but "~" is HOME inside */
	PATH_AS_WRITTEN /* a host path that stays relative if it is */
};

/* Also cleans the path. Gives -ENOENT when a variable, or HOME, is not set. */
MUST_CHECK int expand_path(const struct source *source, const char *text, enum path_kind kind,
			   char **out, struct error *err);

/* For a variable's value: only ${cwd} and a leading "~/" mean anything. */
MUST_CHECK int expand_text(const struct source *source, const char *text, char **out,
			   struct error *err);
