/* The list of mounts that the planner makes and the builder follows. Private to this folder. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <time.h>

#include "base/buf.h"
#include "base/fs.h"
#include "base/host_paths.h"
#include "overlay/mount/git.h"
#include "overlay/mount/root.h"
#include "overlay/mount/system_files.h"
#include "store/snapshot.h"

/* If two mounts have the same path inside, the one later in this list wins. */
enum access {
	ACCESS_SCRATCH, /* nothing of the host's; gone after the run */
	ACCESS_SYSTEM,	/* read-only, and there without being asked for */
	ACCESS_READ,
	ACCESS_CACHE,
	ACCESS_WORKSPACE,
	ACCESS_WRITE,
};

enum method {
	METHOD_TMPFS,
	METHOD_DEVICES,
	METHOD_KERNEL, /* /proc and /sys, which root_enter() mounts */
	METHOD_LIST,   /* a folder on tmpfs with chosen entries of the source */
	METHOD_BIND,
	METHOD_OVERLAY,
	METHOD_COPY,
	METHOD_SPLIT, /* the source's files and links; each of its folders is a mount of its own */
};

struct mount {
	char *source; /* a real path on the host, or NULL */
	char *inside;
	const char *tree;   /* for a part of a split mount, the path of that mount */
	const char *digest; /* of the stored tree that the source is in; NULL for a live folder */
	bool repository;    /* the git folder of a linked worktree or a submodule */
	bool live;	    /* a `write` mount that is the workspace, under files.live */
	bool create;	    /* a bind in which mount points may be made */
	struct stat st;	    /* of the source; without one, only the mode to give the folder */
	enum access access;
	enum method method;
	unsigned int id;	    /* names its layer */
	const struct mount *parent; /* the nearest mount above it */
	int idmapped;		    /* an index into root.idmapped, or -1 */
	bool forked;		    /* its upper layer is there already, so it must be an overlay */
	bool copied;		    /* its layer is there before the builder starts */
};

/* A detached bind that root hands to the builder, which could not reach the path by itself. */
struct idmapped_bind {
	char *path;
	int tree;
};

/* What the builder decides, in memory that it shares with the supervisor until it executes init. */
struct build_result {
	bool built;
	enum method methods[]; /* of each mount, in order */
};

struct root {
	struct root_request request;
	struct host_mounts host;
	struct mount *mounts; /* each after its parent; the first is "/" */
	size_t n_mounts;
	unsigned int next_id;
	struct idmapped_bind *idmapped;
	size_t n_idmapped;
	struct snapshot *bases; /* held open for the run */
	size_t n_bases;
	json_t *image;	     /* the settings of an image root, whose files are the first base */
	struct strv strings; /* from plan_copy_string() */
	struct timespec started;
	struct strv hidden; /* real paths on the host that no mount shows */
	struct strv writable;
	const char *cwd, *home;
	const char *home_name;	   /* HOME: the same pointer, or a path that is a link to `home` */
	const char *terminfo_path; /* in the home, for `terminfo`; or NULL */
	struct buf terminfo;
	struct system_files system;
	struct git_setup git;
	struct buf certificates; /* PEM, to trust beside the system's */

	char *layers_path;		 /* RUN/files */
	int layers;			 /* that folder */
	int layers_idmapped;		 /* or -1 */
	char *owners_path;		 /* the image's layer of owners, or NULL */
	int owners_pin, owners_idmapped; /* or -1 */
	struct build_result *result;
	int top; /* the new root, in the builder */
};

extern const char *const access_names[], *const method_names[];

#define FOR_EACH_MOUNT(m, root)                                                                    \
	for (struct mount * (m) = (root)->mounts; (m) < (root)->mounts + (root)->n_mounts; (m)++)

/* Whether the agent writes to a layer of its own in place of the source. */
static inline bool mount_is_layered(const struct mount *m)
{
	return m->access == ACCESS_CACHE || m->access == ACCESS_WORKSPACE;
}

/* A writable root in one piece, such as an image. Its /etc, /tmp and home are parts of it. */
static inline bool mount_is_whole_root(const struct mount *m)
{
	return mount_is_layered(m) && m->method != METHOD_SPLIT && !m->inside[1];
}

static inline bool root_has_many_users(const struct root *root)
{
	return root->request.account->ids.many;
}

/* Setuid programs work only among many users, and only where no write reaches the host. */
static inline unsigned int mount_attributes(const struct root *root, enum access access)
{
	bool private =
		access == ACCESS_SCRATCH || access == ACCESS_CACHE || access == ACCESS_WORKSPACE;

	return MOUNT_ATTR_NODEV | (private && root_has_many_users(root) ? 0 : MOUNT_ATTR_NOSUID);
}

