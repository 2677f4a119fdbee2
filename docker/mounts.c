/* A container's volumes, binds and tmpfs mounts. Each becomes a `read` or `write` of its policy. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "docker/account.h"
#include "docker/binds.h"
#include "docker/fields.h"
#include "docker/mount_flags.h"
#include "docker/resource.h"
#include "docker/volume_files.h"
#include "docker/volumes.h"

#define MOUNTS_MAX 256
#define PRIVATE "agentrun" /* in a mount: its real `path`, and whether to `seed` it */

/* One mount, whichever field asked for it. */
struct wish {
	const char *type, *source, *target, *mode, *propagation;
	bool read_only, no_copy, create;
	const json_t *volume_options;
};

static json_t *mounts_of(const struct container *c)
{
	return json_object_get(c->notes, "mounts");
}

static bool is_type(const json_t *mount, const char *type)
{
	return strcmp(field_text(mount, "Type"), type) == 0;
}

static bool is_taken(const struct container *c, const char *target)
{
	AUTO_FREE char *clean = path_clean(target);
	const json_t *mount;
	size_t i;

	json_array_foreach(mounts_of(c), i, mount)
		if (strcmp(field_text(mount, "Destination"), clean) == 0)
			return true;
	return false;
}

static int check_room(const struct container *c, struct error *err)
{
	if (json_array_size(mounts_of(c)) >= MOUNTS_MAX)
		return fail(err, EINVAL, "a container may have %d mounts", MOUNTS_MAX);
	return 0;
}

/* Fills in Source, and gives the real path. */
static int provide(const struct wish *wish, json_t *mount, char **path, struct error *err)
{
	const json_t *options = wish->volume_options, *driver = field(options, "DriverConfig");
	json_t *volume = NULL;
	int r;

	if (strcmp(wish->type, "bind") == 0)
		return bind_admit(wish->source, !wish->read_only, wish->create, path, err);
	if (strcmp(wish->type, "tmpfs") == 0)
		return volume_files_make(01777, path, err);
	if (strcmp(wish->type, "volume") != 0 || field_is_set(options, "Subpath"))
		return fail(err, ENOSYS,
			    "agentrun has mounts of type bind, volume and tmpfs, with no subpath");
	r = volume_get(wish->source, field(options, "Labels"), field_text(driver, "Name"),
		       field(driver, "Options"), &volume, err);
	if (r < 0)
		return r;
	*path = xstrdup(field_text(volume, "Mountpoint"));
	json_object_update_new(mount,
			       json_pack("{sO sO ss}", "Name", field(volume, "Name"), "Source",
					 field(volume, "Mountpoint"), "Driver", "local"));
	return 0;
}

static int add(struct container *c, const struct wish *wish, struct error *err)
{
	AUTO_FREE char *target = path_clean(wish->target), *path = NULL;
	const bool is_bind = strcmp(wish->type, "bind") == 0;
	AUTO_JSON json_t *mount = NULL;
	int r;

	if (!*target)
		return fail(err, EINVAL, "invalid mount config: destination can't be '/'");
	if (is_taken(c, target))
		return fail(err, EINVAL, "Duplicate mount point: %s", target);
	if ((r = check_room(c, err)) < 0)
		return r;
	if (strcmp(wish->type, "tmpfs") == 0 && strcmp(target, "/dev/shm") == 0)
		return 0; /* it is one already */
	mount = json_pack("{ss ss ss ss sb ss}", "Type", wish->type, "Source", wish->source,
			  "Destination", target, "Mode", wish->mode ?: "", "RW", !wish->read_only,
			  "Propagation",
			  !is_bind				  ? "" :
			  wish->propagation && *wish->propagation ? wish->propagation :
								    "rprivate");
	if ((r = provide(wish, mount, &path, err)) < 0)
		return r;
	json_object_set_new(mount, PRIVATE,
			    json_pack("{so sb}", "path", json_from_exact(path), "seed",
				      is_type(mount, "volume") && !wish->no_copy));
	json_array_append(mounts_of(c), mount);
	/* A policy would expand or split such a path. */
	if (strstr(target, "${") || strstr(path, "${") || strstr(target, "->") ||
	    strstr(path, "->"))
		return fail(err, EINVAL, "the paths of a mount may hold neither ${ nor ->");
	return 0;
}

static bool is_among(const char *word, const char *const *words)
{
	while (*words && strcmp(*words, word) != 0)
		words++;
	return *words;
}

