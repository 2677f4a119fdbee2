/* A spec's `containerEdits`. What a sandbox cannot give as it is asked for is an error. */
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/devices/cdi.h"

struct edit {
	json_t *item, *answer, *hooks;
};

void cdi_warn(json_t *warnings, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	json_array_append_new(warnings, json_from_text(text));
}

void cdi_add_mount(json_t *answer, const char *source, const char *inside, bool writable, bool link)
{
	json_array_append_new(json_object_get(answer, "mounts"),
			      json_pack("{ss ss sb sb}", "source", source, "inside", inside,
					"writable", writable, "link", link));
}

bool cdi_is_plain_path(const char *path)
{
	AUTO_FREE char *closed = xasprintf("%s/", path);

	return *path == '/' && !strstr(closed, "//") && !strstr(closed, "/./") &&
	       !strstr(closed, "/../");
}

static int examine(const char *source, const char *inside, struct stat *st, struct error *err)
{
	if (*source != '/' || !cdi_is_plain_path(inside))
		return fail(err, EINVAL, "\"%s\" and \"%s\" must be plain absolute paths", source,
			    inside);
	if (stat(source, st) < 0)
		return fail(err, errno,
			    "%s: %s; if the driver has changed, generate the spec again", source,
			    strerror(errno));
	return 0;
}

static int add_node(const struct edit *e, struct error *err)
{
	const char *inside = json_get_text(e->item, "path", "");
	const char *source = json_get_text(e->item, "hostPath", inside);
	const char *permissions = json_get_text(e->item, "permissions", "");
	struct stat st = { 0 };
	int r = examine(source, inside, &st, err);

	if (r < 0)
		return r;
	if (!S_ISCHR(st.st_mode))
		return fail(err, ENODEV, "%s is not a character device", source);
	if (*permissions && !(strchr(permissions, 'r') && strchr(permissions, 'w')))
		return fail(err, ENOTSUP,
			    "%s has the permissions \"%s\", but a sandbox gets a device whole or "
			    "not at all",
			    source, permissions);
	cdi_add_mount(e->answer, source, inside, true, false);
	return 0;
}

static bool has_option(json_t *mount, const char *wanted)
{
	json_t *option;
	size_t i;

	json_array_foreach(json_object_get(mount, "options"), i, option)
		if (strcmp(json_string_value(option) ?: "", wanted) == 0)
			return true;
	return false;
}

static int add_mount(const struct edit *e, struct error *err)
{
	const char *inside = json_get_text(e->item, "containerPath", "");
	const char *source = json_get_text(e->item, "hostPath", "");
	const char *type = json_get_text(e->item, "type", "");
	struct stat st = { 0 };
	int r;

	if (*type && strcmp(type, "bind") != 0 && strcmp(type, "none") != 0)
		return fail(err, ENOTSUP, "%s is a mount of type %s, and only binds are made",
			    inside, type);
	r = examine(source, inside, &st, err);
	if (r < 0)
		return r;
	if (S_ISREG(st.st_mode) || S_ISDIR(st.st_mode))
		cdi_add_mount(e->answer, source, inside, !has_option(e->item, "ro"), false);
	else
		cdi_warn(json_object_get(e->answer, "warnings"),
			 "%s is left out, as it leads to a program on the host; --write gives it",
			 source);
	return 0;
}

static int add_variable(const struct edit *e, struct error *err)
{
	const char *text = json_string_value(e->item) ?: "";

	if (*text == '=' || !strchr(text, '='))
		return fail(err, EINVAL, "\"%s\" in `env` is not NAME=VALUE", text);
	return json_array_append(json_object_get(e->answer, "env"), e->item);
}

static int add_hook(const struct edit *e, struct error *err)
{
	return json_array_append(e->hooks, e->item);
}

/* The agent has the caller's groups on the host, and no others can be given. */
static int skip_group(const struct edit *e, struct error *err)
{
	return 0;
}

static const struct kind {
	const char *key;
	int (*add)(const struct edit *e, struct error *err);
} kinds[] = {
	{ "deviceNodes", add_node }, { "mounts", add_mount },	       { "env", add_variable },
	{ "hooks", add_hook },	     { "additionalGids", skip_group }, { 0 },
};

int cdi_apply(json_t *edits, json_t *answer, json_t *hooks, struct error *err)
{
	struct edit e = { .answer = answer, .hooks = hooks };
	const char *key;
	json_t *list;
	size_t i;

	if (!json_is_object(edits))
		return fail(err, EINVAL, "its `containerEdits` is not a mapping");
	json_object_foreach(edits, key, list) {
		const struct kind *kind = kinds;

		while (kind->key && strcmp(kind->key, key) != 0)
			kind++;
		if (json_is_null(list))
			continue;
		if (!kind->key)
			return fail(err, ENOTSUP, "it needs `%s`, which a sandbox cannot have",
				    key);
		if (!json_is_array(list))
			return fail(err, EINVAL, "its `%s` is not a list", key);
		json_array_foreach(list, i, e.item)
			if (kind->add(&e, err) < 0)
				return -EINVAL;
	}
	return 0;
}
