#include "base/idmap.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/subid.h"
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

	*out = (struct idmap){ .host_uid = geteuid(), .host_gid = getegid() };
	if (out->host_uid != 0 || is_mapped_root())
		return 0;
	if (chosen && (!text_to_u64(chosen, UINT32_MAX - 1, &id) || id == 0))
		return fail(err, EINVAL, "AGENTRUN_UID is \"%s\": set it to an unused uid above 0",
			    chosen);
	*out = (struct idmap){ .by_root = true, .host_uid = (uid_t)id, .host_gid = (gid_t)id };
	return 0;
}

int idmap_add_ranges(struct idmap *map, uid_t uid, gid_t gid, struct error *err)
{
	int r;

	if (map->host_uid == 0)
		return fail(err, EPERM, "agentrun is in a user namespace that has only one id");
	if (map->host_gid == 0)
		return fail(err, EPERM,
			    "your group is root's, and no id inside may stand for that");
	r = subid_find("/etc/subuid", map->host_uid, &map->uids.first, err) ?:
		    subid_find("/etc/subgid", map->host_gid, &map->gids.first, err);
	map->uids.own = uid;
	map->gids.own = gid;
	map->many = r == 0;
	return r;
}

/* Ids from 1 on take the range in order, as in other rootless containers. Root takes its end. */
static uint32_t subordinate(const struct id_range *range, uint32_t inside)
{
	return range->first + (inside ? inside - 1 : IDMAP_COUNT - 1);
}

bool idmap_is_subordinate(const struct idmap *map, uid_t host)
{
	return map->many && host - map->uids.first < IDMAP_COUNT;
}

static void add_line(struct buf *out, uint32_t inside, uint32_t host, uint32_t count)
{
	if (count)
		buf_printf(out, "%u %u %u\n", inside, host, count);
}

void idmap_format(const struct idmap *map, bool groups, enum id_view view, struct buf *out)
{
	const struct id_range *range = groups ? &map->gids : &map->uids;
	const uint32_t host = groups ? map->host_gid : map->host_uid, own = range->own;

	if (view == ID_VIEW_HOST) {
		add_line(out, host, host, 1);
		add_line(out, range->first, range->first, IDMAP_COUNT);
		return;
	}
	if (own > 0) {
		add_line(out, 0, subordinate(range, 0), 1);
		add_line(out, 1, subordinate(range, 1), MIN(own, IDMAP_COUNT) - 1);
	}
	add_line(out, own, host, 1);
	if (own < IDMAP_COUNT)
		add_line(out, own + 1, subordinate(range, own + 1), IDMAP_COUNT - 1 - own);
}

uid_t idmap_host_uid(const struct idmap *map, uid_t inside)
{
	return map->many && inside != map->uids.own ? subordinate(&map->uids, inside) :
						      map->host_uid;
}

gid_t idmap_host_gid(const struct idmap *map, gid_t inside)
{
	return map->many && inside != map->gids.own ? subordinate(&map->gids, inside) :
						      map->host_gid;
}

static int write_map(int process, const char *file, unsigned inside, unsigned outside)
{
	char line[64];

	snprintf(line, sizeof(line), "%u %u 1\n", inside, outside);
	return write_existing(process, file, line);
}

int idmap_write(const struct idmap *map, pid_t pid, uid_t uid, gid_t gid, struct error *err)
{
	AUTO_CLOSE int process = -1;
	char path[64] = "/proc/self";

	if (pid)
		snprintf(path, sizeof(path), "/proc/%d", pid);
	process = open(path, O_PATH | O_CLOEXEC);
	/* Root's child needs setgroups() once, to drop root's groups. */
	if (process >= 0 && (map->by_root || write_existing(process, "setgroups", "deny") == 0) &&
	    write_map(process, "uid_map", uid, map->host_uid) == 0 &&
	    write_map(process, "gid_map", gid, map->host_gid) == 0)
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
