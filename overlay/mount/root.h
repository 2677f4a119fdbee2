/*
 * The sandbox's filesystem. The supervisor plans it, the builder (a fork of the supervisor, in
 * new user, mount and pid namespaces) builds and enters it, and the supervisor tidies up after.
 */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "base/account.h"
#include "base/error.h"
#include "base/strv.h"
#include "policy/policy.h"

struct changes;
struct root;

/* What the pointers refer to must outlive the root. All paths are absolute. */
struct root_request {
	const struct policy *policy;
	const struct account *account;
	const char *state_dir; /* never visible inside */
	const char *run_dir;   /* exists; layers and their manifest go in its "files" folder */
	const char *resolver;  /* the address for /etc/resolv.conf */
	const char *hostname;
	const struct strv *secrets; /* more host paths that are never visible; may be NULL */
	const struct changes *from; /* an earlier run's, to continue from; may be NULL */
	const char *parent_dir;	    /* of the held run that this is a fork of; may be NULL */
	struct strv *warnings;	    /* root_plan() adds each `hide` that is void; may be NULL */
	struct policy_mounts device_read, device_write; /* what sandbox.devices brings */
	bool keep_caches;
	bool permits_mounts; /* the seccomp profile does */
};

/* Whether a fork of the run with this manifest needs `from` as well as `parent_dir`. */
bool root_fork_needs_changes(const json_t *manifest);

/* In the supervisor, before the builder is cloned and while it is still root, if it ever was. */
MUST_CHECK int root_plan(const struct root_request *request, struct root **out, struct error *err);

/*
 * In the builder, with its ids mapped and the descriptors of root_plan() still open. The host's
 * tree stays in place, but for /proc/fs, where the new one is put together.
 */
MUST_CHECK int root_build(struct root *root, struct error *err);

/*
 * In the builder, after root_build(): makes clients trust the policy's `ca` files and `authority`,
 * the run's CA in PEM or "". The agent's `env` tells where Java may be.
 */
MUST_CHECK int root_install_trust(struct root *root, const char *authority, const struct strv *env,
				  struct error *err);

/* In the builder: returns the sandbox's /proc, not yet attached. */
MUST_CHECK int root_make_proc(struct error *err);

/*
 * In the builder, once it is in the sandbox's network namespace: mounts `proc` and /sys, makes the
 * new tree the root, drops the host's, and changes to root_cwd(). Open what is to be executed
 * first.
 */
MUST_CHECK int root_enter(struct root *root, int proc, struct error *err);

/* Paths inside. Each writable one exists, and may be a file. */
const char *root_cwd(const struct root *root);
const char *root_home(const struct root *root);
const struct strv *root_writable(const struct root *root);

/* The "NAME=VALUE" strings of an image root, borrowed; NULL for any other root. */
const json_t *root_image_env(const struct root *root);

/* After root_build(): whether init needs a seccomp listener to emulate renames of folders. */
bool root_needs_rename_help(const struct root *root, bool permits_mounts);

/* After root_enter(): false if no writable overlay has a folder that a rename would have to copy.
 */
bool root_has_lower_folders(const struct root *root);

/* Whether files that the agent makes on the host belong to someone else there, such as root. */
bool root_writes_as_another(const struct root *root);

/* Whether a file that the agent made setuid on the host would give someone's rights away. */
bool root_must_strip_setuid(const struct root *root);

/* In the supervisor: the policy's `ca` certificates, in PEM. */
const char *root_certificates(const struct root *root);

/* For the record, after root_build(): an array of {path, source, access, method, base}. */
json_t *root_describe(const struct root *root);

/*
 * Appends {access, path, source or digest} for each mount that the policy named. With
 * `snapshot_first`, the folders that the agent can write to are stored as snapshots.
 */
MUST_CHECK int root_list_sources(struct root *root, bool snapshot_first, json_t *mounts,
				 struct error *err);

/* A new object: by the digest of a snapshot or image, the paths in it that are hidden. */
json_t *root_list_hidden(const struct root *root);

/* NULL unless the root is an image. */
const char *root_image_digest(const struct root *root);

/* Files, links and empty folders of the workspace that differ from the host's. */
struct root_changes {
	size_t added, modified, deleted;
	size_t stale; /* of those, how many the host changed too while the run was at work */
};

/* The part of root_finish() that needs only the root built: see layer_drop_marker(). */
void root_drop_markers(const struct root *root);

/* The part of root_finish() that needs only the sandbox's processes gone, not yet its mounts. */
void root_drop_work(const struct root *root);

/*
 * In the supervisor, when no process of the sandbox is left; also after a failed root_build().
 * Drops the caches, and lists and counts what changed in the workspace.
 */
MUST_CHECK int root_finish(struct root *root, struct root_changes *changes, struct error *err);

/*
 * In the supervisor, when `command` was not found inside. If the host has it (on `search_path`,
 * unless it holds a "/"), returns the flags that bring it in, quoted for a shell and to be freed:
 * "--read /home/me/.local/bin". Otherwise NULL.
 */
char *root_explain_missing(const struct root *root, const char *command, const char *search_path);

/*
 * After a command has failed: a sentence, to be freed, on something that the host has and the
 * sandbox lacked, with the flag that brings it in; or NULL. It looks at the words of the command,
 * and at the workspace's links.
 */
char *root_explain_failure(const struct root *root, char *const *command, int status,
			   const char *search_path);

/* A workspace file that its group makes unwritable, to be freed; or NULL. The search is cut short.
 */
char *root_find_unmapped_group(const struct root *root);

void root_free(struct root *root);
