/* RUN, with its heredocs and mounts. */
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "store/image/build/paths.h"
#include "store/image/build/planner.h"

#define MOUNTS_MAX 64
#define SCRIPT_FOLDER "/.agentrun-heredoc"

/* Each spelling of a mount's key, and what it is called here. */
static const char *const mount_keys[][2] = {
	{ "type", "type" },	  { "from", "from" },	      { "source", "source" },
	{ "src", "source" },	  { "target", "target" },     { "dst", "target" },
	{ "id", "id" },		  { "env", "env" },	      { "destination", "target" },
	{ "uid", "uid" },	  { "gid", "gid" },	      { "mode", "mode" },
	{ "ro", "ro" },		  { "readonly", "ro" },	      { "rw", "rw" },
	{ "readwrite", "rw" },	  { "required", "required" }, { "size", "size" },
	{ "sharing", "sharing" },
};

/* The keys of a --mount, as an object of expanded strings. */
static int read_mount(struct planning *p, const char *flag, json_t *keys)
{
	AUTO_FREE char *copy = xstrdup(flag);
	int r = 0;

	for (char *rest = copy, *value; r == 0 && (value = strsep(&rest, ","));) {
		const char *key = strsep(&value, "=");
		size_t i = 0;

		while (strcasecmp(mount_keys[i][0], key) != 0)
			if (++i == ARRAY_LEN(mount_keys))
				return fail(p->err, EINVAL, "there is no key '%.80s'", key);
		r = plan_put(p, keys, mount_keys[i][1], value ?: "true");
	}
	return r;
}

static bool is_true(const json_t *keys, const char *key)
{
	const char *text = json_get_text(keys, key, "");

	return *text && strchr("1tT", *text);
}

static int set_number(struct planning *p, json_t *mount, const json_t *keys, const char *key,
		      unsigned long fallback)
{
	const bool octal = strcmp(key, "mode") == 0;
	const char *text = json_get_text(keys, key, NULL);
	char *end = NULL;
	const unsigned long n = text ? strtoul(text, &end, octal ? 8 : 10) : fallback;

	if (text && (!ascii_is_digit(*text) || *end || n > (octal ? ALLPERMS : UINT32_MAX - 1)))
		return fail(p->err, EINVAL, "'%.80s' is not a %s", text, key);
	json_object_set_new(mount, key, json_integer((json_int_t)n));
	return 0;
}

static int set_access(struct planning *p, json_t *mount, const json_t *keys, mode_t mode)
{
	return set_number(p, mount, keys, "uid", 0)	    ?:
		       set_number(p, mount, keys, "gid", 0) ?:
		       set_number(p, mount, keys, "mode", mode);
}

static int plan_secret(struct planning *p, json_t *mount, const json_t *keys)
{
	const char *target = json_get_text(mount, "target", NULL);
	const char *id = json_get_text(keys, "source", json_get_text(keys, "id", NULL));

	if (!id && !target)
		return fail(p->err, EINVAL, "a secret needs id= or target=");
	id = id ?: paths_last_name(target);
	json_object_set_new(p->planner->plan->secrets, id, json_true());
	json_object_set_new(mount, "id", json_string(id));
	json_object_set_new(mount, "required", json_boolean(is_true(keys, "required")));
	if (json_object_get(keys, "env"))
		json_object_set(mount, "env", json_object_get(keys, "env"));
	else if (!target)
		json_object_set_new(mount, "target",
				    json_sprintf("/run/secrets/%s", paths_last_name(id)));
	return set_access(p, mount, keys, 0400);
}

/* A bind, or what a cache starts with. */
static int set_content(struct planning *p, json_t *mount, const json_t *keys)
{
	const char *from = json_get_text(keys, "from", "");
	size_t index = 0;
	int r = *from ? plan_source(p, from, &index) : 0;

	if (*from)
		json_object_set_new(mount, "from", json_integer((json_int_t)index));
	json_object_set_new(mount, "sources", json_pack("[s]", json_get_text(keys, "source", "/")));
	return r;
}

static int plan_cache(struct planning *p, json_t *mount, const json_t *keys)
{
	json_object_set_new(
		mount, "id",
		json_string(json_get_text(keys, "id", json_get_text(mount, "target", ""))));
	json_object_set_new(mount, "read_only", json_boolean(is_true(keys, "ro")));
	return set_access(p, mount, keys, 0755)	     ?:
		       json_object_get(keys, "from") ? set_content(p, mount, keys) :
						       0;
}

