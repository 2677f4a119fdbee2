/* Published ports. They listen on the host's loopback, and only while the command runs. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/container.h"
#include "docker/fields.h"
#include "docker/resource.h"

#define LOOPBACK "127.0.0.1"

/* The notes have an array of these objects: Port, HostIp, and from First to Last for the host. */
static json_t *wanted_by(const struct container *c)
{
	return field(c->notes, "ports");
}

/* "80" or "80/tcp". The protocol is borrowed. */
static bool parse_port(const char *text, uint64_t *port, const char **protocol)
{
	AUTO_FREE char *number = xstrndup(text, strcspn(text, "/"));

	*protocol = text[strlen(number)] ? text + strlen(number) + 1 : "tcp";
	return text_to_u64(number, UINT16_MAX, port) && *port > 0;
}

static const char *choose_address(const char *given, json_t *warnings)
{
	if (text_after(given, "127.") || strcmp(given, "::1") == 0)
		return given;
	if (*given && strcmp(given, "0.0.0.0") != 0 && strcmp(given, "::") != 0)
		json_array_append_new(warnings, json_sprintf("agentrun publishes ports on " LOOPBACK
							     " only, and not on %s",
							     given));
	return LOOPBACK;
}

static int want(struct container *c, const char *name, const json_t *binding, json_t *warnings,
		struct error *err)
{
	AUTO_FREE char *range = xstrdup(field_text(binding, "HostPort"));
	char *last_text = range, *first_text = strsep(&last_text, "-");
	uint64_t port, first = 0, last = 0;
	const char *protocol;

	if (!parse_port(name, &port, &protocol) ||
	    (*first_text &&
	     (!text_to_u64(first_text, UINT16_MAX, &first) ||
	      !text_to_u64(last_text ?: first_text, UINT16_MAX, &last) || last < first)))
		return fail(err, EINVAL, "invalid port specification: \"%s\" for %s",
			    field_text(binding, "HostPort"), name);
	if (strcmp(protocol, "tcp") != 0) {
		json_array_append_new(warnings,
				      json_sprintf("agentrun does not publish %s: only TCP "
						   "can come in",
						   name));
		return 0;
	}
	json_array_append_new(wanted_by(c),
			      json_pack("{si ss si si}", "Port", (int)port, "HostIp",
					choose_address(field_text(binding, "HostIp"), warnings),
					"First", (int)first, "Last", (int)last));
	return 0;
}

static int create(struct container *c, const json_t *body, json_t *warnings, struct error *err)
{
	json_t *given = field(c->host_config, "PortBindings"), *bindings, *binding;
	const char *name;
	int r = 0;
	size_t i;

	json_object_set_new(c->notes, "ports", json_array());
	if (strcmp(field_text(c->host_config, "NetworkMode"), "none") == 0 ||
	    field_flag(c->config, "NetworkDisabled"))
		return 0;
	json_object_foreach(given, name, bindings)
		json_array_foreach(bindings, i, binding)
			r = r ?: want(c, name, binding, warnings, err);
	json_object_foreach(field(c->config, "ExposedPorts"), name, bindings)
		if (field_flag(c->host_config, "PublishAllPorts") &&
		    !json_array_size(json_object_get(given, name)))
			r = r ?: want(c, name, NULL, warnings, err);
	return r;
}

static int publish(struct container *c, json_t *port, struct error *err)
{
	int r = -EADDRINUSE, host_port = (int)field_number(port, "First");
	AUTO_JSON json_t *answer = NULL;

	for (; r == -EADDRINUSE && host_port <= field_number(port, "Last"); host_port++) {
		json_decref(take_ptr(answer));
		r = container_ask(c,
				  json_pack("{ss sO sO si}", "request", "publish", "port",
					    field(port, "Port"), "address", field(port, "HostIp"),
					    "host_port", host_port),
				  -1, &answer, err);
	}
	if (r == -EADDRINUSE)
		return fail(err, EADDRINUSE, "Bind for %s:%d failed: port is already allocated",
			    field_text(port, "HostIp"), host_port - 1);
	if (r == 0)
		json_object_set_new(
			port, "HostPort",
			json_string((strrchr(field_text(answer, "address"), ':') ?: ":") + 1));
	return r;
}

static int start(struct container *c, struct error *err)
{
	json_t *port;
	int r = 0;
	size_t i;

	json_array_foreach(wanted_by(c), i, port)
		r = r ?: publish(c, port, err);
	return r;
}

static void stop(struct container *c)
{
	AUTO_JSON json_t *answer = NULL;

	if (json_array_size(wanted_by(c)))
		(void)!container_ask(c, json_pack("{ss}", "request", "unpublish"), -1, &answer,
				     NULL);
}

static json_t *port_map(const struct container *c)
{
	json_t *map = json_object(), *port;
	const char *name, *protocol;
	uint64_t number;
	size_t i;

	if (!c->job)
		return map;
	json_object_foreach(field(c->config, "ExposedPorts"), name, port) {
		AUTO_FREE char *key = NULL;

		if (parse_port(name, &number, &protocol))
			json_object_set(map, key = xasprintf("%d/%s", (int)number, protocol),
					json_null());
	}
	json_array_foreach(wanted_by(c), i, port) {
		AUTO_FREE char *key = xasprintf("%d/tcp", (int)field_number(port, "Port"));

		if (!field(map, key))
			json_object_set_new(map, key, json_array());
		json_array_append_new(field(map, key),
				      json_pack("{ss ss}", "HostIp", field_text(port, "HostIp"),
						"HostPort", field_text(port, "HostPort")));
	}
	return map;
}

static json_t *port_list(json_t *map)
{
	json_t *list = json_array(), *bindings, *binding;
	const char *name, *protocol;
	uint64_t port, host_port;
	size_t i;

	json_object_foreach(map, name, bindings) {
		if (!parse_port(name, &port, &protocol))
			continue;
		if (json_is_null(bindings))
			json_array_append_new(list, json_pack("{si ss}", "PrivatePort", (int)port,
							      "Type", protocol));
		json_array_foreach(bindings, i, binding)
			if (text_to_u64(field_text(binding, "HostPort"), UINT16_MAX, &host_port))
				json_array_append_new(list, json_pack("{ss si si ss}", "IP",
								      field_text(binding, "HostIp"),
								      "PrivatePort", (int)port,
								      "PublicPort", (int)host_port,
								      "Type", protocol));
	}
	return list;
}

static void describe(const struct container *c, json_t *out, bool brief)
{
	AUTO_JSON json_t *map = port_map(c);

	if (brief)
		json_object_set_new(out, "Ports", port_list(map));
	else
		json_object_set(field(out, "NetworkSettings"), "Ports", map);
}

const struct resource ports_resource = {
	.create = create, .start = start, .stop = stop, .describe = describe
};