static inline enum method mount_method(const struct root *root, const struct mount *m)
{
	return root->result->methods[m - root->mounts];
}

#define LAYER_NAME_MAX 32

/* The name of a mount's layer in RUN/files, or with a suffix, of something that goes with it. */
#define LAYER_NAME(m, suffix) layer_name((char[LAYER_NAME_MAX]){ 0 }, (m), (suffix))
const char *layer_name(char out[static LAYER_NAME_MAX], const struct mount *m, const char *suffix);

/* plan.c: fills in the mounts, from the request and the host's mount table. */
MUST_CHECK int plan_mounts(struct root *root, struct error *err);

/* policy_mounts.c: the first step of that, which adds the mounts that the policy names. */
MUST_CHECK int plan_policy_mounts(struct root *root, struct error *err);

/* mount_list.c: appends a mount. Earlier pointers to mounts become invalid. */
struct mount *plan_add(struct root *root, const char *source, const char *inside,
		       enum access access, enum method method);

/* The mount at exactly this path inside, or NULL. */
struct mount *plan_find(const struct root *root, const char *inside);

/* The top of the workspace, or of its repository; or NULL. */
const struct mount *plan_workspace(const struct root *root, bool repository);

/* The workspace, or the `write` mount that has taken its place; or NULL. */
const struct mount *plan_work_folder(const struct root *root);

/* The mount through which the agent sees a real path of the host's, or NULL. */
const struct mount *plan_showing(const struct root *root, const char *path);

/* A copy that lasts as long as the root. */
const char *plan_copy_string(struct root *root, const char *text);

/* Opens the source (O_PATH) by its real path, and checks that it is the one that was planned. */
int plan_open_source(const struct mount *m, struct error *err);

/* idmapped.c, only when started by root: makes the named sources and RUN/files reachable. */
MUST_CHECK int idmap_sources(struct root *root, struct error *err);

/* live.c, only under files.live: refuses what cannot work, and makes the workspace a bind. */
MUST_CHECK int live_plan(struct root *root, struct error *err);

/* The same for the tree that is to be /etc. */
MUST_CHECK int idmap_system_tree(struct root *root, struct error *err);

/* home.c: chooses the home, before any mount is planned. */
void home_plan(struct root *root);

/* A path inside, by way of the real home if it is in HOME. To be freed. */
char *home_resolve(const struct root *root, const char *inside);

/* Looks for a description of the caller's terminal that the system's folders lack. */
void home_find_terminfo(struct root *root);

/* users.c, only with many users: refuses what cannot work, and prepares the image's owners. */
MUST_CHECK int users_plan(struct root *root, struct error *err);

/* Where the mount's source lies in the image: "" for its top. NULL if it is not in the image. */
const char *users_image_path(const struct root *root, const struct mount *m);

/* In the sandbox's user namespace, once the run is over: makes the workspace all the caller's. */
MUST_CHECK int users_hand_back(const struct root *root, struct error *err);

/* manifest.c: writes RUN/files/manifest.json into `layers`. */
MUST_CHECK int manifest_write(const struct root *root, int layers, struct error *err);

/* sources.c: opens the image that is the root, if one is. */
MUST_CHECK int source_open_image(struct root *root, struct error *err);

/* The host's path of what a policy names, and its digest if it is a stored tree. */
MUST_CHECK int source_locate(struct root *root, const struct policy_mount *wanted, char **path,
			     const char **digest, struct error *err);

/* For a linked git worktree or a submodule, the real path of its repository, to be freed. */
char *source_repository(const char *workspace);

/* A path inside, with the links in the root's own folders followed, as in /lib. To be freed. */
char *source_resolve_in_root(const struct root *root, const char *inside);

/* resume.c: checks that request.from fits this run. */
MUST_CHECK int resume_plan(const struct root *root, struct error *err);

/* Writes the earlier run's changes under the mount `m` into `top`, a view or copy of `m`. */
MUST_CHECK int resume_write(const struct root *root, const struct mount *m, int top,
			    struct error *err);

/* fork.c: copies the layers of the run in request.parent_dir. */
MUST_CHECK int fork_plan(struct root *root, struct error *err);

/* missing_command.c: whether the agent finds the host's file under the same path. */
bool plan_shows_as_is(const struct root *root, const char *path);

/* unmapped_group.c: whether a file of the caller's has a group that the sandbox lacks. */
bool unmapped_group_at(const struct root *root, const struct stat *st);
