#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/decide/rules.h"
#include "policy/keys/key.h"
#include "policy/keys/publish.h"
#include "policy/parse/dest.h"
#include "policy/parse/syntax.h"

#define FIELD(name) offsetof(struct policy_network, name)
#define RESOLVERS_MAX 8

static bool is_one_address(const struct host *host)
{
	return host->kind == HOST_RANGE && host->range.bits == 128;
}

/* Parses a destination into `host`, which the caller clears whatever happens. */
static int take_dest(const char *text, struct dest *d, struct host *host, struct error *err)
{
	int r = dest_parse(text, d, err);

	if (r < 0)
		return r;
	*host = d->host;
	return 0;
}

static struct ports ports_or_scheme(const struct dest *d)
{
	return d->ports.first ? d->ports : (struct ports){ d->scheme_port, d->scheme_port };
}

/* A rule that allows is read narrowly: one protocol, and the scheme's port or 80 and 443. */
static int read_narrow(const char *text, struct rule *rule, struct error *err)
{
	struct dest d = { 0 };
	int r = take_dest(text, &d, &rule->host, err);

	if (r < 0)
		return r;
	if (d.proto == PROTO_UDP && !d.ports.first)
		return fail(err, EINVAL, "UDP has no usual port; write udp://HOST:PORT");
	rule->proto = d.proto ?: PROTO_TCP;
	rule->ports = ports_or_scheme(&d);
	return 0;
}

/* A rule that denies is read widely: any protocol and port, unless it names one. */
static int read_wide(const char *text, struct rule *rule, struct error *err)
{
	struct dest d = { 0 };
	int r = take_dest(text, &d, &rule->host, err);

	if (r < 0)
		return r;
	rule->proto = d.proto ?: PROTO_ANY;
	rule->ports = d.ports.first ? d.ports : PORTS_ALL;
	return 0;
}

static int read_private(const char *text, struct rule *rule, struct error *err)
{
	int r = read_wide(text, rule, err);

	if (r == 0 && rule->host.kind != HOST_RANGE)
		return fail(err, EINVAL,
			    "\"%.80s\" is not an address or a range such as 10.0.0.0/8", text);
	return r;
}

static int read_map_host(const char *text, struct rule *rule, struct error *err)
{
	struct host *to = &rule->to;
	struct dest d = { 0 };
	int r = take_dest(text, &d, to, err);

	if (r < 0)
		return r;
	if (d.proto && d.proto != rule->proto)
		return fail(err, EINVAL, "the two sides of \"->\" differ in protocol");
	if (to->kind != HOST_NAME && !is_one_address(to))
		return fail(err, EINVAL, "the right of \"->\" must be one name or one address");
	if (to->name && strcmp(to->name, "localhost") == 0) {
		free(to->name);
		*to = (struct host){ HOST_RANGE, NULL, { addr_from_v4(0x7f000001), 128 } };
	}
	rule->to_ports = ports_or_scheme(&d);
	return 0;
}

static int read_map_target(const char *text, struct rule *rule, struct error *err)
{
	const struct ports *ports = &rule->to_ports;
	bool to_run = strncmp(text, HOST_RUN_PREFIX, strlen(HOST_RUN_PREFIX)) == 0;
	int r = (to_run ? publish_read_run : read_map_host)(text, rule, err);

	if (r < 0)
		return r;
	if (ports->first != ports->last &&
	    ports->last - ports->first != rule->ports.last - rule->ports.first)
		return fail(err, EINVAL,
			    "the port ranges on the two sides of \"->\" differ in length");
	return 0;
}

static int read_map(const char *text, struct rule *rule, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *arrow = strstr(copy, "->");

	if (!arrow)
		return fail(err, EINVAL,
			    "expected DEST -> HOST[:PORT], such as a.test:80 -> 127.0.0.1:8080");
	*arrow = '\0';
	return read_narrow(syntax_trim(copy), rule, err) ?:
		       read_map_target(syntax_trim(arrow + 2), rule, err);
}

/* The `arg` of a list of rules. */
struct rule_kind {
	int (*read)(const char *text, struct rule *rule, struct error *err);
	bool wide;
};

static bool is_map(const struct rule *rule)
{
	return rule->to.name || rule->to.kind == HOST_RANGE;
}

