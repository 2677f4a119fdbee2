#include "docker/network.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/fields.h"
#include "docker/resource.h"
#include "policy/decide/addr.h"

#define NETWORKS_MAX 4096
#define NAME_LEN_MAX 255
#define MAPPED_BITS 96 /* of an IPv4 prefix, in a struct prefix */

/* Subnets are given out in turn. Only a container that is on two with one number would notice. */
#define SUBNET_FORMAT "172.%u.%u.0/20"
#define SUBNET_FIRST 18
#define SUBNETS (14 * 16)

static json_t *add(const char *name, const char *driver, json_t *ranges, json_t *all)
{
	char id[ID_LEN + 1];
	json_t *network;

	engine_new_id(id);
	network = json_pack("{ss ss ss ss ss sb s{ss sn so} sb sb sb s{ss} sb s{} s{}}", "Name",
			    name, "Id", id, "Created", TIME_TEXT(engine_now()), "Scope", "local",
			    "Driver", driver, "EnableIPv6", false, "IPAM", "Driver", "default",
			    "Options", "Config", ranges, "Internal", false, "Attachable", false,
			    "Ingress", false, "ConfigFrom", "Network", "", "ConfigOnly", false,
			    "Options", "Labels");
	json_object_set_new(all, id, network);
	return network;
}

json_t *network_all(void)
{
	static json_t *all;

	if (!all) {
		all = json_object();
		add(DEFAULT_NETWORK, "bridge", json_array(), all);
		add("host", "host", json_array(), all);
		add("none", "null", json_array(), all);
	}
	return all;
}

bool network_is_predefined(const char *name)
{
	return strcmp(name, DEFAULT_NETWORK) == 0 || strcmp(name, "host") == 0 ||
	       strcmp(name, "none") == 0;
}

static json_t *named(const char *name)
{
	json_t *network;
	const char *id;

	json_object_foreach(network_all(), id, network)
		if (strcmp(field_text(network, "Name"), name) == 0)
			return network;
	return NULL;
}

int network_find(const char *what, json_t **network, struct error *err)
{
	json_t *each;
	const char *id;
	size_t n = 0;

	if ((*network = named(strcmp(what, "default") == 0 ? DEFAULT_NETWORK : what)))
		return 0;
	json_object_foreach(network_all(), id, each) {
		if (*what && text_after(id, what)) {
			*network = each;
			n++;
		}
	}
	if (n > 1)
		return fail(err, EINVAL, "network %s is ambiguous (%zu matches found)", what, n);
	return n ? 0 : fail(err, ENOENT, "network %s not found", what);
}

static bool parse_subnet(const char *text, struct prefix *subnet)
{
	AUTO_FREE char *address = xstrndup(text, strcspn(text, "/"));
	struct addr addr;
	uint64_t bits;

	if (!addr_parse(address, &addr) || !text[strlen(address)] ||
	    !text_to_u64(text + strlen(address) + 1, addr_is_v4(&addr) ? 32 : 128, &bits))
		return false;
	*subnet = prefix_of(&addr, (unsigned)bits + (addr_is_v4(&addr) ? MAPPED_BITS : 0));
	return true;
}

/* The first of the IPAM's entries that has an IPv4 subnet, or NULL. */
static const json_t *ipv4_range(const json_t *ranges, struct prefix *subnet)
{
	const json_t *range;
	size_t i;

	json_array_foreach(ranges, i, range)
		if (parse_subnet(field_text(range, "Subnet"), subnet) && addr_is_v4(&subnet->addr))
			return range;
	return NULL;
}

static int choose_ranges(const json_t *body, json_t **out, struct error *err)
{
	static unsigned n_chosen;
	const json_t *given = field(field(body, "IPAM"), "Config"), *range;
	struct prefix subnet;
	size_t i;

	json_array_foreach(given, i, range)
		if (!parse_subnet(field_text(range, "Subnet"), &subnet))
			return fail(err, EINVAL, "invalid subnet '%s'",
				    field_text(range, "Subnet"));
	*out = json_is_array(given) ? json_deep_copy(given) : json_array();
	if (ipv4_range(*out, &subnet))
		return 0;
	n_chosen = (n_chosen + 1) % SUBNETS;
	json_array_append_new(*out,
			      json_pack("{so}", "Subnet",
					json_sprintf(SUBNET_FORMAT, SUBNET_FIRST + n_chosen / 16,
						     n_chosen % 16 * 16)));
	return 0;
}

int network_create(const json_t *body, json_t **network, struct error *err)
{
	static const char *const flags[] = { "Internal", "Attachable", "EnableIPv6" };
	const char *name = field_text(body, "Name"), *driver = field_text(body, "Driver");
	json_t *ranges = NULL;
	int r;

	if (!*name || strlen(name) > NAME_LEN_MAX)
		return fail(err, EINVAL, "a network's name has 1 to %d bytes", NAME_LEN_MAX);
	if (network_is_predefined(name) || strcmp(name, "default") == 0)
		return fail(err, EPERM, "operation is not permitted on predefined %s network",
			    name);
	if (*driver && strcmp(driver, "bridge") != 0)
		return fail(
			err, EPERM,
			"agentrun refuses the network driver %s: only bridge stays within the policy",
			driver);
	if (named(name))
		return fail(err, EEXIST, "network with name %s already exists", name);
	if (json_object_size(network_all()) >= NETWORKS_MAX)
		return fail(err, ENOSPC, "there are %d networks already", NETWORKS_MAX);
	if ((r = choose_ranges(body, &ranges, err)) < 0)
		return r;
	*network = add(name, "bridge", ranges, network_all());
	for (size_t i = 0; i < ARRAY_LEN(flags); i++)
		json_object_set_new(*network, flags[i], json_boolean(field_flag(body, flags[i])));
	json_object_update(field(*network, "Labels"), field(body, "Labels"));
	json_object_update(field(*network, "Options"), field(body, "Options"));
	network_event(*network, "create", NULL);
	return 0;
}