/* It borrows from `options`, and cuts that up. */
static int read_options(char *options, struct wish *wish, struct error *err)
{
	static const char *const idle[] = { "",		  "rw",	    "z",	 "Z",
					    "consistent", "cached", "delegated", NULL };
	static const char *const spreads[] = { "private", "rprivate", "shared", "rshared",
					       "slave",	  "rslave",   NULL };

	for (char *word; (word = strsep(&options, ","));) {
		if (strcmp(word, "ro") == 0)
			wish->read_only = true;
		else if (strcmp(word, "nocopy") == 0)
			wish->no_copy = true;
		else if (is_among(word, spreads))
			wish->propagation = word;
		else if (!is_among(word, idle))
			return fail(err, EINVAL, "invalid mode: %s", word);
	}
	return 0;
}

/* [SOURCE:]TARGET[:OPTIONS] */
static int add_bind(struct container *c, char *text, struct error *err)
{
	const char *first = strsep(&text, ":"), *second = strsep(&text, ":");
	AUTO_FREE char *mode = xstrdup(text ?: "");
	struct wish wish = { second && *first == '/' ? "bind" : "volume", second ? first : "",
			     second ?: first, mode, .create = true };

	if (*wish.target != '/')
		return fail(err, EINVAL, "invalid mount path: '%s' mount path must be absolute",
			    wish.target);
	return read_options(text, &wish, err) ?: add(c, &wish, err);
}

static int add_described(struct container *c, const json_t *given, struct error *err)
{
	const json_t *bind = field(given, "BindOptions"), *volume = field(given, "VolumeOptions");

	return add(c,
		   &(struct wish){ field_text(given, "Type"), field_text(given, "Source"),
				   field_text(given, "Target"), "", field_text(bind, "Propagation"),
				   field_flag(given, "ReadOnly"), field_flag(volume, "NoCopy"),
				   field_flag(bind, "CreateMountpoint"), volume },
		   err);
}

/* CONTAINER[:ro] */
static int add_those_of(struct container *c, char *text, struct error *err)
{
	AUTO_CONTAINER struct container *other = NULL;
	struct wish options = { 0 };
	int r = container_find(strsep(&text, ":"), &other, err) ?:
								  read_options(text, &options, err);
	const json_t *mount;
	size_t i;

	json_array_foreach(r == 0 && other != c ? mounts_of(other) : NULL, i, mount) {
		json_t *copy;

		if (is_type(mount, "tmpfs") || is_taken(c, field_text(mount, "Destination")))
			continue;
		if ((r = check_room(c, err)) < 0)
			break;
		copy = json_deep_copy(mount);
		if (options.read_only)
			json_object_set_new(copy, "RW", json_false());
		json_array_append_new(mounts_of(c), copy);
	}
	return r;
}

/* The folder is on disk, so of a tmpfs's options only "ro" has a meaning. */
static int add_tmpfs(struct container *c, const char *target, const char *options, json_t *warnings,
		     struct error *err)
{
	static const char *const met[] = { "",	     "ro",    "rw",	   "exec",
					   "nosuid", "nodev", "mode=1777", NULL };
	struct wish wish = { "tmpfs", "", .target = target };
	AUTO_FREE char *copy = xstrdup(options);
	const char *dropped = NULL;

	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		wish.read_only |= strcmp(word, "ro") == 0;
		dropped = is_among(word, met) ? dropped : word;
	}
	if (dropped)
		json_array_append_new(warnings,
				      json_sprintf("agentrun drops a tmpfs's options, such as %s: "
						   "it is a folder on disk",
						   dropped));
	return add(c, &wish, err);
}

/* A volume there would take the place of the operator's mount, and be thrown away. */
static bool policy_mounts_on(const char *target)
{
	const struct policy_files *files = &engine.policy->files;
	const struct policy_mounts *const lists[] = { &files->read, &files->cache, &files->write };
	AUTO_FREE char *clean = path_clean(target);

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		for (size_t k = 0; k < lists[i]->n; k++)
			if (path_below(clean, lists[i]->v[k].inside))
				return true;
	return files->workspace.source && path_below(clean, files->workspace.inside);
}

static int add_each(struct container *c, const char *key,
		    int (*add_one)(struct container *c, char *text, struct error *err),
		    struct error *err)
{
	AUTO_STRV struct strv texts = { 0 };
	int r = field_texts(c->host_config, key, &texts, err);

	if (texts.n > MOUNTS_MAX)
		return fail(err, EINVAL, "%s may have %d entries", key, MOUNTS_MAX);
	for (size_t i = 0; r == 0 && i < texts.n; i++)
		r = add_one(c, texts.v[i], err);
	return r;
}