/* Leaves out the protocol and ports where the key implies them. */
static char *describe(const struct key *key, const struct rule *rule)
{
	const struct rule_kind *kind = key->arg;
	bool all_ports = rule->ports.first == 1 && rule->ports.last == UINT16_MAX;
	AUTO_FREE char *from = dest_format(
		&rule->host, kind->wide && all_ports ? (struct ports){ 0 } : rule->ports);
	AUTO_FREE char *to = is_map(rule) ? dest_format(&rule->to, rule->to_ports) : NULL;
	const char *scheme = rule->proto == PROTO_UDP ? "udp://" : "tcp://";

	if (rule->proto == (kind->wide ? PROTO_ANY : PROTO_TCP))
		scheme = "";
	return xasprintf("%s = %s%s%s%s", key->name, scheme, from, to ? " -> " : "", to ?: "");
}

/* Each is a valid host name, but "deny = all" must not pass while denying nothing. */
static int refuse_keyword(const struct value *v, struct error *err)
{
	static const char *const words[] = { "all", "any", "none", "yes", "no", "true", "false" };

	for (size_t i = 0; i < ARRAY_LEN(words) && !v->source->resolved; i++)
		if (strcasecmp(v->text, words[i]) == 0)
			return fail(
				err, EINVAL,
				"\"%s\" would name a host; write * for every host, or nothing for none",
				v->text);
	return 0;
}

static int parse_rule(const struct value *v, void *field, struct error *err)
{
	const struct rule_kind *kind = v->key->arg;
	struct rules *rules = field;
	struct rule rule = { .order = rules->n };
	int r = refuse_keyword(v, err) ?: kind->read(v->text, &rule, err);

	if (r < 0) {
		rule_clear(&rule);
		return r;
	}
	rule.text = describe(v->key, &rule);
	if (is_map(&rule))
		rule.origin = xstrdup(v->source->origin);
	ARRAY_PUSH(rules->v, rules->n, rule);
	return 0;
}

static void format_rules(const struct key *key, const void *field, struct strv *out)
{
	const struct rules *rules = field;

	for (size_t i = 0; i < rules->n; i++)
		strv_push(out, key_value_in(key, rules->v[i].text));
}

/* " local", " HOST PORTS", or nothing for a rule that is no map. */
static char *canonical_target(const struct rule *rule, struct ports from)
{
	AUTO_FREE char *host = NULL, *ports = NULL;

	if (!is_map(rule))
		return xstrdup("");
	if (!rule->to.name && addr_is_loopback(&rule->to.range.addr))
		return xstrdup(" local");
	host = dest_format_host(&rule->to);
	ports = dest_format_ports(rule->to_ports.first ? rule->to_ports : from);
	return xasprintf(" %s %s", host, ports);
}

static void canonical_rules(const struct key *key, const void *field, struct strv *out)
{
	static const char *const protos[] = {
		[PROTO_TCP] = "tcp", [PROTO_UDP] = "udp", [PROTO_ANY] = "any"
	};
	const struct rules *rules = field;

	for (size_t i = 0; i < rules->n; i++) {
		const struct rule *rule = &rules->v[i];
		AUTO_FREE char *host = dest_format_host(&rule->host);
		struct ports ranges[2];
		size_t n = ports_expand(rule->ports, ranges);

		for (size_t j = 0; j < n; j++) {
			AUTO_FREE char *ports = dest_format_ports(ranges[j]);
			AUTO_FREE char *to = canonical_target(rule, ranges[j]);

			strv_take(out,
				  xasprintf("%s %s %s%s", protos[rule->proto], host, ports, to));
		}
	}
}

static void clear_rules(void *field)
{
	rules_clear(field);
}

const struct key_type type_rules = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_rule,
	.format = format_rules,
	.canonical = canonical_rules,
	.clear = clear_rules,
};

/* The resolvers span two fields, so these get the whole section. */
static int parse_resolver(const struct value *v, void *field, struct error *err)
{
	struct policy_network *net = field;
	struct endpoint server;
	struct dest d = { 0 };
	int r = dest_parse(v->text, &d, err);

	if (r < 0)
		return r;
	free(d.host.name);
	if (!is_one_address(&d.host) || d.ports.first != d.ports.last || strstr(v->text, "://"))
		return fail(err, EINVAL, "\"%.80s\" is not ADDRESS or ADDRESS:PORT", v->text);
	if (net->n_resolvers == RESOLVERS_MAX)
		return fail(err, E2BIG, "more than %d resolvers", RESOLVERS_MAX);
	server = (struct endpoint){ d.host.range.addr, d.ports.first ?: 53 };
	ARRAY_PUSH(net->resolvers, net->n_resolvers, server);
	return 0;
}

