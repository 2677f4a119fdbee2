/* Has both policies judge every sample: as a connection, a look-up, and a name's address. */
#include <string.h>

#include "base/alloc.h"
#include "policy/compare/findings.h"
#include "policy/compare/samples.h"
#include "policy/decide/rules.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

/* Ports of a name that both policies would look up on the host. */
struct shared {
	struct target upstream;
	uint16_t last_port;
	size_t order;
};

struct walk {
	struct comparer *c;
	struct shared *shared;
	size_t n_shared;
};

/* An attempt that merely fails leaves the agent freer than one that ends the run. */
static unsigned freedom(const struct verdict *v)
{
	if (v->allow)
		return 2;
	return strcmp(v->reason, REASON_TRIPWIRE) != 0;
}

static char *describe_target(const struct target *t)
{
	const char *scheme = t->proto == PROTO_UDP ? "udp://" : "";
	char text[ADDR_TEXT_MAX];

	if (t->name)
		return xasprintf("%s%s:%u", scheme, t->name, t->port);
	return xasprintf("%s%s", scheme,
			 endpoint_format(&(struct endpoint){ t->addr, t->port }, text));
}

/* A verdict does not name the rule that admitted a private address, but a difference must. */
static char *describe_rule(const struct policy *p, const struct verdict *v, const struct target *t)
{
	struct target address = { t->proto, NULL, t->addr, t->port };
	const struct rule *r = NULL;

	if (v->service)
		return xasprintf("[service %s] %s%s%s", v->service->name, v->rule,
				 v->service->upstream.url ? ", upstream = " : "",
				 v->service->upstream.url ?: "");
	if (v->allow && !t->name && strcmp(v->reason, REASON_MAPPED) != 0) {
		r = rules_match(&p->network.private, t);
		if (!r && addr_embedded_v4(&t->addr, &address.addr))
			r = rules_match(&p->network.private, &address);
		r = r ?: rules_match(&p->network.allow, t);
	}
	if (!r || r->host.kind != HOST_RANGE)
		return xstrdup(v->rule);
	return xstrdup(r->text);
}

static void note(struct comparer *c, enum relation relation, const struct verdict v[static 2],
		 const struct target *t, const char *witness)
{
	AUTO_FREE char *first = describe_rule(c->policy[0], &v[0], t);
	AUTO_FREE char *second = describe_rule(c->policy[1], &v[1], t);

	comparer_note(c, relation, first, second, witness);
}

static bool is_mapped_to_loopback(const struct verdict *v)
{
	bool redirected = v->service ? v->service->upstream.url != NULL :
				       strcmp(v->reason, REASON_MAPPED) == 0;

	return redirected && !v->upstream.name && addr_is_loopback(&v->upstream.addr);
}

static const char *path_prefix(const struct verdict *v)
{
	return v->service && v->service->upstream.url ? v->service->upstream.prefix : "";
}

/* Without an `upstream`, it is TLS on the port for HTTPS, or whatever the client speaks. */
static bool uses_tls(const struct verdict *v)
{
	return v->service && v->service->upstream.url ? v->service->upstream.tls :
							v->upstream.port == HTTPS_PORT;
}

static bool same_upstream(const struct comparer *c, const struct verdict v[static 2])
{
	const struct target *a = &v[0].upstream, *b = &v[1].upstream;

	if (strcmp(path_prefix(&v[0]), path_prefix(&v[1])) != 0)
		return false;
	if (c->options.loopback_alike && is_mapped_to_loopback(&v[0]) &&
	    is_mapped_to_loopback(&v[1]))
		return true;
	if (a->port != b->port || uses_tls(&v[0]) != uses_tls(&v[1]) || !a->name != !b->name)
		return false;
	return a->name ? strcmp(a->name, b->name) == 0 : addr_equal(&a->addr, &b->addr);
}

/* A plain connection carries any request, but never a credential of ours. */
static enum relation compare_with_plain(const struct verdict v[static 2])
{
	if (service_has_credential(v[0].service ?: v[1].service))
		return RELATION_BOTH;
	return v[0].service ? RELATION_WIDER : RELATION_NARROWER;
}

static enum relation compare_requests(struct comparer *c, const struct target *t,
				      const struct verdict v[static 2])
{
	AUTO_FREE char *host = describe_target(t);

	if (t->port == HTTP_PORT || t->port == HTTPS_PORT)
		*strrchr(host, ':') = '\0';
	return compare_services(c, v[0].service, v[1].service, host);
}

static enum relation compare_connect(struct comparer *c, const struct target *t,
				     struct verdict v[static 2])
{
	enum relation relation;

	for (int i = 0; i < 2; i++)
		v[i] = decide_connect(c->policy[i], t, c->options.local);
	if (!v[0].allow || !v[1].allow)
		relation = relation_of(freedom(&v[0]), freedom(&v[1]));
	else if (!same_upstream(c, v))
		relation = RELATION_BOTH;
	else if (v[0].service && v[1].service)
		relation = RELATION_SAME;
	else if (v[0].service || v[1].service)
		relation = compare_with_plain(v);
	else
		relation = relation_of(!v[0].check_name, !v[1].check_name);
	if (relation != RELATION_SAME) {
		AUTO_FREE char *witness = describe_target(t);

		note(c, relation, v, t, witness);
	}
	/* Also where the upstreams differ: an exception for that must not hide other rules. */
	if (v[0].service && v[1].service)
		relation |= compare_requests(c, t, v);
	return relation;
}

