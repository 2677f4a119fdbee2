/* POST /containers/create: the request's configuration, completed by the image's. */
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/images.h"
#include "docker/resource.h"
#include "store/image/oci.h"

#define CONTAINERS_MAX 16384
#define CONTAINER_NAME_MAX 255

static const struct config_key {
	const char *name;
	enum { TEXT, FLAG, NUMBER, TEXTS, OBJECT } type;
	bool inherited; /* from the image; an object is merged */
	bool optional;	/* inspect leaves it out when it is empty */
} config_keys[] = {
	{ "Hostname", TEXT, false, false },	{ "Domainname", TEXT, false, false },
	{ "User", TEXT, true, false },		{ "AttachStdin", FLAG, false, false },
	{ "AttachStdout", FLAG, false, false }, { "AttachStderr", FLAG, false, false },
	{ "ExposedPorts", OBJECT, true, true }, { "Tty", FLAG, false, false },
	{ "OpenStdin", FLAG, false, false },	{ "StdinOnce", FLAG, false, false },
	{ "Env", TEXTS, false, false },		{ "Cmd", TEXTS, false, false },
	{ "Healthcheck", OBJECT, true, true },	{ "Image", TEXT, false, false },
	{ "Volumes", OBJECT, true, false },	{ "WorkingDir", TEXT, true, false },
	{ "Entrypoint", TEXTS, false, false },	{ "NetworkDisabled", FLAG, false, true },
	{ "MacAddress", TEXT, false, true },	{ "Labels", OBJECT, true, false },
	{ "StopSignal", TEXT, true, true },	{ "StopTimeout", NUMBER, false, true },
	{ "Shell", TEXTS, true, true },
};

/* Of a health check, what is 0 or empty is the image's. */
static json_t *merge(const struct config_key *key, json_t *given, json_t *inherited)
{
	json_t *merged = json_is_object(inherited) ? json_copy(inherited) : json_object(), *value;
	const char *name;

	json_object_foreach(given, name, value)
		if (strcmp(key->name, "Healthcheck") != 0 || field_is_set(given, name))
			json_object_set(merged, name, value);
	return merged;
}

static int take_key(json_t *config, const struct config_key *key, const json_t *body,
		    const json_t *image, struct error *err)
{
	const json_t *from = key->inherited && !field_is_set(body, key->name) ? image : body;
	json_t *given = field(body, key->name), *value = NULL;
	AUTO_STRV struct strv texts = { 0 };

	if (key->type == TEXT && (!given || json_is_string(given)))
		value = json_string(field_text(from, key->name));
	else if (key->type == FLAG && (!given || json_is_boolean(given)))
		value = json_boolean(json_is_true(given));
	else if (key->type == NUMBER && (!given || json_is_integer(given)))
		value = json_incref(given) ?: json_null();
	else if (key->type == TEXTS && field_texts(from, key->name, &texts, err) == 0)
		value = texts.n ? json_from_argv(texts.v) : json_null();
	else if (key->type == OBJECT && (!given || json_is_object(given)))
		value = merge(key, given, field(image, key->name));
	if (!value)
		return fail(err, EINVAL, "invalid JSON: %s has the wrong type", key->name);
	json_object_set_new(config, key->name, value);
	if (key->optional && !field_is_set(config, key->name) && !json_is_integer(value))
		json_object_del(config, key->name);
	return 0;
}

/* An entrypoint of the request's own sets the image's Cmd aside, and [""] is none at all. */
static int choose_command(struct container *c, const json_t *body, const json_t *image,
			  struct error *err)
{
	json_t *entrypoint = field(c->config, "Entrypoint");

	if (!entrypoint && !field(c->config, "Cmd"))
		json_object_set(c->config, "Cmd", field(image, "Cmd"));
	if (!field(body, "Entrypoint"))
		json_object_set(c->config, "Entrypoint", field(image, "Entrypoint"));
	else if (json_array_size(entrypoint) == 1 &&
		 !json_string_length(json_array_get(entrypoint, 0)))
		json_object_set(c->config, "Entrypoint", json_null());
	if (field_texts(c->config, "Entrypoint", &c->argv, err) < 0 ||
	    field_texts(c->config, "Cmd", &c->argv, err) < 0)
		return -EINVAL;
	return c->argv.n ? 0 : fail(err, EINVAL, "no command specified");
}