static void format_resolvers(const struct key *key, const void *field, struct strv *out)
{
	const struct policy_network *net = field;
	char text[ADDR_TEXT_MAX];

	for (size_t i = 0; i < net->n_resolvers; i++)
		strv_push(out, endpoint_format(&net->resolvers[i], text));
}

static void clear_resolvers(void *field)
{
	struct policy_network *net = field;

	free(net->resolvers);
	net->resolvers = NULL;
	net->n_resolvers = 0;
}

static const struct key_type type_resolvers = {
	.split = SPLIT_WORDS,
	.parse = parse_resolver,
	.format = format_resolvers,
	.clear = clear_resolvers,
};

const struct rule_kind rules_that_open = { read_narrow, false };
static const struct rule_kind maps = { read_map, false };
static const struct rule_kind closes = { read_wide, true }, ranges = { read_private, true };

static const char *const widenings[] = {
	[WIDEN_NO] = "no", [WIDEN_YES] = "yes", [WIDEN_RUNS] = "runs", NULL
};

static const char *const askings[] = { [ASK_NO] = "no", [ASK_YES] = "yes", NULL };

static const char *const address_kinds[] = {
	[ADDRESSES_STAND_IN] = "stand-in", [ADDRESSES_REAL] = "real", NULL
};

static int parse_services(const struct value *v, void *field, struct error *err)
{
	return fail(err, EINVAL,
		    "it can only be emptied; to add one, write a [service NAME] section");
}

static void clear_services(void *network)
{
	struct policy *p = (void *)((char *)network - offsetof(struct policy, network));

	entries_clear((struct entries *)&p->services, &section_service);
}

static const struct key_type type_services = {
	.adds = true,
	.parse = parse_services,
	.clear = clear_services,
};

static const struct key keys[] = {
	{ "tripwire", &type_rules, FIELD(tripwire), KEY_EGRESS, &closes },
	{ "deny", &type_rules, FIELD(deny), KEY_EGRESS, &closes },
	{ "map", &type_rules, FIELD(map), KEY_EGRESS, &maps },
	{ "allow", &type_rules, FIELD(allow), KEY_EGRESS, &rules_that_open },
	{ "private", &type_rules, FIELD(private), KEY_EGRESS, &ranges },
	{ "services", &type_services, 0, 0, NULL },
	{ "resolver", &type_resolvers, 0, KEY_MAY_BE_EMPTY, NULL },
	{ "addresses", &type_choice, FIELD(addresses), KEY_OMIT_DEFAULT, address_kinds },
	{ "ca", &type_paths, FIELD(ca), 0, NULL },
	{ "widen", &type_choice, FIELD(widen), KEY_EGRESS, widenings },
	{ "ask", &type_choice, FIELD(ask), KEY_OMIT_DEFAULT, askings },
	{ "ask_timeout", &type_timeout, FIELD(ask_timeout_ms), KEY_OMIT_DEFAULT, NULL },
	{ "publish", &type_publish, FIELD(publish), KEY_EGRESS, NULL },
	{ "proxy", &type_proxy, FIELD(proxy), KEY_MAY_BE_EMPTY, NULL },
	{ "no_proxy", &type_no_proxy, FIELD(no_proxy), KEY_OMIT_DEFAULT, NULL },
	{ "proxy_secret", &type_secret, FIELD(proxy_secret), KEY_MAY_BE_EMPTY, NULL },
	{ 0 },
};

static int finish(struct policy *p, struct error *err)
{
	const struct rule *pair[2];

	for (const struct key *key = keys; key->name; key++)
		if (key->type == &type_rules || key->type == &type_no_proxy)
			rules_finish((void *)((char *)&p->network + key->offset));
	if (p->network.ask)
		p->network.widen = WIDEN_YES;
	if (p->network.ask_timeout_ms > ASK_TIMEOUT_MAX_MS)
		return fail(
			err, EINVAL,
			"network.ask_timeout can be 2m at most, since no connection waits longer");
	if (p->network.proxy_secret.kind != SECRET_NONE && p->network.proxy.port &&
	    !p->network.proxy.user)
		return fail(err, EINVAL,
			    "proxy_secret needs a user: proxy = http://USER@HOST:PORT");
	/* The hash ignores order, so the order of two overlapping maps must not matter. */
	if (rules_overlap(&p->network.map, pair))
		return fail(err, EINVAL,
			    "%s: \"%s\" shares a port with \"%s\" (%s); give each port one map",
			    pair[1]->origin, pair[1]->text, pair[0]->text, pair[0]->origin);
	return 0;
}

const struct section section_network = {
	.name = "network",
	.offset = offsetof(struct policy, network),
	.keys = keys,
	.finish = finish,
};
