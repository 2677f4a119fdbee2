/* The routes of networks, and their part in a container's life. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "docker/fields.h"
#include "docker/network.h"
#include "docker/peers.h"
#include "docker/prune.h"
#include "docker/resource.h"
#include "policy/decide/addr.h"
#include "policy/decide/name.h"

#define HOSTS "127.0.0.1\tlocalhost\n127.0.1.1\t%s\n::1\tlocalhost\n"

/* As in Docker, only the running ones count. */
static json_t *members(const json_t *network)
{
	json_t *all = json_object();
	const struct container *c;

	TAILQ_FOREACH(c, &containers, link) {
		const json_t *endpoint =
			json_object_get(network_endpoints(c), field_text(network, "Name"));
		const char *address = field_text(endpoint, "IPAddress");

		if (!endpoint || c->state != CONTAINER_RUNNING)
			continue;
		json_object_set_new(
			all, c->id,
			json_pack("{ss sO sO so ss}", "Name", c->name, "EndpointID",
				  field(endpoint, "EndpointID"), "MacAddress",
				  field(endpoint, "MacAddress"), "IPv4Address",
				  *address ?
					  json_sprintf("%s/%d", address,
						       (int)field_number(endpoint, "IPPrefixLen")) :
					  json_string(""),
				  "IPv6Address", ""));
	}
	return all;
}

static bool is_unused(const json_t *network)
{
	AUTO_JSON json_t *inside = members(network);

	return !json_object_size(inside) && !network_is_predefined(field_text(network, "Name"));
}

static json_t *with_members(json_t *network)
{
	json_t *copy = json_copy(network);

	json_object_set_new(copy, "Containers", members(network));
	return copy;
}

static int list(struct request *request, struct error *err)
{
	static const char *const known[] = { "dangling", "driver", "id",   "label",
					     "name",	 "scope",  "type", NULL };
	AUTO_JSON json_t *filters = NULL;
	int r = filters_parse(request, known, &filters, err);
	json_t *rows, *network;
	const char *id;

	if (r < 0)
		return r;
	rows = json_array();
	json_object_foreach(network_all(), id, network) {
		const char *name = field_text(network, "Name");

		if (filters_search(filters, "name", name) && filters_prefix(filters, "id", id) &&
		    filters_labels(filters, field(network, "Labels")) &&
		    filters_equal(filters, "driver", field_text(network, "Driver")) &&
		    filters_equal(filters, "scope", "local") &&
		    filters_equal(filters, "type",
				  network_is_predefined(name) ? "builtin" : "custom") &&
		    filters_flag(filters, "dangling", is_unused(network)))
			json_array_append_new(rows, with_members(network));
	}
	return reply_json(request, 200, rows);
}

static int inspect(struct request *request, struct error *err)
{
	json_t *network;

	if (strcmp(query_text(request, "scope", "local"), "local") != 0)
		return fail(err, ENOENT, "network %s not found", request->name);
	return network_find(request->name, &network, err) ?:
		       reply_json(request, 200, with_members(network));
}

static int create(struct request *request, struct error *err)
{
	json_t *network = NULL;

	return network_create(request->body, &network, err) ?:
							      reply_json(request, 201,
									 json_pack("{sO ss}", "Id", field(network, "Id"), "Warning", ""));
}

/* A later network of the same name is another, so stopped containers leave this one. */
static void destroy(json_t *network)
{
	AUTO_JSON json_t *held = json_incref(network);
	struct container *c;

	TAILQ_FOREACH(c, &containers, link)
		json_object_del(network_endpoints(c), field_text(held, "Name"));
	json_object_del(network_all(), field_text(held, "Id"));
	network_event(held, "destroy", NULL);
}

static int remove_named(struct request *request, struct error *err)
{
	json_t *network;
	int r = network_find(request->name, &network, err);
	const char *name = r ? NULL : field_text(network, "Name");

	if (r < 0)
		return r;
	if (network_is_predefined(name))
		return fail(err, EPERM, "%s is a pre-defined network and cannot be removed", name);
	if (!is_unused(network))
		return fail(err, EPERM,
			    "error while removing network: network %s id %s has active endpoints",
			    name, field_text(network, "Id"));
	destroy(network);
	return reply_empty(request, 204);
}

static int prune(struct request *request, struct error *err)
{
	static const char *const known[] = { "label", "label!", "until", NULL };
	AUTO_JSON json_t *filters = NULL, *deleted = json_array();
	double until = 0;
	int r = filters_parse(request, known, &filters, err) ?: filters_until(filters, &until, err);
	json_t *network;
	const char *id;
	void *next;

	if (r < 0)
		return r;
	json_object_foreach_safe(network_all(), next, id, network) {
		if (is_unused(network) && filters_labels(filters, field(network, "Labels")) &&
		    (double)time_parse(field_text(network, "Created")) <= until) {
			json_array_append(deleted, field(network, "Name"));
			destroy(network);
		}
	}
	return reply_json(request, 200, json_pack("{sO}", "NetworksDeleted", deleted));
}

static int leave(struct container *c, const json_t *network, struct error *err)
{
	if (json_object_del(network_endpoints(c), field_text(network, "Name")) < 0)
		return fail(err, EIO, "container %s is not connected to network %s", c->id,
			    field_text(network, "Name"));
	return 0;
}

