#include "docker/volumes.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/fields.h"
#include "docker/prune.h"
#include "docker/resource.h"
#include "docker/volume_files.h"

#define NAME_LEN_MAX 255
#define API_PRUNES_ONLY_ANONYMOUS 42

static json_t *all; /* by name */

static void tell(const char *action, const char *name)
{
	resources_event("volume", action, name, json_pack("{ss}", "driver", "local"));
}

static bool is_name(const char *name)
{
	const char *c = name;

	while (ascii_is_alnum(*c) || (c > name && *c && strchr("_.-", *c)))
		c++;
	return !*c && c - name <= NAME_LEN_MAX;
}

int volume_get(const char *name, const json_t *labels, const char *driver, const json_t *options,
	       json_t **volume, struct error *err)
{
	AUTO_FREE char *path = NULL;
	char id[ID_LEN + 1];
	int r;

	if (*driver && strcmp(driver, "local") != 0)
		return fail(err, ENOENT,
			    "plugin \"%s\" not found: agentrun has only the volume driver local",
			    driver);
	if (json_object_size(options))
		return fail(
			err, EPERM,
			"agentrun refuses a volume's driver options, which mount on the host: use a bind");
	if (!is_name(name))
		return fail(err, EINVAL,
			    "\"%.300s\" includes invalid characters for a local volume name, only "
			    "\"[a-zA-Z0-9][a-zA-Z0-9_.-]\" are allowed. If you intended to pass a "
			    "host directory, use absolute path",
			    name);
	if ((*volume = json_object_get(all, name)))
		return 0;
	if ((r = volume_files_make(0755, &path, err)) < 0)
		return r;
	engine_new_id(id);
	*volume = json_pack("{ss ss so ss s{} ss sn}", "Name", *name ? name : id, "Driver", "local",
			    "Mountpoint", json_from_text(path), "CreatedAt",
			    TIME_TEXT(engine_now()), "Labels", "Scope", "local", "Options");
	json_object_update(field(*volume, "Labels"), (json_t *)labels);
	if (!*name)
		json_object_set_new(field(*volume, "Labels"), VOLUME_ANONYMOUS, json_string(""));
	all = all ?: json_object();
	json_object_set_new(all, field_text(*volume, "Name"), *volume);
	tell("create", field_text(*volume, "Name"));
	return 0;
}

/* Returns their number, and gives one of them unless `user` is NULL. */
static json_int_t count_users(const char *name, const struct container *but,
			      const struct container **user)
{
	const struct container *c;
	const json_t *mount;
	json_int_t n = 0;
	size_t i;

	TAILQ_FOREACH(c, &containers, link) {
		json_array_foreach(c == but ? NULL : field(c->notes, "mounts"), i, mount) {
			if (strcmp(field_text(mount, "Name"), name) != 0)
				continue;
			n++;
			if (user)
				*user = c;
		}
	}
	return n;
}

static bool is_anonymous(const json_t *volume)
{
	return json_object_get(field(volume, "Labels"), VOLUME_ANONYMOUS);
}

static void destroy(json_t *volume)
{
	AUTO_JSON json_t *held = json_incref(volume);

	json_object_del(all, field_text(held, "Name"));
	volume_files_remove(field_text(held, "Mountpoint"));
	tell("destroy", field_text(held, "Name"));
}

void volume_abandon(const char *name, const struct container *c)
{
	json_t *volume = json_object_get(all, name);

	if (is_anonymous(volume) && !count_users(name, c, NULL))
		destroy(volume);
}

json_t *volumes_usage(void)
{
	AUTO_JSON json_t *copy = json_deep_copy(all);
	json_t *rows = json_array(), *volume;
	const char *name;

	json_object_foreach(copy, name, volume) {
		const json_int_t size = volume_files_size(field_text(volume, "Mountpoint"));

		json_object_set_new(volume, "UsageData",
				    json_pack("{sI sI}", "Size", size, "RefCount",
					      count_users(name, NULL, NULL)));
		json_array_append(rows, volume);
	}
	return rows;
}

static int list(struct request *request, struct error *err)
{
	static const char *const known[] = { "dangling", "driver", "label", "name", NULL };
	AUTO_JSON json_t *filters = NULL, *rows = json_array();
	int r = filters_parse(request, known, &filters, err);
	json_t *volume;
	const char *name;

	if (r < 0)
		return r;
	json_object_foreach(all, name, volume)
		if (filters_search(filters, "name", name) &&
		    filters_equal(filters, "driver", "local") &&
		    filters_labels(filters, field(volume, "Labels")) &&
		    filters_flag(filters, "dangling", !count_users(name, NULL, NULL)))
			json_array_append(rows, volume);
	return reply_json(request, 200, json_pack("{sO sn}", "Volumes", rows, "Warnings"));
}

static int create(struct request *request, struct error *err)
{
	const json_t *body = request->body;
	json_t *volume = NULL;

	return volume_get(field_text(body, "Name"), field(body, "Labels"), field_text(body, "Driver"), field(body, "DriverOpts"), &volume, err) ?:
		       reply_json(request, 201, json_incref(volume));
}

static int no_such(const char *name, struct error *err)
{
	return fail(err, ENOENT, "get %s: no such volume", name);
}

static int inspect(struct request *request, struct error *err)
{
	json_t *volume = json_object_get(all, request->name);

	return volume ? reply_json(request, 200, json_incref(volume)) : no_such(request->name, err);
}

static int remove_named(struct request *request, struct error *err)
{
	json_t *volume = json_object_get(all, request->name);
	const struct container *user;

	if (!volume && !query_flag(request, "force"))
		return no_such(request->name, err);
	if (volume && count_users(request->name, NULL, &user))
		return fail(err, EBUSY, "remove %s: volume is in use - [%s]", request->name,
			    user->id);
	if (volume)
		destroy(volume);
	return reply_empty(request, 204);
}

static int prune(struct request *request, struct error *err)
{
	static const char *const known[] = { "all", "label", "label!", NULL };
	AUTO_JSON json_t *filters = NULL, *deleted = json_array(), *usage = volumes_usage();
	int r = filters_parse(request, known, &filters, err);
	const json_t *row;
	json_int_t freed = 0;
	size_t i;

	if (r < 0)
		return r;
	json_array_foreach(usage, i, row) {
		const char *name = field_text(row, "Name");
		json_t *volume = json_object_get(all, name);

		if (!volume || count_users(name, NULL, NULL) ||
		    !filters_labels(filters, field(volume, "Labels")) ||
		    (!is_anonymous(volume) && request->version >= API_PRUNES_ONLY_ANONYMOUS &&
		     filters_flag(filters, "all", false)))
			continue;
		freed += MAX(field_number(field(row, "UsageData"), "Size"), 0);
		json_array_append_new(deleted, json_string(name));
		destroy(volume);
	}
	return reply_json(request, 200,
			  json_pack("{sO sI}", "VolumesDeleted", deleted, "SpaceReclaimed", freed));
}

static void finish(void)
{
	const json_t *volume;
	const char *name;

	json_object_foreach(all, name, volume)
		if (!is_anonymous(volume))
			engine_warn(
				"the volume %s ends with this server; a bind would keep its files",
				name);
	volume_files_remove_all();
}

static const struct api_route routes[] = {
	{ "GET", "/volumes", .handle = list },
	{ "POST", "/volumes/create", .handle = create },
	{ "POST", "/volumes/prune", .handle = prune },
	{ "GET", "/volumes/*", .handle = inspect },
	{ "DELETE", "/volumes/*", .handle = remove_named },
	{ 0 },
};

const struct resource volumes_resource = { .routes = routes, .finish = finish };
