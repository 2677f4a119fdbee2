#include "base/idmap.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"

/* Under `unshare -r`, "root" is an ordinary user with one id, and has no other to switch to. */
static bool is_mapped_root(void)
{
	AUTO_BUF struct buf map = { 0 };
	unsigned long field[3];
	char *at;

	if (read_file(AT_FDCWD, "/proc/self/uid_map", 1 << 16, &map) < 0)
		return false;
	at = map.data;
	for (size_t i = 0; i < ARRAY_LEN(field); i++)
		field[i] = strtoul(at, &at, 10);
	return field[0] == 0 && field[1] != 0 && field[2] == 1 && strcmp(at, "\n") == 0;
}

int idmap_get(struct idmap *out, struct error *err)
{
	const char *chosen = getenv("AGENTRUN_UID");
	uint64_t id = IDMAP_RESERVED_ID;

	*out = (struct idmap){ false, geteuid(), getegid() };
	if (out->host_uid != 0 || is_mapped_root())
		return 0;
	if (chosen && (!text_to_u64(chosen, UINT32_MAX - 1, &id) || id == 0))
		return fail(err, EINVAL, "AGENTRUN_UID is \"%s\": set it to an unused uid above 0",
			    chosen);
	*out = (struct idmap){ true, (uid_t)id, (gid_t)id };
	return 0;
}

uid_t idmap_host_uid(const struct idmap *map, uid_t inside)
{
	return map->host_uid;
}

gid_t idmap_host_gid(const struct idmap *map, gid_t inside)
{
	return map->host_gid;
}

static int write_map(pid_t pid, const char *file, unsigned inside, unsigned outside)
{
	char path[64], line[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	snprintf(line, sizeof(line), "%u %u 1\n", inside, outside);
	return write_existing(AT_FDCWD, path, line);
}

int idmap_write(const struct idmap *map, pid_t pid, uid_t uid, gid_t gid, struct error *err)
{
	char path[64];

	/* Root's child needs setgroups() once, to drop root's groups. */
	snprintf(path, sizeof(path), "/proc/%d/setgroups", pid);
	if ((map->by_root || write_existing(AT_FDCWD, path, "deny") == 0) &&
	    write_map(pid, "uid_map", uid, map->host_uid) == 0 &&
	    write_map(pid, "gid_map", gid, map->host_gid) == 0)
		return 0;
	if (map->by_root)
		return fail_errno(err, "cannot run as uid %u (AGENTRUN_UID chooses another)",
				  map->host_uid);
	return fail_errno(err, "cannot map ids in a new user namespace");
}

int idmap_assume(const struct idmap *map, uid_t uid, gid_t gid)
{
	if ((map->by_root && setgroups(0, NULL) < 0) || setresgid(gid, gid, gid) < 0 ||
	    setresuid(uid, uid, uid) < 0)
		return -errno;
	return 0;
}
