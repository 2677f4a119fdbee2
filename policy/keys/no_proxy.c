/* `network.no_proxy`, with the meaning that curl and Go give to the variable of that name. */
#include "policy/keys/proxy.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/decide/rules.h"
#include "policy/keys/key.h"
#include "policy/parse/dest.h"

static void add_rule(struct rules *rules, const struct dest *d, enum host_kind kind)
{
	struct rule rule = { PROTO_TCP, d->host, d->ports.first ? d->ports : PORTS_ALL,
			     .order = rules->n };

	rule.host.kind = kind;
	rule.host.name = d->host.name ? xstrdup(d->host.name) : NULL;
	rule.text = dest_format(&rule.host, d->ports);
	ARRAY_PUSH(rules->v, rules->n, rule);
}

int no_proxy_add(struct rules *rules, const char *text, struct error *err)
{
	struct dest d = { 0 };
	int r = dest_parse(text + (*text == '.'), &d, err);

	if (r < 0)
		return r;
	add_rule(rules, &d, d.host.kind);
	if (d.host.kind == HOST_NAME)
		add_rule(rules, &d, HOST_WILDCARD);
	free(d.host.name);
	return 0;
}

static int parse_no_proxy(const struct value *v, void *field, struct error *err)
{
	return no_proxy_add(field, v->text, err);
}

static void format_no_proxy(const struct key *key, const void *field, struct strv *out)
{
	const struct rules *rules = field;

	for (size_t i = 0; i < rules->n; i++)
		strv_push(out, rules->v[i].text);
}

static void clear_no_proxy(void *field)
{
	rules_clear(field);
}

const struct key_type type_no_proxy = {
	.split = SPLIT_WORDS,
	.adds = true,
	.parse = parse_no_proxy,
	.format = format_no_proxy,
	.clear = clear_no_proxy,
};
