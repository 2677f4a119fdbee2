/* The [files] section. Paths are absolute and have no ".", ".." or repeated "/". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define POLICY_SNAPSHOT "snapshot:"
#define POLICY_IMAGE "image:"
#define POLICY_OPTIONAL "optional:"

struct policy_mount {
	char *source;  /* on the host, "snapshot:NAME" or "image:PATH"; it may not exist */
	char *inside;  /* always set: the path after "->", else the source's own */
	bool optional; /* "optional:PATH": leave it out when the source is missing or closed */
	bool create;   /* "create:PATH": a folder that is made, as are the mount points in it */
	bool in_home;  /* `inside` was written with "~" */
};

struct policy_hidden {
	char *path;    /* absolute, or relative to the workspace */
	bool optional; /* "optional:PATH": no warning if there is nothing to hide */
};

struct policy_hides {
	struct policy_hidden *v;
	size_t n;
};

struct policy_mounts {
	struct policy_mount *v;
	size_t n;
};

enum files_mode { FILES_AUTO, FILES_OVERLAY, FILES_COPY };
enum files_live { LIVE_NO, LIVE_YES };
enum files_rename { RENAME_FOLDERS_AUTO, RENAME_FOLDERS_YES, RENAME_FOLDERS_NO };

struct policy_files {
	struct policy_mount workspace; /* source is NULL for "none" */
	bool workspace_named;	       /* false: it is the working directory by default */
	struct policy_mounts cache, read, write;
	struct policy_hides hide;
	enum files_mode mode;
	enum files_rename rename_folders;
	enum files_live live;
};

struct error;
struct key_type;
struct value;
extern const struct key_type type_hide;

/* An optional path that is missing draws no word, so a list in one pair of quotes must fail. */
int files_refuse_quoted_list(const struct value *v, struct error *err);
