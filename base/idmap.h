/* Which host id stands behind an id inside a sandbox, and how a process comes to act as it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

/*
 * The host uid and gid of a sandbox that root started, unless $AGENTRUN_UID names another. No
 * distribution hands it out, and a container's usual 65,536 ids include it.
 */
#define IDMAP_RESERVED_ID 65530

/* With many users, the ids below this exist inside, and each takes one subordinate id. */
#define IDMAP_COUNT 65536U

/* The subordinate ids of a sandbox's users, or those of its groups. */
struct id_range {
	uint32_t first; /* on the host, of IDMAP_COUNT */
	uint32_t own;	/* the agent's id inside, for which the map's own host id stands */
};

struct idmap {
	/* The caller can reach every file and owns none. Otherwise the host ids are the caller's.
	 */
	bool by_root;
	uid_t host_uid; /* private: use the functions below */
	gid_t host_gid;
	bool many;
	struct id_range uids, gids; /* if `many` */
};

/* The map of one user. */
MUST_CHECK int idmap_get(struct idmap *out, struct error *err);

/*
 * Makes it a map of many, in which the agent is `uid` and `gid`. -ENOENT, with the fix in the
 * message, if the caller has no subordinate ids.
 */
MUST_CHECK int idmap_add_ranges(struct idmap *map, uid_t uid, gid_t gid, struct error *err);

/* With one user, every id inside gives the same answer. */
uid_t idmap_host_uid(const struct idmap *map, uid_t inside);
gid_t idmap_host_gid(const struct idmap *map, gid_t inside);

/* Whether a host uid stands for one of the sandbox's users other than the agent. */
bool idmap_is_subordinate(const struct idmap *map, uid_t host);

/* How a user namespace numbers the host ids of a map of many. */
enum id_view {
	ID_VIEW_SANDBOX,
	ID_VIEW_HOST, /* each keeps its number, so only the capabilities are new */
};

/* Appends the lines of uid_map, or of gid_map. */
void idmap_format(const struct idmap *map, bool groups, enum id_view view, struct buf *out);

/* Maps one id in the new user namespace of `pid` (0 for our own), where it is to be uid and gid. */
MUST_CHECK int idmap_write(const struct idmap *map, pid_t pid, uid_t uid, gid_t gid,
			   struct error *err);

/* In that process, afterwards: takes on these ids. */
MUST_CHECK int idmap_assume(const struct idmap *map, uid_t uid, gid_t gid);
