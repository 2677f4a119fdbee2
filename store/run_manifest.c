/*
 * users.json has `format`, `uids` and `gids`. Each of the two has `own` (the agent's id inside),
 * `host` (the id that stands behind it) and `first` (of the subordinate range).
 */
#include "store/run_manifest.h"

#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"

#define MANIFEST_MAX (64 << 20)
#define USERS_FORMAT 1
#define USERS_MAX 4096

int run_manifest_load(int dir, json_t **manifest, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *loaded = NULL;
	int r = read_file(dir, MANIFEST_NAME, MANIFEST_MAX, &text);

	if (r == -ENOENT)
		return fail(err, ENOENT, "it has no files: its sandbox has not started");
	if (r < 0)
		return fail_errno(err, "cannot read its " MANIFEST_NAME);
	loaded = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (!loaded)
		return fail(err, EBADMSG, "its " MANIFEST_NAME " is damaged");
	if (json_integer_value(json_object_get(loaded, "format")) != MANIFEST_FORMAT)
		return fail(err, EPROTO,
			    "its " MANIFEST_NAME
			    " is not in format %d: a newer agentrun may read it",
			    MANIFEST_FORMAT);
	*manifest = take_ptr(loaded);
	return 0;
}

static json_t *range_to_json(const struct id_range *range, uint32_t host)
{
	return json_pack("{sI sI sI}", "own", (json_int_t)range->own, "host", (json_int_t)host,
			 "first", (json_int_t)range->first);
}

static bool range_from_json(json_t *object, struct id_range *range, uint32_t *host)
{
	json_int_t own, behind, first;

	if (json_unpack(object, "{sI sI sI}", "own", &own, "host", &behind, "first", &first) < 0 ||
	    (uint64_t)(own | behind | first) > UINT32_MAX)
		return false;
	*range = (struct id_range){ .first = (uint32_t)first, .own = (uint32_t)own };
	*host = (uint32_t)behind;
	return true;
}

int run_users_save(int dir, const struct idmap *map, struct error *err)
{
	AUTO_JSON json_t *users = json_pack("{si so so}", "format", USERS_FORMAT, "uids",
					    range_to_json(&map->uids, map->host_uid), "gids",
					    range_to_json(&map->gids, map->host_gid));
	AUTO_FREE char *text = allocated(json_dumps(users, 0));

	if (write_new(dir, RUN_USERS_NAME, 0600, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write the run's " RUN_USERS_NAME);
	return 0;
}

int run_users_load(int dir, struct idmap *map, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *users = NULL;
	int r = read_file(dir, RUN_USERS_NAME, USERS_MAX, &text);

	*map = (struct idmap){ .by_root = geteuid() == 0, .many = r != -ENOENT };
	if (r < 0)
		return r == -ENOENT ? 0 : fail_errno(err, "cannot read its " RUN_USERS_NAME);
	users = json_loadb(buf_str(&text), text.len, 0, NULL);
	if (json_integer_value(json_object_get(users, "format")) != USERS_FORMAT ||
	    !range_from_json(json_object_get(users, "uids"), &map->uids, &map->host_uid) ||
	    !range_from_json(json_object_get(users, "gids"), &map->gids, &map->host_gid))
		return fail(err, EBADMSG,
			    "its " RUN_USERS_NAME " is damaged, or from a newer agentrun");
	return 0;
}