static int on_create(struct container *c, const json_t *body, json_t *warnings, struct error *err)
{
	const json_t *value;
	const char *target;
	size_t i;
	int r;

	json_object_set_new(c->notes, "mounts", json_array());
	r = add_each(c, "Binds", add_bind, err);
	json_array_foreach(field(c->host_config, "Mounts"), i, value)
		r = r ?: add_described(c, value, err);
	json_object_foreach(field(c->host_config, "Tmpfs"), target, value)
		r = r ?: add_tmpfs(c, target, json_string_value(value) ?: "", warnings, err);
	r = r ?: add_each(c, "VolumesFrom", add_those_of, err);
	json_object_foreach(field(c->config, "Volumes"), target, value)
		if (r == 0 && !is_taken(c, target) && !policy_mounts_on(target))
			r = add(c, &(struct wish){ "volume", "", .target = target }, err);
	if (json_array_size(mounts_of(c)) && engine.policy->limits.disk != LIMIT_NONE)
		json_array_append_new(warnings,
				      json_string("limits.disk does not count what a container "
						  "writes to volumes, binds and tmpfs mounts"));
	return r;
}

static int on_launch(struct container *c, struct strv *flags, struct error *err)
{
	const json_t *mount;
	size_t i;
	int r = 0;

	json_array_foreach(mounts_of(c), i, mount) {
		AUTO_FREE char *path = json_to_exact(field(field(mount, PRIVATE), "path")),
			       *real = NULL;

		/* Another container may have put a symlink in the way since. */
		if (r == 0 && is_type(mount, "bind"))
			r = bind_admit(path, field_flag(mount, "RW"), false, &real, err);
		if (r == 0 && field_flag(field(mount, PRIVATE), "seed"))
			r = volume_files_seed(path, c->image, field_text(mount, "Destination"),
					      err);
		if (is_type(mount, "bind"))
			mount_flags_hide(path, flags);
		mount_flags_add(path, field_text(mount, "Destination"), field_flag(mount, "RW"),
				flags);
	}
	return r;
}

/* The launch follows a path anew, and a link may have come into it since we admitted it. */
static int check_source(const json_t *mount, const json_t *start, struct error *err)
{
	AUTO_FREE char *path = json_to_exact(field(field(mount, PRIVATE), "path"));
	AUTO_JSON json_t *admitted = json_from_text(path);
	const json_t *made;
	size_t i;

	if (!json_array_size(field(start, "mounts")))
		return fail(err, EIO, "the run's record does not tell what it has mounted");
	json_array_foreach(field(start, "mounts"), i, made)
		if (json_equal(field(made, "path"), field(mount, "Destination")) &&
		    field(made, "source") && !json_equal(field(made, "source"), admitted))
			return fail(err, EPERM,
				    "agentrun refuses to mount %s: it changed during the launch",
				    path);
	return 0;
}

static int on_launched(struct container *c, struct error *err)
{
	AUTO_JSON json_t *start = NULL;
	const json_t *mount;
	size_t i;
	int r = 0;

	json_array_foreach(mounts_of(c), i, mount)
		if (r == 0 && is_type(mount, "bind"))
			r = check_source(mount, start = start ?: account_read_start(c), err);
	return r;
}

static void on_stop(struct container *c)
{
	const json_t *mount;
	size_t i;

	json_array_foreach(mounts_of(c), i, mount) {
		AUTO_FREE char *path = json_to_exact(field(field(mount, PRIVATE), "path"));

		if (is_type(mount, "tmpfs"))
			volume_files_empty(path);
	}
}

static void on_describe(const struct container *c, json_t *out, bool brief)
{
	json_t *shown = json_deep_copy(mounts_of(c)), *mount;
	size_t i;

	json_array_foreach(shown, i, mount)
		json_object_del(mount, PRIVATE);
	json_object_set_new(out, "Mounts", shown);
}

static void on_remove(struct container *c, bool with_volumes)
{
	const json_t *mount;
	size_t i;

	json_array_foreach(mounts_of(c), i, mount) {
		AUTO_FREE char *path = json_to_exact(field(field(mount, PRIVATE), "path"));

		if (is_type(mount, "tmpfs"))
			volume_files_remove(path);
		else if (with_volumes && is_type(mount, "volume"))
			volume_abandon(field_text(mount, "Name"), c);
	}
}

const struct resource mounts_resource = { .create = on_create,
					  .launch = on_launch,
					  .launched = on_launched,
					  .stop = on_stop,
					  .describe = on_describe,
					  .remove = on_remove };