static int choose_environment(struct container *c, const json_t *image, struct error *err)
{
	AUTO_STRV struct strv given = { 0 }, inherited = { 0 };
	AUTO_JSON json_t *names = json_object();
	json_t *all = json_array();
	const int r = field_texts(c->config, "Env", &given, err) ?:
			      field_texts(image, "Env", &inherited, err);

	json_object_set_new(c->config, "Env", all);
	strv_setenv(&c->env, "HOSTNAME", field_text(c->config, "Hostname"));
	if (field_flag(c->config, "Tty") && !strv_getenv(&inherited, "TERM"))
		strv_setenv(&c->env, "TERM", "xterm");
	/* A job that names a user would get that user's. */
	if (strv_getenv(&inherited, "HOME"))
		strv_setenv(&c->env, "HOME", strv_getenv(&inherited, "HOME"));
	for (size_t i = 0; i < given.n; i++) {
		const size_t len = strcspn(given.v[i], "=");

		if (len == 0)
			return fail(err, EINVAL, "invalid environment variable: %s", given.v[i]);
		json_object_setn(names, given.v[i], len, json_true());
		json_array_append_new(all, json_string(given.v[i]));
		if (given.v[i][len])
			strv_push(&c->env, given.v[i]);
	}
	for (size_t i = 0; i < inherited.n; i++)
		if (!json_object_getn(names, inherited.v[i], strcspn(inherited.v[i], "=")))
			json_array_append_new(all, json_string(inherited.v[i]));
	return r;
}

static bool is_name(const char *name, size_t max)
{
	const char *c = name;

	while (ascii_is_alnum(*c) || (c > name && *c && strchr("_.-", *c)))
		c++;
	return !*c && c > name && (size_t)(c - name) <= max;
}

int container_parse_signal(const char *text, int *signal, struct error *err)
{
	const char *name = text_after_nocase(text, "SIG") ?: text;
	const char *above = text_after_nocase(name, "RTMIN+");
	uint64_t number = 0;

	if (above && text_to_u64(above, NSIG, &number))
		number += (uint64_t)SIGRTMIN;
	else if (!text_to_u64(text, NSIG, &number))
		for (int i = 1; i < SIGRTMIN; i++)
			if (sigabbrev_np(i) && strcasecmp(sigabbrev_np(i), name) == 0)
				number = (uint64_t)i;
	if (number == 0 || number >= NSIG)
		return fail(err, EINVAL, "invalid signal: %s", text);
	*signal = (int)number;
	return 0;
}

static int check_config(const json_t *config, struct error *err)
{
	const char *folder = field_text(config, "WorkingDir"), *name;
	json_t *value;

	if (*folder && *folder != '/')
		return fail(
			err, EINVAL,
			"the working directory '%s' is invalid, it needs to be an absolute path",
			folder);
	if (!is_name(field_text(config, "Hostname"), HOST_NAME_MAX))
		return fail(err, EINVAL, "invalid hostname: %s", field_text(config, "Hostname"));
	json_object_foreach(field(config, "Labels"), name, value)
		if (!json_is_string(value))
			return fail(err, EINVAL, "the label %s must be a string", name);
	return field_is_set(config, "StopSignal") ?
		       container_parse_signal(field_text(config, "StopSignal"), &(int){ 0 }, err) :
		       0;
}

