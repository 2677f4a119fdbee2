#include "docker/peers.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "docker/fields.h"
#include "docker/network.h"
#include "policy/decide/rules.h"

#define APPLIED "peers"	    /* in a container's notes: the flags that its sandbox has */
#define MAY_LINK "may_link" /* likewise: whether its policy can get new maps */

static bool is_routed(const struct container *c)
{
	const json_t *endpoint;
	const char *name;

	json_object_foreach(network_endpoints(c), name, endpoint)
		if (strcmp(name, "none") != 0 &&
		    !field_flag(json_object_get(network_all(), field_text(endpoint, "NetworkID")),
				"Internal"))
			return true;
	return false;
}

static bool is_on_own_network(const struct container *c)
{
	const json_t *endpoint;
	const char *name;

	json_object_foreach(network_endpoints(c), name, endpoint)
		if (!network_is_predefined(name))
			return true;
	return false;
}

/* What the operator's policy maps, or makes a service of, stays the operator's. */
static bool is_claimed(const char *host)
{
	const struct policy *policy = engine.policy;
	struct target target = { .name = host };

	if (addr_parse(host, &target.addr))
		target.name = NULL;
	return rules_match_host(&policy->network.map, &target) || decide_claim(policy, &target);
}

/* `maps` has a run's name for each host. The first to ask for a host gets it. */
static void add_host(json_t *maps, const char *host, const struct container *peer)
{
	char name[NAME_TEXT_MAX];
	struct addr addr;

	if (name_normalise(host, strlen(host), name))
		host = name;
	else if (!addr_parse(host, &addr) || !addr_is_v4(&addr) || addr_is_loopback(&addr))
		return;
	if (strcmp(host, "localhost") != 0 && !text_ends_with(host, ".localhost") &&
	    !json_object_get(maps, host) && !is_claimed(host))
		json_object_set_new(maps, host, json_string(peer->run_name));
}

static void add_peer(json_t *maps, const char *network, const json_t *endpoint,
		     const struct container *peer)
{
	AUTO_STRV struct strv names = { 0 };

	strv_push(&names, peer->name);
	(void)!field_texts(endpoint, "Aliases", &names, NULL);
	for (size_t i = 0; i < names.n; i++) {
		AUTO_FREE char *full = xasprintf("%s.%s", names.v[i], network);

		add_host(maps, names.v[i], peer);
		add_host(maps, full, peer);
	}
	AUTO_FREE char *short_id = xstrndup(peer->id, SHORT_ID_LEN);

	add_host(maps, short_id, peer);
	add_host(maps, field_text(peer->config, "Hostname"), peer);
	add_host(maps, field_text(endpoint, "IPAddress"), peer);
}

/* Each is NAME or NAME:ALIAS, where the alias may be written /CONTAINER/ALIAS. */
static void add_links(json_t *maps, const json_t *holder, const char *network)
{
	AUTO_STRV struct strv links = { 0 };

	(void)!field_texts(holder, "Links", &links, NULL);
	for (size_t i = 0; i < links.n; i++) {
		char *alias = links.v[i], *name = strsep(&alias, ":");
		AUTO_CONTAINER struct container *peer = NULL;

		if (container_find(name, &peer, NULL) < 0 ||
		    !json_object_get(network_endpoints(peer), network))
			continue;
		add_host(maps, basename(alias ?: name), peer);
		add_host(maps, peer->name, peer);
	}
}

static json_t *maps_of(const struct container *c)
{
	/* Any map would break such a promise, so a container that is alone goes without its own. */
	const bool calls_itself = json_is_true(json_object_get(c->notes, MAY_LINK)) &&
				  engine.policy->attest.expect <= CLASS_SCOPED;
	json_t *maps = json_object();
	const struct container *peer;
	const json_t *own, *theirs;
	const char *network;

	json_object_foreach(network_endpoints(c), network, own) {
		if (strcmp(network, "none") == 0)
			continue;
		add_links(maps, own, network);
		add_links(maps, c->host_config, network);
		if (network_is_predefined(network))
			continue;
		if (calls_itself)
			add_peer(maps, network, own, c);
		TAILQ_FOREACH(peer, &containers, link)
			if (peer != c &&
			    (theirs = json_object_get(network_endpoints(peer), network)))
				add_peer(maps, network, theirs, peer);
	}
	return maps;
}

