#include "router/dns/dns.h"

#include <string.h>

#include "base/alloc.h"
#include "router/audit.h"
#include "router/router.h"
#include "router/upstream/dial.h"
#include "router/upstream/resolve.h"

struct forward {
	struct dns_query query;
	struct dns_asker asker;
	const char *name; /* that was judged; from stand_ins.c */
	struct addr stand_in;
	struct audit_wait record;
	struct resolve_wait lookup;
	struct event *timer;
};

static size_t forward_count;

static void finish(struct forward *f, struct dns_reply *reply)
{
	if (!f->asker.client && reply->len > DNS_DATAGRAM_MAX)
		dns_reply_truncated(&f->query, reply);
	dns_send(&f->asker, reply);
	resolve_cancel(&f->lookup);
	router_unwatch(&f->timer);
	forward_count--;
	free(f);
}

/* A name with no public IPv4 address keeps its stand-in, which leads to whatever it does have. */
static void on_addresses(const struct resolved *answer, void *arg)
{
	struct forward *f = arg;
	struct dns_reply reply;
	size_t shown = 0;

	dns_reply_empty(&f->query, DNS_NOERROR, &reply);
	for (const struct addr *addr = answer->addrs; addr < answer->addrs + answer->count; addr++)
		if (addr_is_v4(addr) &&
		    decide_may_show(router.policy, addr, host_addresses_near(addr)) &&
		    real_address_bind(addr, f->name))
			shown += dns_reply_add_addr(&reply, addr);
	if (shown == 0)
		dns_reply_addr(&f->query, &f->stand_in, &reply);
	finish(f, &reply);
}

static void on_timeout(int fd, short what, void *arg)
{
	on_addresses(&(struct resolved){ 0 }, arg);
}

static void on_records(const struct resolved_records *answer, void *arg)
{
	struct forward *f = arg;
	struct dns_reply reply;
	bool whole = !answer->failed;

	dns_reply_empty(&f->query, DNS_NOERROR, &reply);
	for (size_t i = 0; whole && i < answer->count; i++)
		whole = dns_reply_add(&reply, f->query.type, answer->v[i].data, answer->v[i].len);
	if (!whole)
		dns_reply_empty(&f->query, DNS_SERVFAIL, &reply);
	finish(f, &reply);
}

static void on_recorded(void *arg)
{
	struct forward *f = arg;

	if (!decide_lookup(router.policy, f->name).allow) { /* the policy has changed since */
		on_records(&(struct resolved_records){ .failed = true }, f);
	} else if (f->query.type != DNS_TYPE_A) {
		resolve_records(f->query.name, f->query.type, on_records, f);
	} else {
		if (router.policy->network.proxy.port) {
			f->timer = router_timer(on_timeout, f);
			router_timer_set(f->timer, DIAL_PROXIED_LOOKUP_MS);
		}
		resolve_start(f->name, &f->lookup);
	}
}

bool dns_forward(const struct dns_query *query, const struct dns_asker *asker,
		 const struct addr *stand_in, const struct verdict *verdict)
{
	const char *name = stand_in_find(stand_in);
	struct forward *f;
	json_t *event;

	if (forward_count == DNS_FORWARDS_MAX || router_upload_left() < strlen(query->name))
		return false;
	f = xmalloc(sizeof(*f));
	*f = (struct forward){ *query,
			       *asker,
			       name,
			       *stand_in,
			       .record = { .recorded = on_recorded, .arg = f },
			       .lookup = { .answered = on_addresses, .arg = f } };
	forward_count++;
	router_note_traffic(strlen(query->name), 0);
	event = audit_decision("dns", query->type == DNS_TYPE_A ? name : query->name, verdict);
	audit_set_text(event, "type", dns_type_name(query->type));
	audit_record(event, &f->record);
	return true;
}