static int configure(struct container *c, const json_t *body, struct error *err)
{
	json_t *image, *host = field(body, "HostConfig");
	int r;

	if (host && !json_is_object(host))
		return fail(err, EINVAL, "invalid JSON: HostConfig has the wrong type");
	c->host_config = json_copy(host) ?: json_object();
	if (!*field_text(body, "Image"))
		return fail(err, EINVAL, "config cannot be empty in order to create a container");
	if ((r = images_find(field_text(body, "Image"), &image, err)) < 0)
		return r;
	json_object_set_new(c->notes, "image", image);
	c->image_id = xstrdup(field_text(image, "Id"));
	c->image = xasprintf(POLICY_IMAGE "%s", c->image_id);
	image = field(image, "Config");
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(config_keys); i++)
		r = take_key(c->config, &config_keys[i], body, image, err);
	if (!field_is_set(c->config, "Hostname"))
		json_object_set_new(c->config, "Hostname", json_stringn(c->id, SHORT_ID_LEN));
	if (!field_is_set(c->config, "Volumes"))
		json_object_set(c->config, "Volumes", json_null());
	r = r ?: check_config(c->config, err);
	return r ?: choose_command(c, body, image, err) ?: choose_environment(c, image, err);
}

int container_check_name(const char *name, struct error *err)
{
	const struct container *other;
	size_t n = 0;

	if (!is_name(name, CONTAINER_NAME_MAX))
		return fail(
			err, EINVAL,
			"Invalid container name (%s), only [a-zA-Z0-9][a-zA-Z0-9_.-] are allowed",
			name);
	TAILQ_FOREACH(other, &containers, link) {
		if (strcmp(other->name, name) == 0)
			return fail(err, EEXIST,
				    "Conflict. The container name \"/%s\" is already in use by "
				    "container \"%s\". You have to remove (or rename) that "
				    "container to be able to reuse that name.",
				    name, other->id);
		if (++n >= CONTAINERS_MAX)
			return fail(err, ENOSPC, "there may be %d containers", CONTAINERS_MAX);
	}
	return 0;
}

/* Its own name if no run has had that, so that `agentrun log GROUP/NAME` finds it. */
static char *choose_run_name(const struct container *c)
{
	static json_t *taken;

	taken = taken ?: json_object();
	if (strlen(c->name) > RUN_NAME_MAX || json_object_get(taken, c->name))
		return xasprintf("%.*s-%.*s", RUN_NAME_MAX - SHORT_ID_LEN - 1, c->name,
				 SHORT_ID_LEN, c->id);
	json_object_set(taken, c->name, json_true());
	return xstrdup(c->name);
}

static int check_platform(const char *text, struct error *err)
{
	struct platform platform;

	if (!text || strcmp(text, "linux") == 0 ||
	    (oci_parse_platform(&platform, text, err) == 0 &&
	     strcmp(platform.architecture, OCI_ARCHITECTURE) == 0))
		return 0;
	return fail(err, EINVAL, "agentrun runs linux/" OCI_ARCHITECTURE " here, and not %s", text);
}

int container_create(struct request *request, struct error *err)
{
	AUTO_CONTAINER struct container *c = xmalloc(sizeof(*c));
	const char *name = query_text(request, "name", NULL);
	AUTO_JSON json_t *warnings = json_array();
	int r;

	*c = (struct container){ .holds = 1,
				 .config = json_object(),
				 .notes = json_object(),
				 .created_ns = engine_now(),
				 .log.fd = -1,
				 .hold = -1 };
	engine_new_id(c->id);
	c->name = name ? xstrdup(name + (*name == '/')) : xasprintf("c-%.*s", SHORT_ID_LEN, c->id);
	r = check_platform(query_text(request, "platform", NULL), err);
	if ((r = r ?: configure(c, request->body, err) ?: container_check_name(c->name, err)) < 0)
		return r;
	c->run_name = choose_run_name(c);
	FOR_RESOURCES_WITH(create, each)
		r = r ?: (*each)->create(c, request->body, warnings, err);
	r = r ?: container_check_name(c->name, err); /* those may have waited */
	if (r < 0) {
		FOR_RESOURCES_WITH(remove, each)
			(*each)->remove(c, true);
		return r;
	}
	container_hold(c);
	TAILQ_INSERT_HEAD(&containers, c, link);
	container_event(c, "create", NULL);
	for (size_t i = 0; i < json_array_size(warnings); i++)
		engine_warn("%s", json_string_value(json_array_get(warnings, i)));
	return reply_json(request, 201, json_pack("{ss sO}", "Id", c->id, "Warnings", warnings));
}
