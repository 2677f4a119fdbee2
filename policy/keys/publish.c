#include "policy/keys/publish.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/rules.h"
#include "policy/parse/dest.h"
#include "policy/parse/syntax.h"

#define RUN_NAME_LEN_MAX 64

static bool read_port(const char *text, uint16_t *port)
{
	uint64_t number;

	if (!text_to_u64(text, UINT16_MAX, &number))
		return false;
	*port = (uint16_t)number;
	return true;
}

/* "PORT", "ADDRESS:PORT" or "[ADDRESS]:PORT". */
static bool read_listener(char *text, struct endpoint *out)
{
	char *colon = strrchr(text, ':');

	out->addr = addr_from_v4(0x7f000001);
	if (!colon)
		return read_port(text, &out->port);
	*colon = '\0';
	if (text[0] == '[' && colon[-1] == ']') {
		colon[-1] = '\0';
		text++;
	} else if (strchr(text, ':')) {
		return false;
	}
	return (strcmp(text, "localhost") == 0 || addr_parse(text, &out->addr)) &&
	       read_port(colon + 1, &out->port);
}

static int parse(const struct value *v, void *field, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(v->text);
	struct publications *list = field;
	char *arrow = strstr(copy, "->");
	struct publication new;

	if (arrow)
		*arrow = '\0';
	if (!arrow || !read_listener(syntax_trim(copy), &new.host) ||
	    !read_port(syntax_trim(arrow + 2), &new.port) || new.port == 0)
		return fail(err, EINVAL,
			    "\"%.80s\" is not [ADDRESS:]HOSTPORT -> PORT, such as 8080 -> 80",
			    v->text);
	for (const struct publication *old = list->v; old && old < list->v + list->n; old++) {
		if (!addr_equal(&old->host.addr, &new.host.addr) || old->host.port != new.host.port)
			continue;
		if (old->port == new.port)
			return 0;
		if (new.host.port)
			return fail(err, EINVAL, "host port %u already leads to port %u",
				    new.host.port, old->port);
	}
	if (list->n == PUBLICATIONS_MAX)
		return fail(err, E2BIG, "more than %d published ports", PUBLICATIONS_MAX);
	ARRAY_PUSH(list->v, list->n, new);
	return 0;
}

static void format(const struct key *key, const void *field, struct strv *out)
{
	const struct publications *list = field;
	char host[ADDR_TEXT_MAX];

	for (size_t i = 0; i < list->n; i++)
		strv_take(out, xasprintf("%s -> %u", endpoint_format(&list->v[i].host, host),
					 list->v[i].port));
}

/* As for a map, the host's loopback port is left out, so that parallel runs agree. */
static void canonical(const struct key *key, const void *field, struct strv *out)
{
	const struct publications *list = field;
	char host[ADDR_TEXT_MAX];

	for (const struct publication *p = list->v; p && p < list->v + list->n; p++)
		strv_take(out, xasprintf("%s %u",
					 addr_is_loopback(&p->host.addr) ?
						 "local" :
						 endpoint_format(&p->host, host),
					 p->port));
}

static void clear(void *field)
{
	struct publications *list = field;

	free(list->v);
	*list = (struct publications){ 0 };
}

const struct key_type type_publish = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse,
	.format = format,
	.canonical = canonical,
	.clear = clear,
};

int publish_read_run(const char *text, struct rule *rule, struct error *err)
{
	const char *name = text + strlen(HOST_RUN_PREFIX);
	AUTO_FREE char *ports = NULL;
	struct dest d = { 0 };
	size_t len = 0;
	int r;

	while (ascii_is_alnum(name[len]) || (len && name[len] && strchr("._-", name[len])))
		len++;
	if (len == 0 || len > RUN_NAME_LEN_MAX || (name[len] && name[len] != ':'))
		return fail(
			err, EINVAL,
			"\"%.80s\" is not run:NAME[:PORT], with the --name of a run in this group",
			text);
	if (rule->proto != PROTO_TCP)
		return fail(err, ENOTSUP, "only TCP can be mapped to a run");
	ports = xasprintf("*%s", name + len);
	r = dest_parse(ports, &d, err);
	if (r < 0)
		return r;
	rule->to.kind = HOST_NAME;
	rule->to.name = xasprintf(HOST_RUN_PREFIX "%.*s", (int)len, name);
	rule->to_ports = d.ports;
	return 0;
}

static struct ports far_ports(const struct rule *rule)
{
	return rule->to_ports.first ? rule->to_ports : rule->ports;
}

bool publish_maps_range(const struct rule *rule)
{
	return far_ports(rule).first != far_ports(rule).last;
}

const struct rule *publish_find_map(const struct policy_network *net, const char *host,
				    uint16_t port)
{
	const struct rule *found = NULL;

	for (const struct rule *r = net->map.v; r && r < net->map.v + net->map.n; r++) {
		struct ports ranges[2];
		size_t n = ports_expand(far_ports(r), ranges);

		if (!r->to.name || strcmp(r->to.name, host) != 0)
			continue;
		for (size_t i = 0; i < n; i++)
			if (port >= ranges[i].first && port <= ranges[i].last &&
			    (!found || publish_maps_range(found)))
				found = r;
	}
	return found;
}
