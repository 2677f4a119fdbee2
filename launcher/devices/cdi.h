/*
 * agentrun-cdi NAME... reads the machine's Container Device Interface specs, and prints what these
 * devices need as one JSON object. It is a program of its own to keep YAML out of the launcher.
 *
 *	mounts		a list of { source, inside, writable, link }
 *	env		a list of "NAME=VALUE"
 *	libraries	whether CDI_LIBRARIES is among the mounts' folders
 *	warnings	a list of texts
 *	error		a text, in place of all those
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Inside, for the libraries that a spec wants in the dynamic linker's cache. */
#define CDI_LIBRARIES "/run/agentrun-devices/lib"

/* cdi_spec.c: appends the `containerEdits` of a device and of its spec, each once. */
MUST_CHECK int cdi_find(const char *name, json_t *edits, json_t *warnings, struct error *err);

/* cdi_edits.c: adds what one `containerEdits` asks for to the answer, and its hooks to `hooks`. */
MUST_CHECK int cdi_apply(json_t *edits, json_t *answer, json_t *hooks, struct error *err);

/* cdi_hooks.c: does with mounts what the hooks would have done to the sandbox's files. */
void cdi_imitate_hooks(json_t *hooks, json_t *answer);

void cdi_add_mount(json_t *answer, const char *source, const char *inside, bool writable,
		   bool link);
void cdi_warn(json_t *warnings, const char *format, ...) PRINTF_LIKE(2, 3);

/* Whether the path is absolute, with no ".", ".." or empty part. */
bool cdi_is_plain_path(const char *path);
