/* Which host id stands behind an id inside a sandbox, and how a process comes to act as it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * The host uid and gid of a sandbox that root started, unless $AGENTRUN_UID names another. No
 * distribution hands it out, and a container's usual 65,536 ids include it.
 */
#define IDMAP_RESERVED_ID 65530

struct idmap {
	/* The caller can reach every file and owns none. Otherwise the host ids are the caller's.
	 */
	bool by_root;
	uid_t host_uid; /* private: use the functions below */
	gid_t host_gid;
};

MUST_CHECK int idmap_get(struct idmap *out, struct error *err);

/* A sandbox has one user, so every id inside gives the same answer. */
uid_t idmap_host_uid(const struct idmap *map, uid_t inside);
gid_t idmap_host_gid(const struct idmap *map, gid_t inside);

/* Writes the maps of the new user namespace of `pid`, in which that process is to be uid and gid.
 */
MUST_CHECK int idmap_write(const struct idmap *map, pid_t pid, uid_t uid, gid_t gid,
			   struct error *err);

/* In that process, afterwards: takes on these ids. */
MUST_CHECK int idmap_assume(const struct idmap *map, uid_t uid, gid_t gid);