static int change(struct request *request, struct error *err)
{
	const bool joins = text_ends_with(request->path, "/connect");
	AUTO_JSON json_t *network = NULL, *before = NULL;
	AUTO_CONTAINER struct container *c = NULL;
	json_t *found = NULL;
	int r = network_find(request->name, &found, err);

	if ((r = r ?: container_find(field_text(request->body, "Container"), &c, err)) < 0)
		return r;
	network = json_incref(found);
	before = json_copy(network_endpoints(c));
	r = joins ? network_join(c, network, field(request->body, "EndpointConfig"), err) :
		    leave(c, network, err);
	if (r == 0 && (r = peers_update(c, err)) < 0)
		json_object_set(c->notes, "networks", before);
	if (r < 0)
		return r;
	network_event(network, joins ? "connect" : "disconnect", c);
	return reply_empty(request, 200);
}

static char *hosts_file(const struct container *c)
{
	return xasprintf("%s/hosts-%s", engine.folder, c->id);
}

/* Each is NAME:ADDRESS. It goes into /etc/hosts, and the policy still judges the address. */
static int note_extra_hosts(struct container *c, json_t *warnings, struct error *err)
{
	AUTO_STRV struct strv entries = { 0 };
	AUTO_BUF struct buf text = { 0 };
	int r = field_texts(c->host_config, "ExtraHosts", &entries, err);

	for (size_t i = 0; r == 0 && i < entries.n; i++) {
		char *address = entries.v[i], *host = strsep(&address, ":="), name[NAME_TEXT_MAX];
		struct addr addr;

		if (address && strcmp(address, "host-gateway") == 0)
			json_array_append_new(
				warnings,
				json_sprintf("%s leads to the host only by a `map` in the policy",
					     host));
		else if (address && name_normalise(host, strlen(host), name) &&
			 addr_parse(address, &addr))
			buf_printf(&text, "%s\t%s\n", address, host);
		else
			r = fail(err, EINVAL, "invalid extra host '%s': it must be NAME:ADDRESS",
				 host);
	}
	if (r == 0 && text.len)
		json_object_set_new(c->notes, "hosts",
				    json_sprintf(HOSTS "%s", field_text(c->config, "Hostname"),
						 buf_str(&text)));
	return r;
}

static int on_create(struct container *c, const json_t *body, json_t *warnings, struct error *err)
{
	const char *mode = field_flag(body, "NetworkDisabled") ?
				   "none" :
				   field_text(c->host_config, "NetworkMode");
	json_t *wanted = field(field(body, "NetworkingConfig"), "EndpointsConfig"), *network = NULL;
	const json_t *endpoint;
	const char *name;
	int r = 0;

	json_object_set_new(c->notes, "networks", json_object());
	if (text_after(mode, "container:"))
		return fail(err, EPERM,
			    "agentrun refuses NetworkMode %s: put both containers on one network",
			    mode);
	json_object_foreach(strcmp(mode, "none") == 0 ? NULL : wanted, name, endpoint)
		r = r					      ?:
			    network_find(name, &network, err) ?:
			    network_join(c, network, endpoint, err);
	if (r == 0 && (!network || (*mode && strcmp(mode, "default") != 0))) {
		r = network_find(*mode ? mode : DEFAULT_NETWORK, &network, err);
		if (r == 0 && !json_object_get(network_endpoints(c), field_text(network, "Name")))
			r = network_join(c, network, NULL, err);
	}
	return r ?: note_extra_hosts(c, warnings, err);
}

static int on_launch(struct container *c, struct strv *flags, struct error *err)
{
	const char *hosts = field_text(c->notes, "hosts");
	AUTO_FREE char *path = hosts_file(c);

	peers_add_flags(c, flags);
	if (!*hosts)
		return 0;
	(void)unlink(path);
	if (write_new(AT_FDCWD, path, 0600, hosts, strlen(hosts)) < 0 || chmod(path, 0644) < 0)
		return fail_errno(err, "cannot write %s", path);
	strv_take(flags, xasprintf("--read=%s -> /etc/hosts", path));
	return 0;
}

static void tell_networks(const struct container *c, const char *action)
{
	const json_t *endpoint;
	const char *name;

	json_object_foreach(network_endpoints(c), name, endpoint)
		network_event(json_object_get(network_all(), field_text(endpoint, "NetworkID")),
			      action, c);
}

static int on_start(struct container *c, struct error *err)
{
	tell_networks(c, "connect");
	return peers_update(c, err);
}

static void on_stop(struct container *c)
{
	tell_networks(c, "disconnect");
}

static void on_describe(const struct container *c, json_t *out, bool brief)
{
	json_object_set_new(json_object_get(out, "NetworkSettings"), "Networks",
			    json_deep_copy(network_endpoints(c)));
}

static void on_remove(struct container *c, bool with_volumes)
{
	AUTO_FREE char *path = hosts_file(c);

	if (field(c->notes, "hosts"))
		(void)unlink(path);
}

static const struct api_route routes[] = {
	{ "GET", "/networks", .handle = list },
	{ "GET", "/networks/", .handle = list },
	{ "POST", "/networks/create", .handle = create },
	{ "POST", "/networks/prune", .handle = prune },
	{ "POST", "/networks/*/connect", .handle = change },
	{ "POST", "/networks/*/disconnect", .handle = change },
	{ "GET", "/networks/*", .handle = inspect },
	{ "DELETE", "/networks/*", .handle = remove_named },
	{ 0 },
};

const struct resource networks_resource = { .routes = routes,
					    .create = on_create,
					    .launch = on_launch,
					    .start = on_start,
					    .stop = on_stop,
					    .describe = on_describe,
					    .remove = on_remove };