/* The services stay, or their secrets would no longer be kept out of files and variables. */
void peers_close_ways_out(const struct policy *policy, struct strv *flags)
{
	strv_push(flags, "--set=network.allow=");
	strv_push(flags, "--set=network.map=");
	strv_push(flags, "--set=network.private=");
	if (policy->network.ask)
		strv_push(flags, "--set=network.ask=no");
	for (size_t i = 0; i < policy->services.n; i++) {
		const struct rules *hosts = &policy->services.v[i]->hosts;

		for (size_t k = 0; k < hosts->n; k++)
			strv_take(flags,
				  xasprintf("--set=network.deny%s", strchr(hosts->v[k].text, '=')));
	}
}

static json_t *flags_of(const struct container *c)
{
	AUTO_JSON json_t *maps = maps_of(c);
	AUTO_STRV struct strv closing = { 0 };
	json_t *flags = json_array();
	const json_t *run;
	const char *host;

	if (!is_routed(c))
		peers_close_ways_out(engine.policy, &closing);
	for (size_t i = 0; i < closing.n; i++)
		json_array_append_new(flags, json_string(closing.v[i]));
	if (json_is_true(json_object_get(c->notes, MAY_LINK)) && !engine.policy->network.widen)
		json_array_append_new(flags, json_string("--set=network.widen=runs"));
	json_object_foreach(maps, host, run)
		json_array_append_new(
			flags, json_sprintf("--set=network.map=%s:* -> " HOST_RUN_PREFIX "%s", host,
					    json_string_value(run)));
	return flags;
}

void peers_add_flags(struct container *c, struct strv *flags)
{
	json_object_set_new(c->notes, MAY_LINK,
			    json_boolean(is_on_own_network(c) || engine.policy->network.widen));
	json_object_set_new(c->notes, APPLIED, flags_of(c));
	(void)!field_texts(c->notes, APPLIED, flags, NULL);
}

static int update(struct container *c, struct error *err)
{
	AUTO_JSON json_t *flags = NULL;
	AUTO_STRV struct strv arguments = { 0 };

	if (!c->sandbox || c->removing || c->removed ||
	    json_equal(flags = flags_of(c), json_object_get(c->notes, APPLIED)))
		return 0;
	strv_push(&arguments, "policy");
	strv_push(&arguments, "set");
	strv_push(&arguments, agentrun_id(c->sandbox));
	strv_push(&arguments, engine.policy_file);
	strv_push(&arguments, "--set=network.publish=");
	json_to_strv(flags, &arguments);
	if (engine_call((const char *const *)arguments.v, NULL, err) == 0)
		return json_object_set(c->notes, APPLIED, flags);
	if (c->removing || c->removed)
		return 0;
	return fail(err, EPERM,
		    "cannot change whom %s reaches; put it on its networks before it starts: %s",
		    c->name, err->text);
}

static bool are_neighbours(const struct container *a, const struct container *b)
{
	const json_t *endpoint;
	const char *name;

	json_object_foreach(network_endpoints(a), name, endpoint)
		if (!network_is_predefined(name) && json_object_get(network_endpoints(b), name))
			return true;
	return false;
}

/* Whether the rules that `other` has, or should have, may depend on `c`. */
static bool is_concerned(const struct container *other, const struct container *c)
{
	AUTO_FREE char *ending = xasprintf(HOST_RUN_PREFIX "%s", c->run_name);
	const json_t *flag;
	size_t i;

	json_array_foreach(json_object_get(other->notes, APPLIED), i, flag)
		if (text_ends_with(json_string_value(flag), ending))
			return true;
	return are_neighbours(other, c);
}

/* One change at a time for a container, so that the newest rules come last. */
static int update_in_turn(struct container *c, struct error *err)
{
	static struct waiters turn;
	int r;

	while (json_object_get(c->notes, "updating"))
		engine_wait(&turn, -1, -1);
	json_object_set_new(c->notes, "updating", json_true());
	r = update(c, err);
	json_object_del(c->notes, "updating");
	engine_wake(&turn);
	return r;
}

int peers_update(struct container *c, struct error *err)
{
	AUTO_FREE struct container **others = NULL;
	struct container *other;
	struct error problem;
	size_t n = 0;
	int r = update_in_turn(c, err);

	TAILQ_FOREACH(other, &containers, link)
		if (r == 0 && other != c && is_concerned(other, c))
			ARRAY_PUSH(others, n, container_hold(other));
	for (size_t i = 0; i < n; i++) {
		if (update_in_turn(others[i], &problem) < 0)
			engine_warn("%s", problem.text);
		container_release(&others[i]);
	}
	return r;
}