/* A map may shift the ports of a class or send them all to one, so both ends are tried. */
static enum relation compare_ports(struct walk *w, struct target t, struct ports ports)
{
	struct verdict low[2], high[2];
	enum relation relation;

	t.port = ports.first;
	relation = compare_connect(w->c, &t, low);
	t.port = ports.last;
	relation |= compare_connect(w->c, &t, high);
	if (low[0].allow && low[1].allow && low[0].upstream.name && same_upstream(w->c, low))
		ARRAY_PUSH(w->shared, w->n_shared,
			   (struct shared){ low[0].upstream, high[0].upstream.port, w->n_shared });
	return relation;
}

static enum relation compare_host(struct walk *w, struct target t)
{
	AUTO_FREE struct ports *classes = NULL;
	size_t n = samples_ports(w->c->policy, &t, &classes);
	enum relation relation = RELATION_SAME;

	for (t.proto = PROTO_TCP; t.proto < PROTO_ANY; t.proto <<= 1)
		for (size_t i = 0; i < n; i++)
			relation |= compare_ports(w, t, classes[i]);
	return relation;
}

/* A look-up mostly follows from the connections, and is then not worth a line of its own. */
static void compare_name(struct walk *w, const char *name)
{
	const struct target t = { .name = name };
	enum relation known = compare_host(w, t), relation;
	const struct verdict v[2] = { decide_lookup(w->c->policy[0], name),
				      decide_lookup(w->c->policy[1], name) };

	relation = relation_of(freedom(&v[0]), freedom(&v[1]));
	if (relation & ~known) {
		AUTO_FREE char *witness = xasprintf("a look-up of %s", name);

		note(w->c, relation, v, &t, witness);
	}
}

static int by_first_port(const void *left, const void *right)
{
	const struct shared *a = left, *b = right;

	return (int)a->upstream.proto - (int)b->upstream.proto ?:
		       a->upstream.port - b->upstream.port     ?:
								 (a->order > b->order ? 1 : -1);
}

/* Drops each range that lies within another, so that both ends rise along the list. */
static void sort_shared(struct walk *w)
{
	size_t kept = 0;

	if (w->n_shared)
		qsort(w->shared, w->n_shared, sizeof(*w->shared), by_first_port);
	for (size_t i = 0; i < w->n_shared; i++)
		if (kept == 0 ||
		    w->shared[i].upstream.proto != w->shared[kept - 1].upstream.proto ||
		    w->shared[i].last_port > w->shared[kept - 1].last_port)
			w->shared[kept++] = w->shared[i];
	w->n_shared = kept;
}

static int by_overlap(const void *left, const void *right)
{
	const struct shared *a = left, *b = right;

	return (int)a->upstream.proto - (int)b->upstream.proto ?:
		       (a->upstream.port > b->last_port) - (a->last_port < b->upstream.port);
}

static const struct shared *find_shared(const struct walk *w, enum proto proto, struct ports ports)
{
	const struct shared wanted = { { proto, .port = ports.first }, .last_port = ports.last };

	if (w->n_shared == 0)
		return NULL;
	return bsearch(&wanted, w->shared, w->n_shared, sizeof(*w->shared), by_overlap);
}

/* Any name may resolve to any address. */
static void compare_resolved(struct walk *w, struct target t, struct ports ports)
{
	AUTO_FREE char *name = NULL, *witness = NULL;
	const struct shared *shared;
	char text[ADDR_TEXT_MAX];
	enum relation relation;
	struct verdict v[2];

	t.port = ports.first;
	for (int i = 0; i < 2; i++)
		v[i] = decide_resolved(w->c->policy[i], &t, &t.addr, w->c->options.local);
	relation = relation_of(freedom(&v[0]), freedom(&v[1]));
	shared = relation == RELATION_SAME ? NULL : find_shared(w, t.proto, ports);
	if (!shared)
		return;
	t.port = MAX(ports.first, shared->upstream.port);
	name = describe_target(&(struct target){ t.proto, shared->upstream.name, .port = t.port });
	witness = xasprintf("%s, if it resolves to %s", name, addr_format(&t.addr, text));
	note(w->c, relation, v, &t, witness);
}

static void compare_behind_names(struct walk *w, const struct addr *addr)
{
	struct target t = { .addr = *addr };
	AUTO_FREE struct ports *classes = NULL;
	size_t n = samples_ports(w->c->policy, &t, &classes);

	for (t.proto = PROTO_TCP; t.proto < PROTO_ANY; t.proto <<= 1)
		for (size_t i = 0; i < n; i++)
			compare_resolved(w, t, classes[i]);
}

void compare_network(struct comparer *c)
{
	struct samples samples = samples_of(c->policy, c->options.local);
	struct walk w = { .c = c };

	for (size_t i = 0; i < samples.names.n; i++)
		compare_name(&w, samples.names.v[i]);
	for (size_t i = 0; i < samples.n_addrs; i++)
		compare_host(&w, (struct target){ .addr = samples.addrs[i] });
	sort_shared(&w);
	for (size_t i = 0; i < samples.n_addrs; i++)
		compare_behind_names(&w, &samples.addrs[i]);
	free(w.shared);
	samples_free(&samples);
}