static int plan_mount(struct planning *p, json_t *mounts, const char *flag)
{
	AUTO_JSON json_t *keys = json_object(), *mount = json_object();
	AUTO_FREE char *type = NULL, *target = NULL;
	int r = read_mount(p, flag, keys);

	if (r < 0)
		return r;
	type = xstrdup(json_get_text(keys, "type", "bind"));
	for (char *c = type; *c; c++)
		*c = (char)ascii_lower(*c);
	if (strcmp(type, "ssh") == 0) /* as under Docker when it is given no agent */
		return is_true(keys, "required") ?
			       fail(p->err, ENOTSUP, "a build has no SSH agent") :
			       0;
	if (json_array_size(mounts) == MOUNTS_MAX)
		return fail(p->err, E2BIG, "more than %d mounts", MOUNTS_MAX);
	json_array_append(mounts, mount);
	json_object_set_new(mount, "type", json_string(type));
	if (*json_get_text(keys, "target", "")) {
		target = plan_path(p, json_get_text(keys, "target", ""));
		json_object_set_new(mount, "target", json_from_text(target));
	}
	if (strcmp(type, "secret") == 0)
		return plan_secret(p, mount, keys);
	if (!target || !target[1])
		return fail(p->err, EINVAL, "it needs a target= other than /");
	if (strcmp(type, "cache") == 0)
		return plan_cache(p, mount, keys);
	if (strcmp(type, "bind") == 0)
		return set_content(p, mount, keys);
	if (strcmp(type, "tmpfs") == 0)
		return 0;
	return fail(p->err, EINVAL, "the type is bind, cache, secret, ssh or tmpfs");
}

static int plan_flag(struct planning *p, json_t *spec, const char *flag)
{
	const char *mount = text_after(flag, "mount=");
	int r;

	if (mount) {
		r = plan_mount(p, json_object_get(spec, "mounts"), mount);
		if (r < 0 && p->planner->plan->line == p->it->line)
			error_prefix(p->err, "--%.200s", flag);
		return r;
	}
	if (strcmp(flag, "network=none") == 0)
		return json_object_set_new(spec, "offline", json_true());
	if (strcmp(flag, "network=default") == 0 || strcmp(flag, "network=host") == 0 ||
	    strcmp(flag, "security=sandbox") == 0)
		return 0;
	if (text_after(flag, "network="))
		return fail(p->err, EINVAL, "--network is default, none or host");
	return fail(p->err, EPERM, "--%.80s is refused: each step runs in a sandbox", flag);
}

/* A heredoc alone is the script. Beside other words, heredocs are left to the shell. */
static char *shell_text(const struct instruction *it, json_t *mounts)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *script = NULL;

	if (it->n_heredocs != 1 || strcmp(it->heredocs->marker, it->words.v[0]) != 0) {
		buf_add_str(&text, it->words.v[0]);
		for (size_t i = 0; i < it->n_heredocs; i++)
			buf_printf(&text, "\n%s%s", it->heredocs[i].text, it->heredocs[i].name);
		return buf_take(&text);
	}
	script = heredoc_content(it->heredocs);
	if (!text_after(script, "#!"))
		return take_ptr(script);
	json_array_append_new(mounts, json_pack("{ss ss ss s[{ss ss}]}", "type", "script", "target",
						SCRIPT_FOLDER, "chmod", "755", "texts", "name",
						"script", "text", script));
	return xstrdup(SCRIPT_FOLDER "/script");
}

int plan_run(struct planning *p)
{
	const struct instruction *it = p->it;
	AUTO_FREE char *cwd = plan_path(p, "."), *text = NULL;
	AUTO_JSON json_t *spec = json_pack("{so so ss s[]}", "env", json_copy(p->stage->values),
					   "cwd", json_from_text(cwd), "user",
					   json_get_text(p->settings, "User", ""), "mounts");
	int r = 0;

	for (size_t i = 0; r == 0 && i < it->flags.n; i++)
		r = plan_flag(p, spec, it->flags.v[i]);
	if (r < 0)
		return r;
	if (!it->json)
		text = shell_text(it, json_object_get(spec, "mounts"));
	json_object_set_new(spec, "argv", plan_command(p, text ? &text : it->words.v, it->words.n));
	return plan_add_step(p, STEP_RUN, take_ptr(spec));
}