json_t *network_endpoints(const struct container *c)
{
	return json_object_get(c->notes, "networks");
}

/* A new object whose keys are the addresses that are given out on this network. */
static json_t *addresses_in_use(const char *name)
{
	json_t *used = json_object();
	const struct container *c;

	TAILQ_FOREACH(c, &containers, link)
		json_object_set_new(
			used, field_text(json_object_get(network_endpoints(c), name), "IPAddress"),
			json_true());
	return used;
}

static int take_address(const char *name, const char *wanted, const struct prefix *subnet,
			struct addr *addr, struct error *err)
{
	AUTO_JSON json_t *used = addresses_in_use(name);

	if (!addr_parse(wanted, addr) || !prefix_contains(subnet, addr))
		return fail(err, EINVAL, "no configured subnet of network %s contains %s", name,
			    wanted);
	return json_object_get(used, wanted) ?
		       fail(err, EEXIST, "the address %s is in use", wanted) :
		       0;
}

/* From the top down, since addresses that Compose files fix are low ones, and may come later. */
static int find_address(const char *name, const struct prefix *pool, struct addr *addr,
			struct error *err)
{
	AUTO_JSON json_t *used = addresses_in_use(name);
	const uint64_t size = 1ULL << (128 - pool->bits);
	char text[ADDR_TEXT_MAX];

	for (uint64_t offset = size; offset-- > 4;) {
		*addr = addr_from_v4(addr_to_v4(&pool->addr) + (uint32_t)offset - 2);
		if (!json_object_get(used, addr_format(addr, text)))
			return 0;
	}
	return fail(err, ENOSPC, "no available IPv4 addresses on network %s", name);
}

static int give_address(json_t *endpoint, const json_t *network, struct error *err)
{
	const char *wanted = field_text(field(endpoint, "IPAMConfig"), "IPv4Address");
	const char *name = field_text(network, "Name");
	struct prefix subnet, pool;
	const json_t *range = ipv4_range(field(field(network, "IPAM"), "Config"), &subnet);
	char text[ADDR_TEXT_MAX];
	struct addr addr;
	int r;

	if (!range)
		return *wanted ?
			       fail(err, EINVAL,
				    "user specified IP address is supported on user defined networks only") :
			       0;
	if (!parse_subnet(field_text(range, "IPRange"), &pool) || !addr_is_v4(&pool.addr))
		pool = subnet;
	r = *wanted ? take_address(name, wanted, &subnet, &addr, err) :
		      find_address(name, &pool, &addr, err);
	if (r < 0)
		return r;
	json_object_set_new(endpoint, "IPAddress", json_string(addr_format(&addr, text)));
	json_object_set_new(endpoint, "IPPrefixLen", json_integer(subnet.bits - MAPPED_BITS));
	return 0;
}

int network_join(struct container *c, const json_t *network, const json_t *wanted,
		 struct error *err)
{
	const char *name = field_text(network, "Name");
	AUTO_STRV struct strv texts = { 0 };
	AUTO_JSON json_t *endpoint = NULL;
	char id[ID_LEN + 1];
	int r = field_texts(wanted, "Aliases", &texts, err) ?:
			field_texts(wanted, "Links", &texts, err);

	if (r < 0)
		return r;
	if (strcmp(name, "host") == 0)
		return fail(
			err, EPERM,
			"agentrun refuses the host's network: use `allow` or `map` in the policy");
	if (json_object_get(network_endpoints(c), name))
		return fail(err, EPERM, "endpoint with name %s already exists in network %s",
			    c->name, name);
	if (json_object_get(network_endpoints(c), "none") ||
	    (strcmp(name, "none") == 0 && json_object_size(network_endpoints(c))))
		return fail(err, EINVAL, "a container on the network none cannot be on another");
	if (field_is_set(field(wanted, "IPAMConfig"), "IPv6Address"))
		engine_warn(
			"containers reach each other by name and IPv4 address, not by IPv6 address");
	engine_new_id(id);
	endpoint = json_pack("{sO? sO? sO? ss sO? sO ss ss ss si ss ss si}", "IPAMConfig",
			     field(wanted, "IPAMConfig"), "Links", field(wanted, "Links"),
			     "Aliases", field(wanted, "Aliases"), "MacAddress",
			     field_text(wanted, "MacAddress"), "DriverOpts",
			     field(wanted, "DriverOpts"), "NetworkID", field(network, "Id"),
			     "EndpointID", id, "Gateway", "", "IPAddress", "", "IPPrefixLen", 0,
			     "IPv6Gateway", "", "GlobalIPv6Address", "", "GlobalIPv6PrefixLen", 0);
	if ((r = give_address(endpoint, network, err)) == 0)
		json_object_set(network_endpoints(c), name, endpoint);
	return r;
}

void network_event(const json_t *network, const char *action, const struct container *c)
{
	resources_event("network", action, field_text(network, "Id"),
			json_pack("{sO sO ss*}", "name", field(network, "Name"), "type",
				  field(network, "Driver"), "container", c ? c->id : NULL));
}
